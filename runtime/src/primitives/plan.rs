//! Turns a job into launches that fit a fixed amount of scratch memory, however large the matrix.

use wccl_core::descriptor::{
    COLUMN_RADIX, ClearLaunch, CumsumLaunch, ROW_RADIX, ReduceLaunch, TILE_BYTES_TIMES_WAVE, Tiling,
};
use wccl_core::primitives::{Axis, start_of};
use wccl_core::with_element;

use super::{Cumsum, Job, Shape};
use crate::{DataType, Element, Operator, Result};

/// HIP counts a grid's threads in 32 bits.
const MAX_BLOCKS: u64 = 1 << 22;
/// A tile that is folded down its columns is at most this many elements wide, and bytes. Wider
/// tiles would have too many totals to pass on.
const STRIP_COLUMNS: u64 = 128;
const STRIP_BYTES: u64 = 256;
/// Rows of f32 with this many tiles or more get tiles of twice the size, and a kernel of their own.
const LONG_ROW_TILES: u64 = 32;
/// A reduction aims for this many blocks: enough that the last ones leave little of a GPU idle.
const REDUCE_BLOCKS: u64 = 8192;

/// The scratch of a cumsum: two sets of carries, the ticket counter, and then the slots.
const CARRY_BYTES: u64 = 8 * STRIP_COLUMNS;
const TICKETS: u64 = 2 * CARRY_BYTES;
const SLOTS: u64 = TICKETS + 256;
pub const MIN_SCRATCH_BYTES: usize = 8 << 10;

pub enum Launch {
    Clear(ClearLaunch),
    Cumsum(CumsumLaunch),
    LongCumsum(CumsumLaunch),
    Reduce(ReduceLaunch),
}

#[derive(Clone, Copy)]
pub struct Planner {
    pub wave: u32,
    pub scratch: u64,
    pub scratch_bytes: u64,
}

/// A tiling, with what follows from it.
struct Tiles {
    tiling: Tiling,
    lines: u64,
    steps: u64,
    /// The totals of a tile that has neighbours along its line.
    totals: u64,
}

impl Planner {
    fn tiles(&self, input: u64, data_type: DataType, shape: Shape) -> Tiles {
        let (size, along_rows) = (data_type.size() as u64, shape.axis == Axis::Columns);
        let tile_bytes = u64::from(TILE_BYTES_TIMES_WAVE / self.wave);
        let (rows, row_bytes) = (shape.rows as u64, shape.columns as u64 * size);
        // With few strips a tile's predecessors have little head start, so those are cut narrower.
        let strip = if row_bytes <= 2 * STRIP_BYTES { STRIP_BYTES / 2 } else { STRIP_BYTES };
        let widest = if along_rows { tile_bytes } else { strip.min(STRIP_COLUMNS * size) };
        let width = row_bytes.clamp(16, widest).next_power_of_two();
        let (down, across) = (rows.div_ceil(tile_bytes / width), row_bytes.div_ceil(width));
        let (lines, steps) = if along_rows { (down, across) } else { (across, down) };
        let tiling = Tiling {
            input,
            pitch: pitch(shape, shape.stride, size),
            rows,
            row_bytes,
            row_shift: width.ilog2(),
            data_type: data_type as u16,
            along_rows: along_rows.into(),
        };
        Tiles {
            tiling,
            lines,
            steps: steps.max(1),
            totals: if along_rows { 1 } else { width / size },
        }
    }

