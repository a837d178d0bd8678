//! Sums of f32, f16 and bf16, the folds that inference lives on, held in registers throughout.

use std::arch::x86_64::{__m128, __m256, __m512};

use wccl_core::fold::Fold;
use wccl_core::{Bf16, DataType, Element, F16, Operator};

use super::register::Register;
use super::{Simd, general::at};
use crate::cpu::stream;

/// Folds all whole groups of 16 bytes if this is such a sum. Returns how many bytes that was.
///
/// # Safety
/// As for [`super::fold`].
#[inline]
pub unsafe fn run(simd: Simd, fold: &Fold, streams: bool) -> usize {
    let plain_sum = matches!(fold.operator, Operator::Sum | Operator::Avg)
        && fold.sources.len() > 1
        && fold.has_plain_wires()
        && fold.sources.iter().all(|source| source.scalar.is_none());
    // SAFETY: the caller's promise, and each arm names the fold's own type.
    unsafe {
        match fold.data_type {
            DataType::F32 if plain_sum => run_as::<f32>(simd, fold, streams),
            DataType::Bf16 if plain_sum => run_as::<Bf16>(simd, fold, streams),
            DataType::F16 if plain_sum => run_as::<F16>(simd, fold, streams),
            _ => 0,
        }
    }
}

#[inline(always)]
unsafe fn run_as<T: Element>(simd: Simd, fold: &Fold, streams: bool) -> usize {
    let streams = streams && fold.output.is_some_and(stream::is_aligned);
    // SAFETY: the caller's promise, and `simd` has each width that is used.
    let done = simd.run(
        #[inline(always)]
        |simd| unsafe {
            let done = match simd.register_bytes() {
                64 => blocks::<T, __m512, 4>(fold, 0, streams),
                32 => blocks::<T, __m256, 4>(fold, 0, streams),
                _ => return 0,
            };
            blocks::<T, __m128, 1>(fold, done, false)
        },
    );
    if streams {
        stream::finish();
    }
    done
}

/// The `f32` values of `N` registers of `T`. For `f32` itself the second of each pair is unused.
struct Sums<R, const N: usize>([[R; 2]; N]);

// Each `unsafe` below needs only what `Register` does. Closures and `array::map` are avoided: they
// cannot be relied on to inline into a function with other target features.
#[allow(clippy::undocumented_unsafe_blocks, clippy::needless_range_loop)]
impl<R: Register, const N: usize> Sums<R, N> {
    #[inline(always)]
    unsafe fn widen<T: Element>(packed: [R; N]) -> Self {
        let mut wide = [[packed[0]; 2]; N];
        for i in 0..N {
            wide[i] = match T::DATA_TYPE {
                DataType::F16 => unsafe { packed[i].widen_f16() },
                DataType::Bf16 => unsafe { packed[i].widen_bf16() },
                _ => [packed[i]; 2],
            };
        }
        Self(wide)
    }

    #[inline(always)]
    unsafe fn narrow<T: Element>(&self) -> [R; N] {
        let mut packed = [self.0[0][0]; N];
        for i in 0..N {
            packed[i] = match T::DATA_TYPE {
                DataType::F16 => unsafe { R::narrow_f16(self.0[i]) },
                DataType::Bf16 => unsafe { R::narrow_bf16(self.0[i]) },
                _ => self.0[i][0],
            };
        }
        packed
    }

    #[inline(always)]
    unsafe fn add<T: Element>(&mut self, packed: [R; N]) {
        let terms = unsafe { Self::widen::<T>(packed) };
        for i in 0..N {
            let ([a, b], [c, d]) = (self.0[i], terms.0[i]);
            self.0[i] = unsafe { [a.add(c), b.add(d)] };
        }
    }

    #[inline(always)]
    unsafe fn divide(&mut self, divisor: u32) {
        let divisor = unsafe { R::splat(divisor as f32) };
        for i in 0..N {
            self.0[i] = unsafe { [self.0[i][0].divide(divisor), self.0[i][1].divide(divisor)] };
        }
    }
}

/// Folds as many whole blocks of `N` registers as follow byte `done`, and returns where it stopped.
///
/// # Safety
/// As for [`super::fold`] and [`Register`], with elements of type `T`. If it `streams`, as for
/// [`stream::write`] too.
#[inline(always)]
unsafe fn blocks<T: Element, R: Register, const N: usize>(
    fold: &Fold,
    mut done: usize,
    streams: bool,
) -> usize {
    let Fold { sources, divisor, copies, output, bytes, .. } = *fold;
    let [first, rest @ ..] = sources else { return done };
    while done + size_of::<[R; N]>() <= bytes {
        let block = |address| at::<u8>(address, done).cast::<[R; N]>();
        // SAFETY: the block is within every buffer, and is read before the output overwrites it.
        unsafe {
            let mut sums = Sums::widen::<T>(block(first.address).read_unaligned());
            for source in rest {
                sums.add::<T>(block(source.address).read_unaligned());
            }
            if let Some(divisor) = divisor {
                sums.divide(divisor);
            }
            let rounded = sums.narrow::<T>();
            for &copy in copies {
                block(copy).write_unaligned(rounded);
            }
            if let Some(output) = output {
                match streams {
                    true => stream::write(block(output), rounded),
                    false => block(output).write_unaligned(rounded),
                }
            }
        }
        done += size_of::<[R; N]>();
    }
    done
}
