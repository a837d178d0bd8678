//! [`Fold`] on host memory. Every path reads and writes each byte once.

#[cfg(target_arch = "x86_64")]
mod float_sum;
mod general;
#[cfg(target_arch = "x86_64")]
mod register;

use std::ptr;

use wccl_core::fold::Fold;
use wccl_core::with_element;

use super::simd::Simd;

/// A piece of a source that is still in the first-level cache when its next copy is made.
const COPY_PIECE: usize = 8 << 10;

/// Runs a fold whose addresses are pointers.
///
/// # Safety
/// Every address must be aligned for the type and valid for `fold.bytes` bytes, overlap only as
/// [`Fold`] allows, and not be written by anyone else meanwhile.
#[inline]
pub unsafe fn fold(fold: &Fold) {
    // SAFETY: the caller's promise.
    unsafe { fold_with(Simd::widest(), fold) }
}

/// # Safety
/// As for [`fold`].
#[inline]
unsafe fn fold_with(simd: Simd, fold: &Fold) {
    // SAFETY: the caller's promise, and `T` is the fold's own type.
    unsafe {
        if fold.is_copy() && fold.bias.is_none() {
            return copy(fold);
        }
        #[cfg(target_arch = "x86_64")]
        let done = float_sum::run(simd, fold);
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        if done < fold.bytes {
            with_element!(fold.data_type, T => general::run::<T>(simd, fold, done));
        }
    }
}

/// # Safety
/// As for [`fold`].
unsafe fn copy(fold: &Fold) {
    let source = fold.sources[0].address;
    let output = fold.output.filter(|&output| output != source);
    let targets = fold.copies.len() + usize::from(output.is_some());
    let piece = if targets > 1 { COPY_PIECE } else { fold.bytes };
    let mut done = 0;
    while done < fold.bytes {
        let bytes = piece.min(fold.bytes - done);
        for &target in fold.copies.iter().chain(&output) {
            // SAFETY: in bounds, and the one target that may overlap the source was left out.
            unsafe { ptr::copy_nonoverlapping(at::<u8>(source, done), at(target, done), bytes) };
        }
        done += bytes;
    }
}

/// Element `index` of the buffer at `address`.
#[inline(always)]
fn at<T>(address: u64, index: usize) -> *mut T {
    (address as usize as *mut T).wrapping_add(index)
}

#[cfg(test)]
mod tests;
