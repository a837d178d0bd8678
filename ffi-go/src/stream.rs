//! Streams and graphs.

use std::sync::{Arc, Mutex};

use wccl::{DataType, Error, ErrorKind};
use wccl_boundary::{lock, span};

use crate::{
    closable::Closable,
    communicator::Communicator,
    device::Device,
    failure::Result,
    memory::{Held, Region},
};

#[derive(uniffi::Object)]
pub struct Stream {
    pub inner: Closable<wccl::Stream>,
    /// What the capture under way has used so far.
    captured: Mutex<Option<Held>>,
}

/// A C function that takes one word and does not unwind, and that word.
#[derive(uniffi::Record)]
pub struct Callback {
    function: u64,
    argument: u64,
}

impl Stream {
    pub fn new(stream: wccl::Stream) -> Self {
        Self { inner: Closable::new("the stream", stream), captured: Mutex::default() }
    }

    /// Hands what a call uses to the graph that is capturing it, if there is one.
    pub fn keep(&self, held: &Held) {
        if let Some(captured) = &mut *lock(&self.captured) {
            captured.extend_from_slice(held);
        }
    }
}

#[uniffi::export]
fn new_stream(device: Device) -> Result<Stream> {
    Ok(Stream::new(wccl::Stream::new(&device.open()?)?))
}

#[uniffi::export]
fn borrow_stream(device: Device, raw: u64) -> Result<Stream> {
    // SAFETY: the promise of whoever calls the Go module's `UnsafeStream`.
    Ok(Stream::new(unsafe { wccl::Stream::from_raw(&device.open()?, raw as _) }))
}

#[uniffi::export]
impl Stream {
    fn raw(&self) -> Result<u64> {
        Ok(self.inner.get()?.as_raw() as u64)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.inner.get()?.synchronize()?)
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(self.inner.get()?.is_idle()?)
    }

    fn copy(&self, data_type: DataType, from: Region, to: Region) -> Result<()> {
        let held = &mut Held::new();
        let (stream, from, to) = (self.inner.get()?, from.span(held)?, to.span(held)?);
        // SAFETY: the Go module checked the bounds and the type, and the memory is held or pinned.
        unsafe { span::copy(Some(&stream), data_type, from, to) }?;
        self.keep(held);
        Ok(())
    }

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

    pub fn close(&self) {
        self.inner.close();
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
