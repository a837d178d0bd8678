//! Queues of work on a device.

use super::{Device, Slice, SliceMut, driver::abi::*, slice::same_length};
use crate::{Element, Error, Result};
use std::{
    ffi::c_void,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    Borrowed,
    Ours,
    /// Ours, and with a place in the pool of hardware queues.
    Counted,
}

/// A HIP or CUDA stream. On the CPU it is null, and work is complete when a call returns.
#[derive(Debug)]
pub struct Stream {
    pub(super) raw: RawStream,
    device: Device,
    origin: Origin,
    /// We made it, and have launched no collective or graph on it.
    is_new: AtomicBool,
}

impl Stream {
    /// A new stream that does not synchronize with the null stream.
    ///
    /// Ranks that share a GPU would hang in a shared hardware queue. So under HIP, streams beyond
    /// one for each such rank, or beyond three, get a queue of their own. HIP does order those with
    /// the null stream.
    pub fn new(device: &Device) -> Result<Self> {
        let Some(gpu) = device.gpu else { return Ok(Self::null(device)) };
        if let Some(raw) = gpu.stream_apart()? {
            return Ok(Self::ours(device, raw));
        }
        let mut stream = Self::pooled(device, 0).inspect_err(|_| gpu.leave_pool())?;
        stream.origin = Origin::Counted;
        Ok(stream)
    }

    /// A new stream whose kernels get free compute units first.
    #[doc(hidden)]
    pub fn urgent(device: &Device) -> Result<Self> {
        Self::pooled(device, HIGH_PRIORITY)
    }

    /// A stream like those that the program makes.
    pub(super) fn pooled(device: &Device, priority: i32) -> Result<Self> {
        let Some(gpu) = device.gpu else { return Ok(Self::null(device)) };
        Ok(Self::ours(device, gpu.create_stream(priority)?))
    }

    /// The one on which wccl does its own chores.
    pub(crate) fn service(device: &Device) -> Result<Self> {
        // SAFETY: that stream is never destroyed.
        Ok(unsafe { Self::from_raw(device, device.require_gpu()?.service.0) })
    }

    fn ours(device: &Device, raw: RawStream) -> Self {
        Self { raw, device: device.clone(), origin: Origin::Ours, is_new: true.into() }
    }

    /// The device's null stream. Ranks that share a GPU need a stream each instead.
    pub fn null(device: &Device) -> Self {
        Self {
            raw: RawStream::default(),
            device: device.clone(),
            origin: Origin::Borrowed,
            is_new: false.into(),
        }
    }

    /// Borrows a `hipStream_t` or `cudaStream_t`. On the CPU, `raw` is ignored.
    ///
    /// # Safety
    /// `raw` is null, or a stream of `device` that outlives the result.
    pub unsafe fn from_raw(device: &Device, raw: *mut c_void) -> Self {
        let raw = if device.is_cpu() { RawStream::default() } else { RawStream(raw) };
        Self { raw, device: device.clone(), origin: Origin::Borrowed, is_new: false.into() }
    }

    /// The `hipStream_t` or `cudaStream_t`.
    pub fn as_raw(&self) -> *mut c_void {
        self.raw.0
    }

    /// The device it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Waits for everything queued so far.
    pub fn synchronize(&self) -> Result<()> {
        let Some(gpu) = self.device.gpu else { return Ok(()) };
        // SAFETY: the stream is alive.
        gpu.call("run the queued work", |driver| unsafe {
            (driver.api.synchronize_stream)(self.raw)
        })
    }

    /// Whether everything queued so far has run.
    pub fn is_idle(&self) -> Result<bool> {
        let Some(gpu) = self.device.gpu else { return Ok(true) };
        // SAFETY: the stream is alive.
        gpu.query(|driver| unsafe { (driver.api.query_stream)(self.raw) })
    }

    /// Queues a copy within this stream's device.
    pub fn copy<'a, T: Element>(
        &self,
        from: impl Into<Slice<'a, T>>,
        to: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let (from, to) = (from.into(), to.into());
        same_length(from.len(), to.len())?;
        self.check_device("from", from.device())?;
        self.check_device("to", to.device())?;
        let bytes = from.len() * size_of::<T>();
        // SAFETY: both are slices of this size on this device, and one is borrowed exclusively.
        unsafe { self.copy_raw(to.as_mut_ptr() as u64, from.as_ptr() as u64, bytes) }
    }

    /// Whether the collective or graph about to be launched is the first. Never on a borrowed stream.
    pub(super) fn is_first_launch(&self) -> bool {
        self.is_new.load(Relaxed) && self.is_new.swap(false, Relaxed)
    }

    /// Refuses an argument that lives on another device.
    #[inline]
    pub(crate) fn check_device(&self, argument: &str, device: &Device) -> Result<()> {
        if *device == self.device {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{argument} is on {device}, but the stream is on {}",
            self.device
        )))
    }

    /// # Safety
    /// Both ranges are valid until the copy has run, and do not overlap.
    pub(crate) unsafe fn copy_raw(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.device.gpu.filter(|_| bytes > 0) {
                None => self.device.copy(to, from, bytes),
                Some(gpu) => gpu.call("queue a copy", |driver| {
                    driver.vendor.copy(to as _, from as _, bytes, self.raw)
                }),
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(gpu) = self.device.gpu.filter(|_| self.origin != Origin::Borrowed) {
            if self.origin == Origin::Counted {
                gpu.leave_pool();
            }
            // SAFETY: we created it. The runtime lets its queued work finish.
            let _ = gpu.call("destroy a stream", |driver| unsafe {
                (driver.api.destroy_stream)(self.raw)
            });
        }
    }
}
