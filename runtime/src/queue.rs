//! The operations, on typed slices.

use std::ffi::c_void;

use crate::{
    Call, Communicator, DataType, Element, Group, Operation, Operator, Parts, Result, Slice,
    SliceMut, Stream,
};

/// How a reduction combines values: an [`Operator`], or a premultiplied sum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reduction<'a, T> {
    /// Any but [`Operator::PreMulSum`].
    Plain(Operator),
    /// The sum of each rank's values times its scalar.
    Premultiplied(T),
    /// The same, with a scalar on the device that is read when the call runs.
    PremultipliedBy(Slice<'a, T>),
}

impl<T> From<Operator> for Reduction<'_, T> {
    fn from(operator: Operator) -> Self {
        Self::Plain(operator)
    }
}

/// The buffers of a call. Make it from `(input, output)`, or from one mutable slice for a call in
/// place: where input and output differ in length, the shorter is this rank's part of that slice.
#[derive(Debug)]
pub struct Buffers<'a, T> {
    input: Option<Slice<'a, T>>,
    output: SliceMut<'a, T>,
}

impl<'a, T, I: Into<Slice<'a, T>>, O: Into<SliceMut<'a, T>>> From<(I, O)> for Buffers<'a, T> {
    fn from((input, output): (I, O)) -> Self {
        Self { input: Some(input.into()), output: output.into() }
    }
}

impl<'a, T> From<SliceMut<'a, T>> for Buffers<'a, T> {
    fn from(output: SliceMut<'a, T>) -> Self {
        Self { input: None, output }
    }
}

impl<'a, T, B: ?Sized> From<&'a mut B> for Buffers<'a, T>
where
    &'a mut B: Into<SliceMut<'a, T>>,
{
    fn from(buffer: &'a mut B) -> Self {
        Self { input: None, output: buffer.into() }
    }
}

/// Where one call goes: a communicator, a stream and perhaps a [`Group`].
///
/// Every rank makes the same collectives in the same order. On a GPU a call returns once it is
/// queued, and [`Communicator::synchronize`] tells how it went. On the CPU it is complete.
#[must_use]
pub struct Queue<'q, 'a> {
    pub(crate) communicator: &'q Communicator,
    pub(crate) stream: &'q Stream,
    pub(crate) group: Option<&'q mut Group<'a>>,
}

