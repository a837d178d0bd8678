//! Streams and graphs, for programs that do not link HIP or CUDA themselves.

use std::ffi::c_void;

use wccl::{Error, Graph, Result, Stream};
use wccl_boundary::{
    Owners,
    argument::{null, reference},
    last_error,
};

use crate::{device::*, handle::*, result::*};

/// A hipStream_t or cudaStream_t. On the CPU it is NULL, and a call is complete when it returns.
pub type wccl_stream = *mut c_void;

/// A HIP or CUDA graph, ready to replay.
pub struct wccl_graph(Graph, wccl::Device);

static STREAMS: Owners<Stream> = Owners::new();

pub(crate) unsafe fn borrow(device: *const wccl_device, stream: wccl_stream) -> Result<Stream> {
    // SAFETY: the caller's device, and a stream of it.
    unsafe { Ok(Stream::from_raw(&open(device)?, stream)) }
}

/// Makes a stream that does not synchronize with the null stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_stream_create(
    device: *const wccl_device,
    stream: *mut wccl_stream,
) -> wccl_result {
    let keep = |stream: Stream| STREAMS.keep(stream.as_raw(), stream);
    // SAFETY: the caller's pointers.
    unsafe { answer("stream", stream, || Stream::new(&open(device)?).map(keep)) }
}

/// Destroys a stream from wccl_stream_create. Its queued work still runs.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_stream_destroy(stream: wccl_stream) -> wccl_result {
    entry(|| STREAMS.release("stream", stream))
}

/// Waits for everything queued so far. wccl_comm_status then says whether its calls succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_stream_synchronize(
    device: *const wccl_device,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    entry(|| unsafe { borrow(device, stream) }?.synchronize())
}

/// Whether everything queued so far has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_stream_is_idle(
    device: *const wccl_device,
    stream: wccl_stream,
    idle: *mut bool,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { answer("idle", idle, || borrow(device, stream)?.is_idle()) }
}

/// Records, without running it, what `record(context)` queues on the stream. The CPU has no graphs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_graph_capture(
    device: *const wccl_device,
    stream: wccl_stream,
    record: Option<unsafe extern "C" fn(context: *mut c_void) -> wccl_result>,
    context: *mut c_void,
    graph: *mut *mut wccl_graph,
) -> wccl_result {
    let failure = |code| {
        let own = last_error().filter(|error| code_of(error.kind()) == code);
        own.unwrap_or_else(|| Error::invalid(format_args!("record returned {code}")))
    };
    // SAFETY: the caller's pointers and function.
    unsafe {
        create("graph", graph, || {
            let (stream, record) = (borrow(device, stream)?, record.ok_or_else(|| null("record"))?);
            let graph = Graph::capture(&stream, || match record(context) {
                WCCL_OK => Ok(()),
                code => Err(failure(code)),
            })?;
            Ok(wccl_graph(graph, stream.device().clone()))
        })
    }
}

/// Queues the recorded work. Its buffers and communicators must still be alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_graph_replay(
    graph: *mut wccl_graph,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's pointers, and the promise above.
    entry(|| unsafe {
        let wccl_graph(graph, device) = reference("graph", graph)?;
        graph.replay(&Stream::from_raw(device, stream))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_graph_destroy(graph: *mut wccl_graph) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { destroy(graph) }
}
