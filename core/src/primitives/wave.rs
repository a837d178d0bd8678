//! Reduce and scan across the lanes of a wave.

use crate::number::{Accumulator, Combine};

/// A wave of `WIDTH` lanes. Each function takes the whole wave, or a team of a power of two lanes.
#[derive(Clone, Copy, Debug)]
pub struct Wave<const WIDTH: usize>;

impl<const WIDTH: usize> Wave<WIDTH> {
    /// The number of lanes.
    pub const LANES: usize = {
        assert!(WIDTH == 32 || WIDTH == 64, "wccl: a wavefront has 32 or 64 lanes");
        WIDTH
    };

    /// The fold of all the values.
    #[inline]
    pub fn reduce<C: Combine, A: Accumulator>(lanes: &[A]) -> A {
        assert!(lanes.len().is_power_of_two() && lanes.len() <= Self::LANES);
        let (mut folds, mut count) = ([A::default(); WIDTH], lanes.len());
        folds[..count].copy_from_slice(lanes);
        while count > 1 {
            count /= 2;
            for pair in 0..count {
                folds[pair] = C::combine(folds[2 * pair], folds[2 * pair + 1]);
            }
        }
        folds[0]
    }

    /// Replaces each value by the fold up to it. Any number of last lanes may be left out.
    #[inline]
    pub fn inclusive_scan<C: Combine, A: Accumulator>(lanes: &mut [A]) {
        assert!(lanes.len() <= Self::LANES);
        let mut distance = 1;
        while distance < lanes.len() {
            for lane in (distance..lanes.len()).rev() {
                lanes[lane] = C::combine(lanes[lane - distance], lanes[lane]);
            }
            distance *= 2;
        }
    }

    /// Replaces each value by the fold of those before it, and the first by the identity.
    #[inline]
    pub fn exclusive_scan<C: Combine, A: Accumulator>(lanes: &mut [A]) {
        Self::inclusive_scan::<C, A>(lanes);
        shift_in(C::identity(), lanes);
    }
}

/// Moves every value up by one place.
pub(super) fn shift_in<A: Copy>(first: A, values: &mut [A]) {
    if let Some(last) = values.len().checked_sub(1) {
        values.copy_within(..last, 1);
        values[0] = first;
    }
}