    pub fn cumsum(
        &self,
        job: Job,
        kind: Cumsum,
        mut emit: impl FnMut(Launch) -> Result<()>,
    ) -> Result<()> {
        let data_type = match job.data_type {
            DataType::I8 => DataType::U8,
            DataType::I32 => DataType::U32,
            DataType::I64 => DataType::U64,
            other => other,
        };
        let Tiles { mut tiling, lines, mut steps, totals } =
            self.tiles(job.input, data_type, job.shape);
        let output_pitch = pitch(job.shape, job.shape.output_stride, data_type.size() as u64);
        // The addresses have no say, since the choice changes how floats round.
        let is_long = data_type == DataType::F32
            && job.shape.axis == Axis::Columns
            && steps >= LONG_ROW_TILES
            && !kind.reverse
            && (tiling.pitch | output_pitch).is_multiple_of(16);
        let kernel = if is_long { Launch::LongCumsum } else { Launch::Cumsum };
        if is_long {
            tiling.row_shift += 1;
            steps = steps.div_ceil(2);
        }
        let radix = u64::from(if tiling.along_rows == 1 { ROW_RADIX } else { COLUMN_RADIX });
        let slot_bytes = totals * if data_type.size() == 8 { 16 } else { 8 };
        let slots = (self.scratch_bytes - SLOTS) / slot_bytes;
        let slots_for = |steps: u64| steps + steps / (radix - 1);
        let most_steps = steps.min(slots * (radix - 1) / radix).min(MAX_BLOCKS);
        let most_lines = match steps {
            1 => MAX_BLOCKS,
            // There are carries for one line only.
            _ if steps > most_steps => 1,
            _ => (slots / slots_for(steps)).min(MAX_BLOCKS / steps),
        };
        let carry = |turn: usize| self.scratch + turn as u64 % 2 * CARRY_BYTES;
        for (first_line, lines) in batches(lines, most_lines) {
            for (turn, (done, count)) in batches(steps, most_steps).enumerate() {
                if count > 1 {
                    let bytes = SLOTS - TICKETS + lines * slots_for(count) * slot_bytes;
                    emit(Launch::Clear(ClearLaunch { address: self.scratch + TICKETS, bytes }))?;
                }
                emit(kernel(CumsumLaunch {
                    tiling,
                    output: job.output,
                    output_pitch,
                    first_line,
                    first_step: if kind.reverse { steps - 1 - done } else { done },
                    tickets: self.scratch + TICKETS,
                    slots: self.scratch + SLOTS,
                    carry_in: if done > 0 { carry(turn + 1) } else { 0 },
                    carry_out: if done + count < steps { carry(turn) } else { 0 },
                    lines: lines as u32,
                    steps: count as u32,
                    slots_per_line: slots_for(count) as u32,
                    exclusive: kind.exclusive.into(),
                    reverse: kind.reverse.into(),
                }))?;
            }
        }
        Ok(())
    }

    pub fn reduce(
        &self,
        job: Job,
        operator: Operator,
        mut emit: impl FnMut(Launch) -> Result<()>,
    ) -> Result<()> {
        let Job { mut input, mut shape, .. } = job;
        let (mut data_type, half) = (job.data_type, self.scratch_bytes / 2);
        let wide = with_element!(data_type, T => <T as Element>::Accumulator::DATA_TYPE);
        for pass in 0.. {
            let Tiles { tiling, lines, steps, totals } = self.tiles(input, data_type, shape);
            let blocks = REDUCE_BLOCKS.min(half / (totals * wide.size() as u64));
            let chunks = if steps > 2 { steps.min(blocks / lines).max(1) } else { 1 };
            let output = if chunks > 1 { self.scratch + pass % 2 * half } else { job.output };
            for (first_line, lines) in batches(lines, MAX_BLOCKS) {
                emit(Launch::Reduce(ReduceLaunch {
                    tiling,
                    output,
                    padding: padding(data_type, operator),
                    first_line,
                    steps,
                    lines: lines as u32,
                    chunks: chunks as u32,
                    op: operator as u16,
                    output_type: if chunks > 1 { wide } else { job.data_type } as u16,
                }))?;
            }
            if chunks == 1 {
                break;
            }
            (input, data_type) = (output, wide);
            shape = match shape.axis {
                Axis::Rows => Shape::matrix(chunks as usize, shape.columns, Axis::Rows),
                Axis::Columns => Shape::matrix(shape.rows, chunks as usize, Axis::Columns),
            };
        }
        Ok(())
    }
}

/// A stride that is never taken is zero, so that it does not count against the alignment.
fn pitch(shape: Shape, stride: usize, size: u64) -> u64 {
    if shape.rows > 1 && shape.columns > 0 { stride as u64 * size } else { 0 }
}

/// Cuts `count` into even runs of at most `most`, as starts and lengths.
fn batches(count: u64, most: u64) -> impl Iterator<Item = (u64, u64)> {
    let size = count.div_ceil(count.div_ceil(most));
    (0..count).step_by(size as usize).map(move |first| (first, size.min(count - first)))
}

fn padding(data_type: DataType, operator: Operator) -> u64 {
    let element = with_element!(data_type, T => T::narrow(start_of(operator)).to_word());
    (0..8).step_by(data_type.size()).fold(0, |word, byte| word | element << (8 * byte))
}
