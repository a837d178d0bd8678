//! Any fold, a piece at a time through accumulators that stay in the first-level cache.

use std::mem::MaybeUninit;
use std::{convert::identity, ptr, slice};

use wccl_core::descriptor::Wire;
use wccl_core::fold::{Fold, Source};
use wccl_core::number::{Accumulator, Combine};
use wccl_core::{Element, Operator, with_combine};

use super::Simd;

/// Elements in a piece.
const PIECE: usize = 512;

/// Room for a piece. It is left uninitialised, since small folds use little of it.
#[repr(align(64))]
struct Scratch<T>([MaybeUninit<T>; PIECE]);

impl<T: Element> Scratch<T> {
    #[inline(always)]
    fn new() -> Self {
        Self([MaybeUninit::uninit(); PIECE])
    }

    /// Holds `each` of every value.
    fn map<U: Copy>(&mut self, simd: Simd, values: &[U], each: impl Fn(U) -> T) -> &mut [T] {
        let room = &mut self.0[..values.len()];
        simd.run(
            #[inline(always)]
            |_| {
                for (slot, &value) in room.iter_mut().zip(values) {
                    slot.write(each(value));
                }
            },
        );
        // SAFETY: the loop wrote every slot.
        unsafe { room.assume_init_mut() }
    }
}

/// Folds all but the first `done` bytes.
///
/// # Safety
/// As for [`super::fold`], with elements of type `T`.
#[inline(never)]
pub unsafe fn run<T: Element>(simd: Simd, fold: &Fold, done: usize) {
    let (mut sums, mut terms, mut results) = (Scratch::new(), Scratch::new(), Scratch::new());
    let count = fold.bytes / size_of::<T>();
    let (elements_to, sums_to) = match fold.outgoing {
        Wire::Sums => (&[][..], fold.copies),
        _ => (fold.copies, &[][..]),
    };
    for start in (done / size_of::<T>()..count).step_by(PIECE) {
        let length = PIECE.min(count - start);
        let piece = Piece { start, length };
        // SAFETY: the piece is within every buffer, and no slice is used once the output is written.
        let read = |address| unsafe { piece.read::<T>(address) };
        let rounded = match fold.sources {
            [] => {
                let zeros = sums.map(simd, &[(); PIECE][..length], |()| Default::default());
                // SAFETY: as above.
                unsafe { piece.write(zeros, sums_to) };
                narrow(simd, zeros, &mut results)
            }
            [only] if fold.is_copy() => read(only.address),
            [first, rest @ ..] => {
                let sum = match fold.incoming {
                    // SAFETY: as above.
                    Wire::Sums => sums.map(simd, unsafe { piece.read(first.address) }, identity),
                    _ => load(simd, read(first.address), first.scalar, &mut sums),
                };
                for &Source { address, scalar } in rest {
                    let term = operand(simd, read(address), scalar, &mut terms);
                    combine(simd, fold.operator, sum, term);
                }
                if let Some(divisor) = fold.divisor {
                    update(simd, sum, move |value| value.divide(divisor));
                }
                // SAFETY: as above.
                unsafe { piece.write(sum, sums_to) };
                narrow(simd, sum, &mut results)
            }
        };
        // SAFETY: as above.
        unsafe {
            piece.write(rounded, elements_to);
            piece.write(rounded, fold.output.as_slice());
        }
    }
}

/// Element `index` of the buffer at `address`.
#[inline(always)]
pub fn at<T>(address: u64, index: usize) -> *mut T {
    (address as usize as *mut T).wrapping_add(index)
}

/// The same elements of every buffer, whatever their type there.
#[derive(Clone, Copy)]
struct Piece {
    start: usize,
    length: usize,
}

impl Piece {
    /// # Safety
    /// The buffer has these elements, and nothing writes them while the slice is in use.
    #[inline(always)]
    unsafe fn read<'a, T>(self, address: u64) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(at(address, self.start), self.length) }
    }

    /// # Safety
    /// Each buffer has these elements. The last may be where `values` lie.
    #[inline(always)]
    unsafe fn write<T>(self, values: &[T], addresses: &[u64]) {
        for &address in addresses {
            // SAFETY: the caller's promise.
            unsafe { ptr::copy(values.as_ptr(), at(address, self.start), self.length) };
        }
    }
}

/// The same slice, if `A` and `B` are one type.
#[inline(always)]
fn same_type<A: Element, B: Element>(values: &[A]) -> Option<&[B]> {
    // SAFETY: each element type has a `DataType` of its own.
    (A::DATA_TYPE == B::DATA_TYPE).then(|| unsafe { &*(ptr::from_ref(values) as *const [B]) })
}

fn load<'a, T: Element>(
    simd: Simd,
    values: &[T],
    scalar: Option<u64>,
    scratch: &'a mut Scratch<T::Accumulator>,
) -> &'a mut [T::Accumulator] {
    let wide = scratch.map(simd, values, T::widen);
    if let Some(scalar) = scalar {
        let scalar = T::from_word(scalar).widen();
        update(simd, wide, move |value| value.times(scalar));
    }
    wide
}

/// Like [`load`], but leaves values that need no change where they are.
fn operand<'a, T: Element>(
    simd: Simd,
    values: &'a [T],
    scalar: Option<u64>,
    scratch: &'a mut Scratch<T::Accumulator>,
) -> &'a [T::Accumulator] {
    match (same_type(values), scalar) {
        (Some(unchanged), None) => unchanged,
        _ => load(simd, values, scalar, scratch),
    }
}

fn narrow<'a, T: Element>(
    simd: Simd,
    values: &'a [T::Accumulator],
    scratch: &'a mut Scratch<T>,
) -> &'a [T] {
    match const { T::DATA_TYPE as u8 == T::Accumulator::DATA_TYPE as u8 } {
        true => same_type(values).unwrap_or_default(),
        false => scratch.map(simd, values, T::narrow),
    }
}

fn combine<A: Accumulator>(simd: Simd, operator: Operator, sums: &mut [A], terms: &[A]) {
    with_combine!(operator, C => simd.run(#[inline(always)] |_| {
        for (sum, &term) in sums.iter_mut().zip(terms) {
            *sum = C::combine(*sum, term);
        }
    }));
}

fn update<A: Accumulator>(simd: Simd, values: &mut [A], each: impl Fn(A) -> A) {
    simd.run(
        #[inline(always)]
        |_| {
            for value in values {
                *value = each(*value);
            }
        },
    );
}
