//! Sums of f32, f16 and bf16, the folds that inference lives on, held in registers throughout.

use wccl_core::fold::Fold;
use wccl_core::number::Accumulator;
use wccl_core::{Bf16, Element, F16};

use super::{Simd, at};

/// A type that converts to and from `f32` several values at a time.
pub trait Lanes: Element<Accumulator = f32> {
    #[inline(always)]
    fn widen_all<const N: usize>(_: Simd, values: [Self; N]) -> [f32; N] {
        convert(values, Self::widen)
    }

    #[inline(always)]
    fn narrow_all<const N: usize>(_: Simd, values: [f32; N]) -> [Self; N] {
        convert(values, Self::narrow)
    }
}

/// `array::map`, which cannot be relied on to inline into a function with other target features.
#[inline(always)]
fn convert<A: Copy, B: Element, const N: usize>(from: [A; N], each: impl Fn(A) -> B) -> [B; N] {
    let mut to = [B::default(); N];
    for lane in 0..N {
        to[lane] = each(from[lane]);
    }
    to
}

impl Lanes for f32 {}
impl Lanes for Bf16 {}

#[cfg(not(target_arch = "x86_64"))]
impl Lanes for F16 {}

#[cfg(target_arch = "x86_64")]
impl Lanes for F16 {
    #[inline(always)]
    fn widen_all<const N: usize>(simd: Simd, values: [Self; N]) -> [f32; N] {
        use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps, _mm256_storeu_ps};
        if !simd.has_f16c() || !N.is_multiple_of(8) {
            return convert(values, Self::widen);
        }
        let mut wide = [0.0; N];
        for group in 0..N / 8 {
            // SAFETY: the processor has F16C, and both arrays hold this group of eight.
            unsafe {
                let halves = _mm_loadu_si128(values.as_ptr().add(8 * group).cast());
                _mm256_storeu_ps(wide.as_mut_ptr().add(8 * group), _mm256_cvtph_ps(halves));
            }
        }
        wide
    }

    #[inline(always)]
    fn narrow_all<const N: usize>(simd: Simd, values: [f32; N]) -> [Self; N] {
        use std::arch::x86_64::{
            _MM_FROUND_TO_NEAREST_INT, _mm_storeu_si128, _mm256_cvtps_ph, _mm256_loadu_ps,
        };
        if !simd.has_f16c() || !N.is_multiple_of(8) {
            return convert(values, Self::narrow);
        }
        let mut narrow = [Self::default(); N];
        for group in 0..N / 8 {
            // SAFETY: the processor has F16C, and both arrays hold this group of eight.
            unsafe {
                let floats = _mm256_loadu_ps(values.as_ptr().add(8 * group));
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats);
                _mm_storeu_si128(narrow.as_mut_ptr().add(8 * group).cast(), halves);
            }
        }
        narrow
    }
}

/// # Safety
/// As for [`super::fold`], with elements of type `T` and at least one source. Scalars are ignored.
pub unsafe fn run<T: Lanes>(simd: Simd, fold: &Fold) {
    simd.run(
        #[inline(always)]
        |simd| {
            // SAFETY: the caller's promise.
            unsafe {
                let done = blocks::<T, 32>(simd, fold, 0);
                let done = match size_of::<T>() {
                    4 => blocks::<T, 4>(simd, fold, done),
                    _ => blocks::<T, 8>(simd, fold, done),
                };
                blocks::<T, 1>(simd, fold, done);
            }
        },
    );
}

/// Folds as many whole blocks of `N` elements as follow `index`, and returns where it stopped.
///
/// # Safety
/// As for [`run`].
#[inline(always)]
unsafe fn blocks<T: Lanes, const N: usize>(simd: Simd, fold: &Fold, mut index: usize) -> usize {
    let Fold { sources, divisor, copies, output, bias, bytes, .. } = *fold;
    while index + N <= bytes / size_of::<T>() {
        let block = |address| at::<T>(address, index).cast::<[T; N]>();
        // SAFETY: the block is within every buffer, and is read before an output overwrites it.
        unsafe {
            let mut sum = T::widen_all(simd, block(sources[0].address).read());
            for source in &sources[1..] {
                add(&mut sum, T::widen_all(simd, block(source.address).read()));
            }
            if let Some(divisor) = divisor {
                sum = convert(sum, |value| value.divide(divisor));
            }
            let mut rounded = T::narrow_all(simd, sum);
            for &copy in copies {
                block(copy).write(rounded);
            }
            if let Some(output) = output {
                if let Some(bias) = bias {
                    let mut sum = T::widen_all(simd, rounded);
                    add(&mut sum, T::widen_all(simd, block(bias).read()));
                    rounded = T::narrow_all(simd, sum);
                }
                block(output).write(rounded);
            }
        }
        index += N;
    }
    index
}

#[inline(always)]
fn add<const N: usize>(sum: &mut [f32; N], terms: [f32; N]) {
    for lane in 0..N {
        sum[lane] += terms[lane];
    }
}
