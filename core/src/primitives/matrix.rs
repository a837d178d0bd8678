//! Reduce and cumsum of a whole matrix, which passes through a tile at a time.

use core::ops::Range;

use super::cascade::{Cascade, TILE_LINES, combine};
use super::{Axis, Direction};
use crate::number::Accumulator;
use crate::{Operator, with_combine};

type Tile = super::Tile<32, 256>;

/// Values in a tile, which stays in the first-level cache.
const TILE_VALUES: usize = 4096;

/// The kind of running sum. The default is inclusive and forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cumsum {
    /// Whether each sum leaves out its own element, so that the first is zero.
    pub exclusive: bool,
    /// Whether sums start from the last element.
    pub reverse: bool,
}

impl Cumsum {
    /// Sets whether each sum leaves out its own element.
    #[must_use]
    pub const fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Sets whether sums start from the last element.
    #[must_use]
    pub const fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }
}

/// Where a matrix and its results lie. It is seen through its accumulator, so that the six small
/// floats share one copy of the loops.
pub trait Storage<A> {
    /// Widens the input's elements from this place on, along the row.
    fn read(&self, row: usize, column: usize, values: &mut [A]);
    /// Narrows results to this place of the output. Those of a reduction are one row.
    fn write(&mut self, row: usize, column: usize, values: &[A]);
}

/// The size of a matrix, and the axis to run along. No place outside it is read or written.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub rows: usize,
    pub columns: usize,
    pub axis: Axis,
}

impl Matrix {
    /// Writes the fold of each line.
    pub fn reduce<A: Accumulator>(self, storage: &mut dyn Storage<A>, operator: Operator) {
        let (mut room, mut totals) = ([A::default(); TILE_VALUES], [A::default(); TILE_LINES]);
        let mut earlier = Cascade::new(operator);
        for (lines, windows) in groups(self) {
            let totals = &mut totals[..lines.len()];
            earlier.clear();
            for window in windows {
                let values = window.load(storage, &mut room);
                with_combine!(operator, C => window.tile.reduce::<C, A>(values, totals));
                earlier.push(totals);
            }
            earlier.fold_into(totals);
            storage.write(0, lines.start, totals);
        }
    }

    /// Writes the running sums of each line. A place is read before it is written, and not after.
    pub fn cumsum<A: Accumulator>(self, storage: &mut dyn Storage<A>, kind: Cumsum) {
        let direction = if kind.reverse { Direction::Reverse } else { Direction::Forward };
        let (mut room, mut totals) = ([A::default(); TILE_VALUES], [A::default(); TILE_LINES]);
        let (mut earlier, mut before) = (Cascade::new(Operator::Sum), totals);
        for (lines, mut windows) in groups(self) {
            let (totals, before) = (&mut totals[..lines.len()], &mut before[..lines.len()]);
            earlier.clear();
            while let Some(window) = if kind.reverse { windows.next_back() } else { windows.next() }
            {
                let (values, tile) = (window.load(storage, &mut room), window.tile);
                tile.cumsum(values, direction);
                for (line, total) in totals.iter_mut().enumerate() {
                    *total = values[tile.index(line, tile.length() - 1, direction)];
                }
                if kind.exclusive {
                    make_exclusive(tile, values, direction);
                }
                earlier.fold_into(before);
                earlier.push(totals);
                for (index, row) in values.chunks_mut(window.columns.len()).enumerate() {
                    match self.axis {
                        Axis::Rows => combine(Operator::Sum, before, row),
                        Axis::Columns => row.iter_mut().for_each(|v| *v = before[index].plus(*v)),
                    }
                    storage.write(window.rows.start + index, window.columns.start, row);
                }
            }
        }
    }
}

/// Part of the matrix.
struct Window {
    rows: Range<usize>,
    columns: Range<usize>,
    tile: Tile,
}

impl Window {
    fn load<'a, A>(&self, storage: &dyn Storage<A>, room: &'a mut [A]) -> &'a mut [A] {
        let values = &mut room[..self.rows.len() * self.columns.len()];
        for (row, values) in self.rows.clone().zip(values.chunks_mut(self.columns.len())) {
            storage.read(row, self.columns.start, values);
        }
        values
    }
}

/// Cuts a matrix into groups of lines, and each group into the windows along it.
#[inline]
fn groups(
    Matrix { rows, columns, axis }: Matrix,
) -> impl Iterator<Item = (Range<usize>, impl DoubleEndedIterator<Item = Window>)> {
    let width = columns.clamp(1, if axis == Axis::Rows { TILE_LINES } else { TILE_VALUES });
    // A tile of one row is summed in runs, which suits a CPU better than a wave's many steps.
    let is_row_each = axis == Axis::Columns && width >= TILE_LINES;
    let height = if is_row_each { 1 } else { TILE_LINES.min(TILE_VALUES / width) };
    let cut = |all: usize, part| (0..all).step_by(part).map(move |at| at..all.min(at + part));
    let (lines, steps) = match axis {
        Axis::Rows => (cut(columns, width), cut(rows, height)),
        Axis::Columns => (cut(rows, height), cut(columns, width)),
    };
    lines.map(move |lines| {
        let group = lines.clone();
        let windows = steps.clone().map(move |step| {
            let lines = lines.clone();
            let (rows, columns) = if axis == Axis::Rows { (step, lines) } else { (lines, step) };
            Window { tile: Tile::new(rows.len(), columns.len(), axis), rows, columns }
        });
        (group, windows)
    })
}

/// Moves every sum one place along its line, and starts each line with zero.
fn make_exclusive<A: Accumulator>(tile: Tile, sums: &mut [A], direction: Direction) {
    let place = tile.index(0, 1, Direction::Forward);
    match direction {
        Direction::Forward => sums.copy_within(..sums.len() - place, place),
        Direction::Reverse => sums.copy_within(place.., 0),
    }
    (0..tile.lines()).for_each(|line| sums[tile.index(line, 0, direction)] = A::default());
}
