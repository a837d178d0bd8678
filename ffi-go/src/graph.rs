//! Capturing and replaying graphs.

use crate::{
    closable::Closable, communicator::Communicator, failure::Result, memory::Held, stream::Stream,
};
use std::sync::{Arc, Mutex};
use wccl::{Error, ErrorKind};
use wccl_boundary::{lock, span};

/// A C function that takes one word and does not unwind, and that word.
#[derive(uniffi::Record)]
pub struct Callback {
    function: u64,
    argument: u64,
}

#[uniffi::export]
impl Stream {
    fn capture(&self, record: Callback) -> Result<Graph> {
        let stream = self.inner.get()?;
        match &mut *lock(&self.captured) {
            Some(_) => Err(Error::new(ErrorKind::InvalidUsage, "the stream is already capturing"))?,
            idle => *idle = Some(Held::new()),
        }
        // SAFETY: the Go module made the callback.
        let graph = unsafe { span::capture(&stream, record.function as _, record.argument as _) };
        let mut held = lock(&self.captured).take().unwrap_or_default();
        // A replay locks each communicator, and must not do so twice.
        held.sort_by_key(|item| Arc::as_ptr(item).addr());
        held.dedup_by(|one, other| Arc::ptr_eq(one, other));
        Ok(Graph(Closable::new("the graph", (Mutex::new(graph?), held))))
    }
}

#[derive(uniffi::Object)]
pub struct Graph(Closable<(Mutex<wccl::Graph>, Held)>);

#[uniffi::export]
impl Graph {
    fn replay(&self, stream: Arc<Stream>) -> Result<()> {
        let (graph, held) = &*self.0.get()?;
        let communicators = held.iter().filter_map(|item| item.downcast_ref::<Communicator>());
        let _open = communicators.map(Communicator::keep_open).collect::<wccl::Result<Vec<_>>>()?;
        stream.keep(held);
        // SAFETY: the graph holds its buffers, and its communicators are open.
        Ok(unsafe { lock(graph).replay(&*stream.inner.get()?) }?)
    }

    fn close(&self) {
        self.0.close();
    }
}
