//! The primitives on the CPU: the matrix passes a tile at a time through those of `wccl_core`.

use std::ops::Range;
use std::slice;

use wccl_core::number::Accumulator;
use wccl_core::primitives::{Axis, Direction};
use wccl_core::{with_combine, with_element};

use super::{Cumsum, Job, Shape, start_of};
use crate::cpu::{Simd, StandardFloats};
use crate::{Element, Operator};

type Tile = wccl_core::primitives::Tile<32, 256>;

/// Values in a tile, which stays in the first-level cache.
const TILE_VALUES: usize = 4096;
/// The most lines in a tile.
const TILE_LINES: usize = 512;

/// # Safety
/// The job's buffers are valid.
pub unsafe fn reduce(job: Job, operator: Operator) {
    let _floats = StandardFloats::enter();
    // SAFETY: the caller's promise.
    with_element!(job.data_type, T => unsafe { Matrix::of::<T>(job).reduce(operator) });
}

/// # Safety
/// The job's buffers are valid.
pub unsafe fn cumsum(job: Job, kind: Cumsum) {
    let _floats = StandardFloats::enter();
    // SAFETY: the caller's promise.
    with_element!(job.data_type, T => unsafe { Matrix::of::<T>(job).cumsum(kind) });
}

/// A job seen through its accumulator, so that the six small floats share one copy of the loops.
struct Matrix<A> {
    job: Job,
    read: unsafe fn(u64, usize, &mut [A]),
    write: unsafe fn(u64, usize, &[A]),
}

/// # Safety
/// The buffer at `address` has these elements.
unsafe fn read<T: Element>(address: u64, first: usize, wide: &mut [T::Accumulator]) {
    // SAFETY: the caller's promise.
    let values = unsafe { slice::from_raw_parts((address as *const T).add(first), wide.len()) };
    Simd::widest().run(
        #[inline(always)]
        |_| wide.iter_mut().zip(values).for_each(|(wide, value)| *wide = value.widen()),
    );
}

/// # Safety
/// The buffer at `address` has these elements, and nothing else refers to them.
unsafe fn write<T: Element>(address: u64, first: usize, wide: &[T::Accumulator]) {
    Simd::widest().run(
        #[inline(always)]
        |_| {
            for (index, &value) in wide.iter().enumerate() {
                // SAFETY: the caller's promise.
                unsafe { (address as *mut T).add(first + index).write(T::narrow(value)) };
            }
        },
    );
}

/// Part of the matrix.
struct Window {
    rows: Range<usize>,
    columns: Range<usize>,
    tile: Tile,
}

impl Window {
    /// Where each row starts in a matrix with this stride.
    fn starts(&self, stride: usize) -> impl Iterator<Item = usize> {
        self.rows.clone().map(move |row| row * stride + self.columns.start)
    }
}

/// Cuts a shape into groups of lines, and each group into the windows along it.
fn groups(
    shape: Shape,
) -> impl Iterator<Item = (Range<usize>, impl DoubleEndedIterator<Item = Window>)> {
    let Shape { rows, columns, axis, .. } = shape;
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

impl<A: Accumulator> Matrix<A> {
    fn of<T: Element<Accumulator = A>>(job: Job) -> Self {
        Self { job, read: read::<T>, write: write::<T> }
    }

    /// # Safety
    /// The job's input is valid.
    unsafe fn load<'a>(&self, window: &Window, room: &'a mut [A]) -> &'a mut [A] {
        let values = &mut room[..window.rows.len() * window.columns.len()];
        let rows = values.chunks_mut(window.columns.len());
        for (row, first) in rows.zip(window.starts(self.job.shape.stride)) {
            // SAFETY: the caller's promise, and the window is within the shape.
            unsafe { (self.read)(self.job.input, first, row) };
        }
        values
    }

    /// # Safety
    /// The job's buffers are valid.
    unsafe fn reduce(&self, operator: Operator) {
        let (mut room, mut totals) = ([A::default(); TILE_VALUES], [A::default(); TILE_LINES]);
        let mut earlier = Cascade::new(operator);
        for (lines, windows) in groups(self.job.shape) {
            let totals = &mut totals[..lines.len()];
            earlier.clear();
            for window in windows {
                // SAFETY: the caller's promise.
                let values = unsafe { self.load(&window, &mut room) };
                with_combine!(operator, C => window.tile.reduce::<C, A>(values, totals));
                earlier.push(totals);
            }
            earlier.fold_into(totals);
            // SAFETY: the output has an element for each line.
            unsafe { (self.write)(self.job.output, lines.start, totals) };
        }
    }

    /// # Safety
    /// The job's buffers are valid.
    unsafe fn cumsum(&self, kind: Cumsum) {
        let direction = if kind.reverse { Direction::Reverse } else { Direction::Forward };
        let (mut room, mut totals) = ([A::default(); TILE_VALUES], [A::default(); TILE_LINES]);
        let (mut earlier, mut before) = (Cascade::new(Operator::Sum), totals);
        for (lines, mut windows) in groups(self.job.shape) {
            let (totals, before) = (&mut totals[..lines.len()], &mut before[..lines.len()]);
            earlier.clear();
            while let Some(window) = if kind.reverse { windows.next_back() } else { windows.next() }
            {
                // SAFETY: the caller's promise.
                let (values, tile) = (unsafe { self.load(&window, &mut room) }, window.tile);
                tile.cumsum(values, direction);
                for (line, total) in totals.iter_mut().enumerate() {
                    *total = values[tile.index(line, tile.length() - 1, direction)];
                }
                if kind.exclusive {
                    make_exclusive(tile, values, direction);
                }
                earlier.fold_into(before);
                earlier.push(totals);
                let rows = values.chunks_mut(window.columns.len()).enumerate();
                for ((index, row), first) in rows.zip(window.starts(self.job.shape.output_stride)) {
                    match self.job.shape.axis {
                        Axis::Rows => combine(Operator::Sum, before, row),
                        Axis::Columns => row.iter_mut().for_each(|v| *v = before[index].plus(*v)),
                    }
                    // SAFETY: the window is within the shape, and has been read already.
                    unsafe { (self.write)(self.job.output, first, row) };
                }
            }
        }
    }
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

fn combine<A: Accumulator>(operator: Operator, earlier: &[A], later: &mut [A]) {
    use wccl_core::number::Combine;
    let pairs = earlier.iter().zip(later);
    with_combine!(operator, C => pairs.for_each(|(a, b)| *b = C::combine(*a, *b)));
}

/// The totals of each line's tiles so far, kept like the digits of a counter. Folding them in one
/// chain would let the rounding error grow with the length.
struct Cascade<A> {
    operator: Operator,
    digits: [[A; TILE_LINES]; 7],
    count: u64,
}

impl<A: Accumulator> Cascade<A> {
    const BASE: u64 = 64;

    fn new(operator: Operator) -> Self {
        Self { operator, digits: [[A::default(); TILE_LINES]; _], count: 0 }
    }

    fn clear(&mut self) {
        self.count = 0;
    }

    /// Takes in one more tile's totals, which it overwrites.
    fn push(&mut self, totals: &mut [A]) {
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

    fn fold_into(&self, folds: &mut [A]) {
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
