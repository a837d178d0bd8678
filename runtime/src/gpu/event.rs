//! A mark in a stream.

use super::{context::Gpu, driver::abi::*};
use crate::Result;

pub(super) struct Event {
    gpu: &'static Gpu,
    pub raw: RawEvent,
}

impl Event {
    pub fn new(gpu: &'static Gpu) -> Result<Self> {
        let mut raw = RawEvent::default();
        // SAFETY: the only pointer is to a local.
        gpu.call("create an event", |driver| unsafe {
            (driver.api.create_event)(&mut raw, EVENT_DISABLE_TIMING)
        })?;
        Ok(Self { gpu, raw })
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        self.gpu.query(|driver| unsafe { (driver.api.query_event)(self.raw) })
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        self.gpu.call("run the queued work", |driver| unsafe {
            (driver.api.synchronize_event)(self.raw)
        })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: we created it. The runtime lets a pending record finish.
        let _ = self
            .gpu
            .call("destroy an event", |driver| unsafe { (driver.api.destroy_event)(self.raw) });
    }
}
