//! Leads to the typed Rust API from bindings whose buffers have lengths, and types known only at
//! run time. So C++ and Go get its checks and its messages.

use wccl::{
    Backend, Buffer, Communicator, Config, Cumsum, DataType, Device, Element, Error, Graph,
    Operation, Operator, Parts, Primitives, Queue, Reduction, Registration, Result, Shape, Slice,
    SliceMut, Stream,
};
use wccl_core::with_element;

/// Where a foreign caller says that elements lie, of a type that is given elsewhere.
///
/// It proves nothing, so all that uses one is unsafe. A span is *valid* for a call if its device
/// may use that many elements of the call's type there until the call has run, and nothing else
/// writes them meanwhile. If it is an output they are writable, and nothing else reads them either.
#[derive(Clone)]
pub struct Span {
    device: Device,
    address: usize,
    len: usize,
}

impl Span {
    pub fn new(device: Device, address: usize, len: usize) -> Self {
        Self { device, address, len }
    }

    /// # Safety
    /// The span is valid for the call that gets the slice.
    unsafe fn slice<'a, T: Element>(&self) -> Slice<'a, T> {
        // SAFETY: the caller's promise.
        unsafe { Slice::from_raw_parts(&self.device, self.address as *const T, self.len) }
    }

    /// # Safety
    /// The span is valid as an output of the call that gets the slice.
    unsafe fn slice_mut<'a, T: Element>(&self) -> SliceMut<'a, T> {
        // SAFETY: the caller's promise.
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
    /// # Safety
    /// The spans are [valid](Span) for this call.
    pub unsafe fn submit(&self, queue: Queue) -> Result<()> {
        // SAFETY: the caller's promise, for this type.
        unsafe { with_element!(self.data_type, T => self.submit_as::<T>(queue)) }
    }

    unsafe fn submit_as<T: Element>(&self, queue: Queue) -> Result<()> {
        // SAFETY: promised to `submit`.
        let (input, output, bias, reduction) = unsafe {
            let reduction = match &self.scalar {
                None => Reduction::Plain(self.operator),
                Some(Scalar::Bits(bits)) => Reduction::Premultiplied(T::from_word(*bits)),
                Some(Scalar::At(span)) => Reduction::PremultipliedBy(span.slice()),
            };
            (self.input.slice::<T>(), self.output.slice_mut(), self.bias.slice(), reduction)
        };
        let rank = self.rank;
        match self.operation {
            Operation::AllReduce => queue.all_reduce((input, output), reduction),
            Operation::AllReduceBias => queue.all_reduce_bias((input, output), bias, reduction),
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
    /// # Safety
    /// The spans are [valid](Span) for this call.
    pub unsafe fn run(
        self,
        primitives: &Primitives,
        stream: &Stream,
        data_type: DataType,
        shape: Shape,
        (input, output): (Span, Span),
    ) -> Result<()> {
        with_element!(data_type, T => {
            // SAFETY: the caller's promise.
            let (input, output) = unsafe { (input.slice::<T>(), output.slice_mut()) };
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

/// # Safety
/// As for [`Communicator::register_raw`], of the span's elements.
pub unsafe fn register(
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
    // SAFETY: the caller's promise.
    unsafe { communicator.register_raw(span.address as _, bytes_of(data_type, span.len)?) }
}

/// The backend of `WCCL_BACKEND`, or else the first that has a device.
pub fn default_backend() -> Result<Backend> {
    Config::default().resolved()?.backend.map_or_else(Backend::detect, Ok)
}

/// Copies within the stream's device or, with no stream, at once to or from the host.
///
/// # Safety
/// The spans are [valid](Span) for this call, except that they may overlap, which is refused.
pub unsafe fn copy(
    stream: Option<&Stream>,
    data_type: DataType,
    from: Span,
    to: Span,
) -> Result<()> {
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
        // SAFETY: the caller's promise, and the spans are apart.
        Some(stream) => unsafe { stream.copy::<u8>(from.slice(), to.slice_mut()) },
        // SAFETY: likewise, and the source is host memory.
        None if from.device.is_cpu() => unsafe {
            to.slice_mut().copy_from(std::slice::from_raw_parts(from.address as *const u8, len))
        },
        // SAFETY: likewise, for the destination.
        None if to.device.is_cpu() => unsafe {
            from.slice().copy_to(std::slice::from_raw_parts_mut(to.address as *mut u8, len))
        },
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
