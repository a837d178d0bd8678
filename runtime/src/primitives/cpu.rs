//! The primitives on the CPU: those of `wccl_core`, on raw memory and with vectors.

use std::marker::PhantomData;
use std::slice;

use wccl_core::primitives::{Matrix, Storage};
use wccl_core::with_element;

use super::{Cumsum, Job, Shape};
use crate::cpu::{Simd, StandardFloats};
use crate::{Element, Operator};

/// # Safety
/// The job's buffers are valid.
pub unsafe fn reduce(job: Job, operator: Operator) {
    let (_floats, matrix) = (StandardFloats::enter(), matrix(job.shape));
    with_element!(job.data_type, T => matrix.reduce(&mut Buffers::<T>(job, PhantomData), operator));
}

/// # Safety
/// The job's buffers are valid.
pub unsafe fn cumsum(job: Job, kind: Cumsum) {
    let (_floats, matrix) = (StandardFloats::enter(), matrix(job.shape));
    with_element!(job.data_type, T => matrix.cumsum(&mut Buffers::<T>(job, PhantomData), kind));
}

fn matrix(Shape { rows, columns, axis, .. }: Shape) -> Matrix {
    Matrix { rows, columns, axis }
}

/// A job whose buffers are valid. Only its own matrix is given it.
struct Buffers<T>(Job, PhantomData<T>);

impl<T: Element> Storage<T::Accumulator> for Buffers<T> {
    fn read(&self, row: usize, column: usize, wide: &mut [T::Accumulator]) {
        let (input, first) = (self.0.input as *const T, row * self.0.shape.stride + column);
        // SAFETY: a matrix reads within its shape.
        let values = unsafe { slice::from_raw_parts(input.add(first), wide.len()) };
        Simd::widest().run(
            #[inline(always)]
            |_| wide.iter_mut().zip(values).for_each(|(wide, value)| *wide = value.widen()),
        );
    }

    fn write(&mut self, row: usize, column: usize, wide: &[T::Accumulator]) {
        let (output, first) = (self.0.output as *mut T, row * self.0.shape.output_stride + column);
        Simd::widest().run(
            #[inline(always)]
            |_| {
                for (index, &value) in wide.iter().enumerate() {
                    // SAFETY: a matrix writes within its shape, or one result for each line.
                    unsafe { output.add(first + index).write(T::narrow(value)) };
                }
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use wccl_core::primitives;

    use super::*;
    use crate::{Bf16, Device, Primitives, Result, Stream};

    fn compare<T: Element>(len: usize) -> Result<()> {
        let (device, shape) = (Device::cpu(), Shape::vector(len));
        let (ours, stream) = (Primitives::new(&device)?, Stream::new(&device)?);
        let input: Vec<_> = (0..len).map(|index| T::from_f64((index as f64).sin())).collect();
        let mut total = [T::default()];
        ours.reduce(&stream, Operator::Sum, shape, &input[..], &mut total)?;
        assert_eq!(
            primitives::reduce(&input, Operator::Sum).map(T::to_word),
            Ok(total[0].to_word())
        );
        for kind in [Cumsum::default(), Cumsum::default().exclusive(true).reverse(true)] {
            let (mut sums, mut cores) = (input.clone(), input.clone());
            ours.cumsum_in_place(&stream, kind, shape, &mut sums[..])?;
            primitives::cumsum(&mut cores, kind);
            assert!(sums.into_iter().map(T::to_word).eq(cores.into_iter().map(T::to_word)));
        }
        Ok(())
    }

    #[test]
    fn the_core_alone_gives_a_vector_the_same_bits() -> Result<()> {
        [1, 100, 300_001]
            .into_iter()
            .try_for_each(|len| compare::<f32>(len).and(compare::<Bf16>(len)))
    }
}
