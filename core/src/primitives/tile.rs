//! Reduce and cumsum of a dense, row-major tile. A *line* is a row or a column, whichever is folded.

use super::block::whole_waves;
use super::{BlockReduce, BlockScan, Wave};
use crate::number::{Accumulator, Combine, Sum};

/// The index that runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    /// NumPy's axis 0: down each column.
    Rows = 0,
    /// NumPy's axis 1: along each row.
    Columns = 1,
}

/// The end of a line that a running sum starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The first element.
    Forward,
    /// The last element.
    Reverse,
}

/// A tile as a block of `THREADS` threads works on it.
#[derive(Clone, Copy, Debug)]
pub struct Tile<const WAVE: usize, const THREADS: usize> {
    rows: usize,
    columns: usize,
    axis: Axis,
}

impl<const WAVE: usize, const THREADS: usize> Tile<WAVE, THREADS> {
    /// # Panics
    /// If the tile is empty.
    pub const fn new(rows: usize, columns: usize, axis: Axis) -> Self {
        const { whole_waves(Wave::<WAVE>::LANES, THREADS) };
        assert!(rows > 0 && columns > 0, "wccl: the tile is empty");
        Self { rows, columns, axis }
    }

    /// The number of lines.
    #[inline]
    pub const fn lines(&self) -> usize {
        if matches!(self.axis, Axis::Rows) { self.columns } else { self.rows }
    }

    /// The number of values in a line.
    #[inline]
    pub const fn length(&self) -> usize {
        if matches!(self.axis, Axis::Rows) { self.rows } else { self.columns }
    }

    /// Where the value at this position of a line is.
    #[inline]
    pub const fn index(&self, line: usize, position: usize, direction: Direction) -> usize {
        let reverse = matches!(direction, Direction::Reverse);
        let position = if reverse { self.length() - 1 - position } else { position };
        match self.axis {
            Axis::Rows => position * self.columns + line,
            Axis::Columns => line * self.columns + position,
        }
    }

    const fn has_thread_each(&self) -> bool {
        matches!(self.axis, Axis::Rows) && self.columns >= WAVE
    }

    /// Writes the fold of each line to `results`.
    ///
    /// # Panics
    /// If a slice is not of the tile's size.
    pub fn reduce<C: Combine, A: Accumulator>(&self, tile: &[A], results: &mut [A]) {
        assert!(tile.len() == self.rows * self.columns && results.len() == self.lines());
        if self.lines() == 1 {
            let mut threads = [A::default(); THREADS];
            fold_interleaved::<C, A>(tile, &mut threads);
            results[0] = BlockReduce::<A, WAVE, THREADS>::reduce::<C>(&threads);
        } else if self.has_thread_each() {
            fold_interleaved::<C, A>(tile, results);
        } else {
            for (line, result) in results.iter_mut().enumerate() {
                let mut lanes = [C::identity(); WAVE];
                if self.axis == Axis::Columns {
                    let row = &tile[line * self.columns..][..self.columns];
                    fold_interleaved::<C, A>(row, &mut lanes);
                } else {
                    for (at, &value) in tile[line..].iter().step_by(self.columns).enumerate() {
                        lanes[at % WAVE] = C::combine(lanes[at % WAVE], value);
                    }
                }
                // Lanes past the end hold the identity, and so change nothing.
                let used = self.length().next_power_of_two().min(WAVE);
                *result = Wave::<WAVE>::reduce::<C, A>(&lanes[..used]);
            }
        }
    }

    /// Replaces each line by its inclusive running sum.
    ///
    /// # Panics
    /// If the slice is not of the tile's size.
    pub fn cumsum<A: Accumulator>(&self, tile: &mut [A], direction: Direction) {
        assert!(tile.len() == self.rows * self.columns);
        // Reversing everything reverses each line, and the lines do not depend on each other.
        if direction == Direction::Reverse {
            tile.reverse();
        }
        if self.lines() == 1 {
            Self::cumsum_by_block(tile);
        } else if self.has_thread_each() {
            for row in 1..self.rows {
                let (above, rest) = tile[(row - 1) * self.columns..].split_at_mut(self.columns);
                above.iter().zip(rest).for_each(|(sum, value)| *value = sum.plus(*value));
            }
        } else {
            (0..self.lines()).for_each(|line| self.cumsum_by_wave(tile, line));
        }
        if direction == Direction::Reverse {
            tile.reverse();
        }
    }

    fn cumsum_by_block<A: Accumulator>(line: &mut [A]) {
        let share = line.len().div_ceil(THREADS) | 1;
        let mut sums = [A::SUM_IDENTITY; THREADS];
        for (sum, values) in sums.iter_mut().zip(line.chunks(share)) {
            *sum = values.iter().fold(*sum, |sum, &value| sum.plus(value));
        }
        BlockScan::<A, WAVE, THREADS>::exclusive::<Sum>(&mut sums);
        for (mut sum, values) in sums.into_iter().zip(line.chunks_mut(share)) {
            for value in values {
                sum = sum.plus(*value);
                *value = sum;
            }
        }
    }

    fn cumsum_by_wave<A: Accumulator>(&self, tile: &mut [A], line: usize) {
        let mut carry = A::SUM_IDENTITY;
        for first in (0..self.length()).step_by(WAVE) {
            let index = |lane| self.index(line, first + lane, Direction::Forward);
            let lanes = &mut [carry; WAVE][..WAVE.min(self.length() - first)];
            lanes.iter_mut().enumerate().for_each(|(lane, value)| *value = tile[index(lane)]);
            Wave::<WAVE>::inclusive_scan::<Sum, A>(lanes);
            lanes.iter().enumerate().for_each(|(lane, &sum)| tile[index(lane)] = carry.plus(sum));
            carry = tile[index(lanes.len() - 1)];
        }
    }
}

/// Deals the values out to `folds` in turn.
#[inline]
fn fold_interleaved<C: Combine, A: Accumulator>(values: &[A], folds: &mut [A]) {
    folds.fill(C::identity());
    for round in values.chunks(folds.len()) {
        folds.iter_mut().zip(round).for_each(|(fold, &value)| *fold = C::combine(*fold, value));
    }
}
