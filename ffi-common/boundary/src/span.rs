//! Leads to the typed Rust API from bindings whose buffers have lengths, and types known only at
//! run time. So C++, Go and Python get its checks and its messages.

use wccl::{
    Backend, Buffer, Communicator, Config, Cumsum, DataType, Device, Element, Error, Graph,
    Operator, Primitives, Registration, Result, Shape, Slice, SliceMut, Span, Stream,
};
use wccl_core::with_element;

/// # Safety
/// The span is valid for the call that gets the slice.
unsafe fn slice<'a, T: Element>(span: &Span) -> Slice<'a, T> {
    // SAFETY: the caller's promise.
    unsafe { Slice::from_raw_parts(&span.device, span.address as *const T, span.len) }
}

/// # Safety
/// The span is valid as an output of the call that gets the slice.
unsafe fn slice_mut<'a, T: Element>(span: &Span) -> SliceMut<'a, T> {
    // SAFETY: the caller's promise.
    unsafe { SliceMut::from_raw_parts(&span.device, span.address as *mut T, span.len) }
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
            let (input, output) = unsafe { (slice::<T>(&input), slice_mut(&output)) };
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
        Some(stream) => unsafe { stream.copy::<u8>(slice(&from), slice_mut(&to)) },
        // SAFETY: likewise, and the source is host memory.
        None if from.device.is_cpu() => unsafe {
            slice_mut(&to).copy_from(std::slice::from_raw_parts(from.address as *const u8, len))
        },
        // SAFETY: likewise, for the destination.
        None if to.device.is_cpu() => unsafe {
            slice(&from).copy_to(std::slice::from_raw_parts_mut(to.address as *mut u8, len))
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
