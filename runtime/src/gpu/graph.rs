//! Recording a stream's work once, to replay it cheaply.

use super::{Device, Stream, context::Gpu, driver::abi::*};
use crate::{Error, ErrorKind, Result};
use std::marker::PhantomData;

/// A HIP or CUDA graph, ready to launch.
#[derive(Debug)]
pub struct Graph {
    executable: RawGraphExec,
    device: Device,
    /// The runtimes do not lock graphs.
    one_thread_at_a_time: PhantomData<std::cell::Cell<()>>,
}

impl Graph {
    /// Records, without running it, what `record` queues on `stream`.
    pub fn capture(stream: &Stream, record: impl FnOnce() -> Result<()>) -> Result<Self> {
        let device = stream.device().clone();
        let Some(gpu) = device.gpu else {
            return Err(Error::new(ErrorKind::Unsupported, "the cpu backend has no graphs"));
        };
        // SAFETY: the stream is alive.
        call(gpu, "begin a capture", || unsafe {
            (gpu.driver.api.begin_capture)(stream.raw, CAPTURE_THREAD_LOCAL)
        })?;
        let mut capture = Capture { gpu, stream: Some(stream.raw), graph: RawGraph::default() };
        record()?;
        capture.end()?;
        let mut executable = RawGraphExec::default();
        // SAFETY: the graph lives until `capture` is dropped.
        gpu.call("instantiate a graph", |driver| unsafe {
            (driver.api.instantiate)(&mut executable, capture.graph, 0)
        })?;
        let graph = Self { executable, device, one_thread_at_a_time: PhantomData };
        // Left to the first launch, the upload could wait for a peer's spinning kernel.
        // SAFETY: both are alive.
        gpu.call("upload a graph", |driver| unsafe {
            (driver.api.upload_graph)(executable, stream.raw)
        })?;
        Ok(graph)
    }

    /// Queues the recorded work on a stream of the same device.
    ///
    /// # Safety
    /// Every buffer and communicator that the work uses is still alive.
    pub unsafe fn replay(&self, stream: &Stream) -> Result<()> {
        stream.check_device("the graph", &self.device)?;
        let gpu = self.device.require_gpu()?;
        let _pass = stream.is_first_launch().then(|| gpu.sharing.turnstile.pass());
        let _launching = gpu.launching();
        // SAFETY: the caller's promise.
        call(gpu, "launch a graph", || unsafe {
            (gpu.driver.api.launch_graph)(self.executable, stream.raw)
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some(gpu) = self.device.gpu {
            // SAFETY: we own it. The runtime lets its queued launches finish.
            let _ = gpu.call("destroy a graph", |driver| unsafe {
                (driver.api.destroy_graph_exec)(self.executable)
            });
        }
    }
}

/// Runs a call without touching the thread's capture mode.
fn call(gpu: &Gpu, action: &str, call: impl FnOnce() -> Code) -> Result<()> {
    let _entered = gpu.enter()?;
    gpu.driver.check(call(), action)
}

/// Leaves the stream usable if recording fails or panics.
struct Capture {
    gpu: &'static Gpu,
    stream: Option<RawStream>,
    graph: RawGraph,
}

impl Capture {
    fn end(&mut self) -> Result<()> {
        let Some(stream) = self.stream.take() else { return Ok(()) };
        // SAFETY: the stream outlives this guard.
        call(self.gpu, "end a capture", || unsafe {
            (self.gpu.driver.api.end_capture)(stream, &mut self.graph)
        })
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let _ = self.end();
        if self.graph != RawGraph::default() {
            // SAFETY: we own it, and an executable graph does not need its source.
            let _ = self.gpu.call("destroy a graph", |driver| unsafe {
                (driver.api.destroy_graph)(self.graph)
            });
        }
    }
}
