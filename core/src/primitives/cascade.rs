//! Folds the totals of a line's tiles.

use crate::number::{Accumulator, Combine};
use crate::{Operator, with_combine};

/// The most lines in a tile.
pub(super) const TILE_LINES: usize = 512;

/// What a fold starts from, and so the result for no elements. Sums start from +0.
pub fn start_of<A: Accumulator>(operator: Operator) -> A {
    match operator {
        Operator::Sum => A::default(),
        other => with_combine!(other, C => C::identity()),
    }
}

pub(super) fn combine<A: Accumulator>(operator: Operator, earlier: &[A], later: &mut [A]) {
    let pairs = earlier.iter().zip(later);
    with_combine!(operator, C => pairs.for_each(|(a, b)| *b = C::combine(*a, *b)));
}

/// The totals of each line's tiles so far, kept like the digits of a counter. Folding them in one
/// chain would let the rounding error grow with the length.
pub(super) struct Cascade<A> {
    operator: Operator,
    digits: [[A; TILE_LINES]; 7],
    count: u64,
}

impl<A: Accumulator> Cascade<A> {
    const BASE: u64 = 64;

    pub fn new(operator: Operator) -> Self {
        Self { operator, digits: [[A::default(); TILE_LINES]; _], count: 0 }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Takes in one more tile's totals, which it overwrites.
    pub fn push(&mut self, totals: &mut [A]) {
        let mut count = self.count;
        self.count += 1;
        for digit in &mut self.digits {
            if !count.is_multiple_of(Self::BASE) {
                combine(self.operator, digit, totals);
            }
            if count % Self::BASE < Self::BASE - 1 {
                return digit[..totals.len()].copy_from_slice(totals);
            }
            count /= Self::BASE;
        }
    }

    pub fn fold_into(&self, folds: &mut [A]) {
        folds.fill(start_of(self.operator));
        let mut count = self.count;
        for digit in &self.digits {
            if !count.is_multiple_of(Self::BASE) {
                combine(self.operator, digit, folds);
            }
            count /= Self::BASE;
        }
    }
}
