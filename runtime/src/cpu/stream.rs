//! Stores that bypass the caches, and so need not read what they overwrite.

use std::arch::x86_64::{__m128, _mm_sfence, _mm_stream_ps};

pub fn is_aligned(address: u64) -> bool {
    address.is_multiple_of(size_of::<__m128>() as u64)
}

/// # Safety
/// `to` is valid and [`is_aligned`], `B` is whole vectors, and [`finish`] comes before any other
/// use of that memory.
#[inline(always)]
pub unsafe fn write<B>(to: *mut B, block: B) {
    let (from, to) = ((&raw const block).cast::<__m128>(), to.cast::<__m128>());
    for index in 0..size_of::<B>() / size_of::<__m128>() {
        // SAFETY: the caller's promise.
        unsafe { _mm_stream_ps(to.add(index).cast(), from.add(index).read_unaligned()) }
    }
}

/// No fence of the language orders these stores.
#[inline]
pub fn finish() {
    // SAFETY: every x86-64 has SSE.
    unsafe { _mm_sfence() }
}

/// Copies as many whole blocks as it can, and returns how many bytes that was.
///
/// # Safety
/// Both ranges are valid, and do not overlap.
pub unsafe fn copy(from: u64, to: u64, bytes: usize) -> usize {
    type Block = [__m128; 4];
    let blocks = if is_aligned(to) { bytes / size_of::<Block>() } else { 0 };
    for index in 0..blocks {
        // SAFETY: in bounds and aligned.
        unsafe {
            write((to as *mut Block).add(index), (from as *const Block).add(index).read_unaligned())
        }
    }
    finish();
    blocks * size_of::<Block>()
}
