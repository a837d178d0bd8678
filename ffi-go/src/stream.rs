//! Streams.

use std::sync::Mutex;

use wccl::DataType;
use wccl_boundary::{lock, span};

use crate::{
    closable::Closable,
    device::Device,
    failure::Result,
    memory::{Held, Region},
};

#[derive(uniffi::Object)]
pub struct Stream {
    pub inner: Closable<wccl::Stream>,
    /// What the capture under way has used so far.
    pub captured: Mutex<Option<Held>>,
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

    pub fn close(&self) {
        self.inner.close();
    }
}
