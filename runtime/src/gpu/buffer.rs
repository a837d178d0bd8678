//! Owned, typed memory on a device.

use super::{Device, Memory, MemoryKind, Slice, SliceMut};
use crate::{Element, Error, Result};
use std::{fmt, marker::PhantomData, ops::RangeBounds, sync::Arc};

/// Elements in a device's memory. Dropping it may wait for the whole GPU, as `hipFree` does, and lets
/// queued work that uses it finish first.
pub struct Buffer<T> {
    /// A registration may outlive the buffer.
    pub(crate) memory: Arc<Memory>,
    device: Device,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// `len` zeros.
    pub fn zeroed(device: &Device, len: usize) -> Result<Self> {
        Ok(Self::over(device, device.allocate(MemoryKind::Device, Self::bytes_for(len)?)?))
    }

    pub(crate) fn bytes_for(len: usize) -> Result<usize> {
        len.checked_mul(size_of::<T>()).ok_or_else(|| {
            Error::invalid(format!(
                "a buffer of {len} {} elements overflows its size",
                T::DATA_TYPE
            ))
        })
    }

    /// A copy of host elements.
    pub fn from_slice(device: &Device, host: &[T]) -> Result<Self> {
        let mut buffer = Self::zeroed(device, host.len())?;
        buffer.slice_mut(..).copy_from(host).map(|()| buffer)
    }

    pub(crate) fn over(device: &Device, memory: Memory) -> Self {
        Self { memory: Arc::new(memory), device: device.clone(), element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.bytes() / size_of::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The device whose memory this is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The address of the first element, on [`Self::device`].
    pub fn as_ptr(&self) -> *mut T {
        self.memory.address() as *mut T
    }

    /// A part of it, to read.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        // SAFETY: our own memory, whose release waits for queued work.
        unsafe { Slice::from_raw_parts(&self.device, self.as_ptr(), self.len()) }.slice(range)
    }

    /// A part of it, to write.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        // SAFETY: our own memory, borrowed exclusively, whose release waits for queued work.
        unsafe { SliceMut::from_raw_parts(&self.device, self.as_ptr(), self.len()) }.part(range)
    }

    /// A copy in host memory. Does not wait for streams: synchronize the writer's first.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.slice(..).to_vec()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // A registration that is gone may have left it to calls or graphs that are over by now.
        if Arc::strong_count(&self.memory) > 1 {
            self.device.free_unused();
        }
    }
}

impl<'a, T: Element> From<&'a Buffer<T>> for Slice<'a, T> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.slice(..)
    }
}

impl<'a, T: Element> From<&'a mut Buffer<T>> for SliceMut<'a, T> {
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.slice_mut(..)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer of {} {} on {}", self.len(), T::DATA_TYPE, self.device)
    }
}
