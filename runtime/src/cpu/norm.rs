//! The norm that ends a fused all-reduce. `kernels/src/collectives/norm.h` gives the same bits.

use std::{array, slice};

use wccl_core::{
    Bf16, DataType, Element, F8E4M3, F16,
    descriptor::{MAX_WIDTH, Norm, Work},
    number::Sum,
    primitives::Wave,
};

use super::{Simd, StandardFloats};

const LANES: usize = Wave::<32>::LANES;
const LARGEST_FP8: f32 = 448.0;

/// # Safety
/// The buffers of the work are valid, and its output holds the sums.
pub unsafe fn norm(work: &Work) {
    let _floats = StandardFloats::enter();
    let (sums, norm) = (work.task.output, &work.norm);
    // SAFETY: the caller's promise.
    Simd::widest().run(
        #[inline(always)]
        |_| unsafe {
            match work.data_type() {
                DataType::F16 => norm_rows::<F16>(sums, norm),
                DataType::Bf16 => norm_rows::<Bf16>(sums, norm),
                _ => norm_rows::<f32>(sums, norm),
            }
        },
    )
}

/// # Safety
/// As for [`norm`].
#[inline(always)]
unsafe fn norm_rows<T: Element<Accumulator = f32>>(sums: u64, norm: &Norm) {
    let width = norm.width as usize;
    let [epsilon, offset] = [norm.epsilon, norm.weight_offset].map(f32::from_bits);
    for index in 0..norm.rows as usize {
        // SAFETY: the caller's promise, and the call's check that the buffers lie apart.
        let (values, residual, weight) = unsafe {
            let weight = slice::from_raw_parts(norm.weight as *const T, width);
            let residual = (norm.residual != 0).then(|| row::<T>(norm.residual, index, width));
            (row::<T>(sums, index, width), residual, weight)
        };
        for (value, residual) in values.iter_mut().zip(residual.unwrap_or_default()) {
            *value = T::narrow(value.widen() + residual.widen());
            *residual = *value;
        }
        let inverse = 1.0 / (sum_of_squares(values) / width as f32 + epsilon).sqrt();
        for (value, weight) in values.iter_mut().zip(weight) {
            *value = T::narrow(value.widen() * inverse * (offset + weight.widen()));
        }
        if norm.scales != 0 {
            // SAFETY: as above. The output may be the input, which nobody reads any more.
            unsafe {
                row(norm.scales, index, 1)[0] = quantise(values, row(norm.quantised, index, width))
            }
        }
    }
}

/// # Safety
/// The buffer has such a row, and nothing else uses it.
#[inline(always)]
unsafe fn row<'a, T>(start: u64, index: usize, width: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut((start as *mut T).add(index * width), width) }
}

/// Adds neighbours, then neighbouring pairs, and so on. Zeros at the end change nothing.
#[inline(always)]
fn sum_of_squares<T: Element<Accumulator = f32>>(values: &[T]) -> f32 {
    const { assert!(LANES.pow(3) == MAX_WIDTH as usize) };
    let reduce = Wave::<LANES>::reduce::<Sum, f32>;
    let mut blocks = [0.0; LANES];
    for (block, values) in blocks.iter_mut().zip(values.chunks(LANES * LANES)) {
        let mut waves = [0.0; LANES];
        let (whole, rest) = values.as_chunks::<LANES>();
        let square = |value: &T| value.widen() * value.widen();
        for (wave, values) in waves.iter_mut().zip(whole) {
            *wave = reduce(&values.each_ref().map(square));
        }
        if !rest.is_empty() {
            let squares: [f32; LANES] = array::from_fn(|lane| rest.get(lane).map_or(0.0, square));
            waves[whole.len()] = reduce(&squares);
        }
        *block = reduce(&waves);
    }
    reduce(&blocks)
}

/// Returns the scale.
#[inline(always)]
fn quantise<T: Element<Accumulator = f32>>(values: &[T], quantised: &mut [F8E4M3]) -> f32 {
    let largest = values.iter().fold(0.0, |largest, value| value.widen().abs().max(largest));
    let scale = (largest / LARGEST_FP8).max(1.0 / (LARGEST_FP8 * 512.0));
    for (quantised, value) in quantised.iter_mut().zip(values) {
        *quantised = F8E4M3::narrow(value.widen() / scale);
    }
    scale
}
