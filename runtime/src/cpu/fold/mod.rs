//! [`Fold`] on host memory. Every path reads and writes each byte once.

#[cfg(target_arch = "x86_64")]
mod float_sum;
mod general;
#[cfg(target_arch = "x86_64")]
mod register;

use wccl_core::fold::Fold;
use wccl_core::with_element;

use super::{StandardFloats, simd::Simd};

/// Runs a fold whose addresses are pointers. With `streams`, the output may bypass the caches.
///
/// # Safety
/// Every address must be aligned for the type and valid for `fold.bytes` bytes, overlap only as
/// [`Fold`] allows, and not be written by anyone else meanwhile.
#[inline]
pub unsafe fn fold(fold: &Fold, streams: bool) {
    let _floats = StandardFloats::enter();
    // SAFETY: the caller's promise.
    unsafe { fold_with(Simd::widest(), fold, streams) }
}

/// # Safety
/// As for [`fold`].
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
unsafe fn fold_with(simd: Simd, fold: &Fold, streams: bool) {
    if fold.is_packed() {
        // SAFETY: the caller's promise.
        return simd.run(
            #[inline(always)]
            |_| unsafe { wccl_core::host::fold_packed(fold) },
        );
    }
    // SAFETY: the caller's promise, and `T` is the fold's own type.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let done = float_sum::run(simd, fold, streams);
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        if done < fold.bytes {
            with_element!(fold.data_type, T => general::run::<T>(simd, fold, done));
        }
    }
}

#[cfg(test)]
mod tests;
