//! Borrowed runs of elements, in host or device memory.

use super::Device;
use crate::{Element, Error, Result};
use std::{
    marker::PhantomData,
    ops::{Bound, Range, RangeBounds},
};

/// Elements that a call reads: part of a [`Buffer`](super::Buffer), or a host slice.
#[derive(Clone, Debug)]
pub struct Slice<'a, T> {
    address: usize,
    len: usize,
    device: Device,
    borrow: PhantomData<&'a [T]>,
}

/// Elements that a call writes.
#[derive(Debug)]
pub struct SliceMut<'a, T> {
    elements: Slice<'a, T>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T: Element> Slice<'a, T> {
    /// Elements in memory that something else allocated.
    ///
    /// # Safety
    /// They are aligned, readable by `device`, and stay so until the calls given them have run.
    pub unsafe fn from_raw_parts(device: &Device, start: *const T, len: usize) -> Self {
        Self { address: start as usize, len, device: device.clone(), borrow: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element, on [`Self::device`].
    pub fn as_ptr(&self) -> *const T {
        self.address as *const T
    }

    /// The device whose memory this is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A part of it.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let Range { start, end } = resolve(range, self.len);
        Self { address: self.address + start * size_of::<T>(), len: end - start, ..self.clone() }
    }

    /// Copies it to host memory. Does not wait for streams: synchronize the writer's first.
    pub fn copy_to(&self, host: &mut [T]) -> Result<()> {
        same_length(host.len(), self.len)?;
        // SAFETY: both hold `len` elements, and `host` is borrowed exclusively.
        unsafe {
            self.device.copy(host.as_mut_ptr() as u64, self.address as u64, size_of_val(host))
        }
    }

    /// Like [`Self::copy_to`], into a new vector.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut host = crate::limits::filled(T::default(), self.len)?;
        self.copy_to(&mut host).map(|()| host)
    }
}

impl<'a, T: Element> SliceMut<'a, T> {
    /// Elements in memory that something else allocated.
    ///
    /// # Safety
    /// They are aligned, writable by `device`, and stay so until the calls given them have run.
    /// No Rust reference points at them meanwhile.
    pub unsafe fn from_raw_parts(device: &Device, start: *mut T, len: usize) -> Self {
        // SAFETY: the caller's promise.
        Self { elements: unsafe { Slice::from_raw_parts(device, start, len) }, borrow: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// The address of the first element, on [`Self::device`].
    pub fn as_mut_ptr(&self) -> *mut T {
        self.elements.as_ptr().cast_mut()
    }

    /// The device whose memory this is.
    pub fn device(&self) -> &Device {
        &self.elements.device
    }

    /// A part of it, to read.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Slice<'_, T> {
        self.elements.slice(range)
    }

    /// A part of it, to write.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> SliceMut<'_, T> {
        self.part(range)
    }

    /// The first `middle` elements, and the rest.
    ///
    /// # Panics
    /// If there are fewer than `middle`.
    pub fn split_at(self, middle: usize) -> (Self, Self) {
        (self.part(..middle), self.part(middle..))
    }

    /// Fills it from host memory. Does not wait for streams.
    pub fn copy_from(&mut self, host: &[T]) -> Result<()> {
        same_length(host.len(), self.len())?;
        let to = self.as_mut_ptr() as u64;
        // SAFETY: both hold `len` elements, and ours are borrowed exclusively.
        unsafe { self.device().copy(to, host.as_ptr() as u64, size_of_val(host)) }
    }

    pub(super) fn part(&self, range: impl RangeBounds<usize>) -> Self {
        Self { elements: self.elements.slice(range), borrow: PhantomData }
    }
}

impl<'a, T: Element, H: AsRef<[T]> + ?Sized> From<&'a H> for Slice<'a, T> {
    fn from(host: &'a H) -> Self {
        let host = host.as_ref();
        // SAFETY: borrowed for 'a, and calls on the CPU have run when they return.
        unsafe { Self::from_raw_parts(&Device::cpu(), host.as_ptr(), host.len()) }
    }
}

impl<'a, T: Element, H: AsMut<[T]> + ?Sized> From<&'a mut H> for SliceMut<'a, T> {
    fn from(host: &'a mut H) -> Self {
        let host = host.as_mut();
        // SAFETY: borrowed exclusively for 'a, and calls on the CPU have run when they return.
        unsafe { Self::from_raw_parts(&Device::cpu(), host.as_mut_ptr(), host.len()) }
    }
}

fn resolve(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&end) => end.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    assert!(start <= end && end <= len, "range {start}..{end} is outside {len} elements");
    start..end
}

pub(super) fn same_length(one: usize, other: usize) -> Result<()> {
    if one == other {
        return Ok(());
    }
    Err(Error::invalid(format!("cannot copy between {one} elements and {other} elements")))
}
