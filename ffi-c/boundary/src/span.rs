//! Leads to the typed Rust API from bindings whose buffers have lengths, and types known only at
//! run time. So C++ and Go get its checks and its messages.

use wccl::{
    Backend, Buffer, Communicator, Config, Cumsum, DataType, Device, Element, Error, Graph,
    Operation, Operator, Parts, Primitives, Queue, Reduction, Registration, Result, Shape, Slice,
    SliceMut, Stream,
};
use wccl_core::with_element;

/// Elements of a type that is given elsewhere.
#[derive(Clone)]
pub struct Span {
    device: Device,
    address: usize,
    len: usize,
}

impl Span {
    /// # Safety
    /// The device may use `len` elements at `address`, of the type of each call that is given the
    /// span, until that call has run. Those of an output are writable.
    pub unsafe fn new(device: Device, address: usize, len: usize) -> Self {
        Self { device, address, len }
    }

    pub fn slice<'a, T: Element>(&self) -> Slice<'a, T> {
        // SAFETY: promised to `new`.
        unsafe { Slice::from_raw_parts(&self.device, self.address as *const T, self.len) }
    }

    pub fn slice_mut<'a, T: Element>(&self) -> SliceMut<'a, T> {
        // SAFETY: promised to `new`.
        unsafe { SliceMut::from_raw_parts(&self.device, self.address as *mut T, self.len) }
    }
}

/// The factor of [`Operator::PreMulSum`].
pub enum Scalar {
    Bits(u64),
    At(Span),
}

/// An operation with its arguments. Those that it does not have are ignored.
pub struct Request<'a> {
    pub operation: Operation,
    pub data_type: DataType,
    pub operator: Operator,
    pub scalar: Option<Scalar>,
    /// The root, or the peer.
    pub rank: usize,
    pub input: Span,
    pub output: Span,
    pub bias: Span,
    pub sent: Parts<'a>,
    pub received: Parts<'a>,
}

impl Request<'_> {
    pub fn submit(&self, queue: Queue) -> Result<()> {
        with_element!(self.data_type, T => self.submit_as::<T>(queue))
    }

    fn submit_as<T: Element>(&self, queue: Queue) -> Result<()> {
        let (input, output, rank) = (self.input.slice::<T>(), self.output.slice_mut(), self.rank);
        let reduction = match &self.scalar {
            None => Reduction::Plain(self.operator),
            Some(Scalar::Bits(bits)) => Reduction::Premultiplied(T::from_word(*bits)),
            Some(Scalar::At(span)) => Reduction::PremultipliedBy(span.slice()),
        };
        match self.operation {
            Operation::AllReduce => queue.all_reduce((input, output), reduction),
            Operation::AllReduceBias => {
                queue.all_reduce_bias((input, output), self.bias.slice(), reduction)
            }
            Operation::AllGather => queue.all_gather((input, output)),
            Operation::ReduceScatter => queue.reduce_scatter((input, output), reduction),
            Operation::Broadcast => queue.broadcast((input, output), rank),
            Operation::Reduce => queue.reduce((input, output), reduction, rank),
            Operation::AllToAll => queue.all_to_all((input, output)),
            Operation::AllToAllV => queue.all_to_all_v(input, self.sent, output, self.received),
            Operation::Gather => queue.gather((input, output), rank),
            Operation::Scatter => queue.scatter((input, output), rank),
            Operation::Send => queue.send(input, rank),
            Operation::Recv => queue.recv(output, rank),
            Operation::Barrier => queue.barrier(),
            Operation::Scan => queue.scan((input, output)),
            Operation::ExclusiveScan => queue.exclusive_scan((input, output)),
            other => unreachable!("{other} is not bound"),
        }
    }
}

/// What [`Primitives`] are asked to do.
#[derive(Clone, Copy)]
pub enum Primitive {
    Reduce(Operator),
    Cumsum(Cumsum),
}

impl Primitive {
    pub fn run(
        self,
        primitives: &Primitives,
        stream: &Stream,
        data_type: DataType,
        shape: Shape,
        (input, output): (Span, Span),
    ) -> Result<()> {
        with_element!(data_type, T => {
            let (input, output) = (input.slice::<T>(), output.slice_mut());
            match self {
                Self::Reduce(operator) => primitives.reduce(stream, operator, shape, input, output),
                Self::Cumsum(kind) => primitives.cumsum(stream, kind, shape, input, output),
            }
        })
    }
}

/// The bytes of `len` elements.
fn bytes_of(data_type: DataType, len: usize) -> Result<usize> {
    len.checked_mul(data_type.size()).ok_or_else(|| {
        Error::invalid(format_args!("the size of {len} {data_type} elements overflows"))
    })
}

/// `len` zeros, in memory that is made for registering if it is to be `shareable`.
pub fn allocate(
    device: &Device,
    data_type: DataType,
    len: usize,
    shareable: bool,
) -> Result<Buffer<u8>> {
    let bytes = bytes_of(data_type, len)?;
    if shareable { Buffer::shareable(device, bytes) } else { Buffer::zeroed(device, bytes) }
}

/// Registers memory that stays valid for as long as the result.
pub fn register(
    communicator: &Communicator,
    data_type: DataType,
    span: Span,
) -> Result<Registration> {
    let (given, needed) = (&span.device, communicator.device());
    if given != needed {
        return Err(Error::invalid(format_args!(
            "the buffer is on {given}, but the communicator is on {needed}"
        )));
    }
    // SAFETY: promised to `Span::new`.
    unsafe { communicator.register_raw(span.address as _, bytes_of(data_type, span.len)?) }
}

/// The backend of `WCCL_BACKEND`, or else the first that has a device.
pub fn default_backend() -> Result<Backend> {
    Config::default().resolved()?.backend.map_or_else(Backend::detect, Ok)
}

/// Copies within the stream's device or, with no stream, at once to or from the host.
pub fn copy(stream: Option<&Stream>, data_type: DataType, from: Span, to: Span) -> Result<()> {
    if from.len != to.len {
        return Err(Error::invalid(format_args!(
            "cannot copy {} elements to {}",
            from.len, to.len
        )));
    }
    let len = bytes_of(data_type, from.len)?;
    let (from, to) = (Span { len, ..from }, Span { len, ..to });
    match stream {
        _ if len == 0 => Ok(()),
        _ if from.address == 0 || to.address == 0 => {
            Err(Error::invalid("cannot copy: a null span"))
        }
        _ if from.device == to.device && from.address.abs_diff(to.address) < len => {
            Err(Error::invalid("cannot copy between spans that overlap"))
        }
        Some(stream) => stream.copy::<u8>(from.slice(), to.slice_mut()),
        // SAFETY: host memory that was promised to `Span::new`, and apart from the other span.
        None if from.device.is_cpu() => to
            .slice_mut::<u8>()
            .copy_from(unsafe { std::slice::from_raw_parts(from.address as *const u8, len) }),
        // SAFETY: likewise.
        None if to.device.is_cpu() => from
            .slice::<u8>()
            .copy_to(unsafe { std::slice::from_raw_parts_mut(to.address as *mut u8, len) }),
        None => Err(Error::invalid("a copy within GPU memory needs a stream")),
    }
}

/// Captures what a foreign function queues. It keeps its own errors, for its caller to report.
///
/// # Safety
/// `function` is the address of a C function that takes `argument` and does not unwind.
pub unsafe fn capture(stream: &Stream, function: usize, argument: usize) -> Result<Graph> {
    // SAFETY: the caller's promise.
    let function = unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(function) };
    Graph::capture(stream, || {
        function(argument);
        Ok(())
    })
}