impl<'a> Queue<'_, 'a> {
    /// Makes a call that is described with raw pointers.
    ///
    /// # Safety
    /// Each buffer holds what [`Call::extents`] says, on the communicator's device. Until the call
    /// has run it stays valid, nothing else writes it, and nothing else reads the output.
    pub unsafe fn call(self, call: &Call) -> Result<()> {
        // SAFETY: the caller's promise. A group borrows the stream.
        unsafe {
            match self.group {
                Some(group) => group.add(self.communicator, self.stream, call),
                None => self.communicator.call(self.stream, call),
            }
        }
    }

    /// Every rank gets the reduction of all inputs.
    pub fn all_reduce<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call = self.reducing(Operation::AllReduce, reduction.into())?;
        self.typed(call, buffers.into())
    }

    /// Like [`Self::all_reduce`], and each rank combines the rounded result with its own bias.
    pub fn all_reduce_bias<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        bias: impl Into<Slice<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let (buffers, bias) = (buffers.into(), bias.into());
        let call = self.reducing(Operation::AllReduceBias, reduction.into())?;
        let bias = self.exactly(&call, "the bias", &bias, buffers.output.len())?;
        self.typed(call.bias(bias), buffers)
    }

    /// Every rank gets all inputs, in rank order.
    pub fn all_gather<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        self.typed(plain::<T>(Operation::AllGather), buffers.into())
    }

    /// Each rank gets its part of the reduction of all inputs.
    pub fn reduce_scatter<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call = self.reducing(Operation::ReduceScatter, reduction.into())?;
        self.typed(call, buffers.into())
    }

    /// Every rank gets the root's input. The others' inputs are not looked at.
    pub fn broadcast<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        root: usize,
    ) -> Result<()> {
        self.typed(plain::<T>(Operation::Broadcast).root(root), buffers.into())
    }

    /// The root gets the reduction of all inputs. The others' outputs are not touched.
    pub fn reduce<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let call = self.reducing(Operation::Reduce, reduction.into())?;
        self.typed(call.root(root), buffers.into())
    }

    /// Part `p` of rank `r`'s input becomes part `r` of rank `p`'s output.
    pub fn all_to_all<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        self.typed(plain::<T>(Operation::AllToAll), buffers.into())
    }

    /// Like [`Self::all_to_all`], with parts of any length and place.
    pub fn all_to_all_v<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        sent: Parts,
        output: impl Into<SliceMut<'a, T>>,
        received: Parts,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        let call = plain::<T>(Operation::AllToAllV).parts(sent, received);
        let (inputs, outputs) = call.extents(self.communicator.rank(), self.communicator.size())?;
        let input = self.exactly(&call, "the input", &input, inputs.max(input.len()))?;
        let output =
            self.exactly(&call, "the output", &output.slice(..), outputs.max(output.len()))?;
        // SAFETY: the borrowed slices hold every part.
        unsafe { self.call(&call.input(input).output(output.cast_mut())) }
    }

    /// The root gets all inputs, in rank order. The others' outputs are not touched.
    pub fn gather<T: Element>(self, buffers: impl Into<Buffers<'a, T>>, root: usize) -> Result<()> {
        self.typed(plain::<T>(Operation::Gather).root(root), buffers.into())
    }

    /// Each rank gets its part of the root's input. The others' inputs are not looked at.
    pub fn scatter<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        root: usize,
    ) -> Result<()> {
        self.typed(plain::<T>(Operation::Scatter).root(root), buffers.into())
    }

    /// Each rank gets the sum of the inputs of the ranks up to and including itself.
    pub fn scan<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        self.typed(plain::<T>(Operation::Scan), buffers.into())
    }

    /// Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros.
    pub fn exclusive_scan<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        self.typed(plain::<T>(Operation::ExclusiveScan), buffers.into())
    }

    /// Pairs with the peer's next receive from this rank, and may wait for it.
    pub fn send<T: Element>(self, input: impl Into<Slice<'a, T>>, peer: usize) -> Result<()> {
        let input = input.into();
        let call = Call::new(Operation::Send, T::DATA_TYPE, input.len()).peer(peer);
        let input = self.exactly(&call, "the input", &input, call.count)?;
        // SAFETY: the count is the borrowed slice's length.
        unsafe { self.call(&call.input(input)) }
    }

    /// Pairs with the peer's next send to this rank, which has the same type and length.
    pub fn recv<T: Element>(self, output: impl Into<SliceMut<'a, T>>, peer: usize) -> Result<()> {
        let output = output.into();
        let call = Call::new(Operation::Recv, T::DATA_TYPE, output.len()).peer(peer);
        let output = self.exactly(&call, "the output", &output.slice(..), call.count)?;
        // SAFETY: the count is the borrowed slice's length.
        unsafe { self.call(&call.output(output.cast_mut())) }
    }

    /// No rank's stream gets past this before every rank's has reached it.
    pub fn barrier(self) -> Result<()> {
        // SAFETY: there are no buffers.
        unsafe { self.call(&Call::new(Operation::Barrier, DataType::U8, 0)) }
    }

    fn reducing<T: Element>(
        &self,
        operation: Operation,
        reduction: Reduction<T>,
    ) -> Result<Call<'static>> {
        let call = plain::<T>(operation);
        Ok(match reduction {
            Reduction::Plain(operator) => call.operator(operator),
            Reduction::Premultiplied(scalar) => call.scalar(scalar.to_word()),
            Reduction::PremultipliedBy(scalar) => {
                call.scalar_at(self.exactly(&call, "the scalar", &scalar, 1)?)
            }
        })
    }

    /// The address of a slice that must hold `elements`. One that is not used may be anything.
    fn exactly<T: Element>(
        &self,
        call: &Call,
        name: &str,
        slice: &Slice<T>,
        elements: usize,
    ) -> Result<*const c_void> {
        if elements > 0 {
            self.stream.check_device(name, slice.device())?;
            if slice.len() != elements {
                let given = slice.len();
                return Err(
                    call.refuse(format_args!("{name} has {given} elements, but needs {elements}"))
                );
            }
        }
        Ok(slice.as_ptr().cast())
    }

    /// Takes the count from the buffers' lengths.
    fn typed<T: Element>(
        self,
        mut call: Call,
        Buffers { input, output }: Buffers<T>,
    ) -> Result<()> {
        let (rank, size) = (self.communicator.rank(), self.communicator.size());
        let (inputs, outputs) = call.operation.extents(size as u32, rank == call.rank);
        let (inputs, outputs, output) = (inputs as usize, outputs as usize, output.slice(..));
        let (name, length, parts) = match &input {
            None => {
                // In place, every rank passes a buffer as long as the root's.
                let (inputs, outputs) = call.operation.extents(size as u32, true);
                ("the buffer", output.len(), inputs.max(outputs) as usize)
            }
            Some(input) if inputs > outputs => ("the input", input.len(), inputs),
            Some(input) if inputs > 0 && output.is_empty() => ("the input", input.len(), inputs),
            Some(_) => ("the output", output.len(), outputs),
        };
        if !length.is_multiple_of(parts) {
            return Err(call.refuse(format_args!(
                "{name} has {length} elements, which {size} ranks cannot share equally"
            )));
        }
        let count = length / parts;
        call.count = count;
        let part = |extent: usize| match extent == 1 && parts > 1 {
            true => output.slice(rank * count..(rank + 1) * count),
            false => output.clone(),
        };
        let (input, output) =
            input.map_or_else(|| (part(inputs), part(outputs)), |input| (input, output.clone()));
        let input = self.exactly(&call, "the input", &input, inputs * count)?;
        let output = self.exactly(&call, "the output", &output, outputs * count)?;
        // SAFETY: the slices are borrowed, the output mutably, and have the call's extents.
        unsafe { self.call(&call.input(input).output(output.cast_mut())) }
    }
}

fn plain<T: Element>(operation: Operation) -> Call<'static> {
    Call::new(operation, T::DATA_TYPE, 0)
}
