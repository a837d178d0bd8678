//! The arguments of the kernels that reduce and cumsum a whole matrix.

/// Threads in each block.
pub const TILE_THREADS: u32 = 256;
/// A tile's bytes times the wave width. Wave64 GPUs have less shared memory for each unit.
pub const TILE_BYTES_TIMES_WAVE: u32 = 1 << 20;
/// Siblings in the look-back tree of a cumsum along rows.
pub const ROW_RADIX: u32 = 32;
/// Siblings in the look-back tree of a cumsum down columns.
pub const COLUMN_RADIX: u32 = 8;

/// A matrix cut into tiles. A *line* is a run of tiles along the axis, and a *step* is one of them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Tiling {
    pub input: u64,
    /// Bytes from one row to the next.
    pub pitch: u64,
    pub rows: u64,
    pub row_bytes: u64,
    /// A row of a tile has two to this power bytes, and at least 16.
    pub row_shift: u32,
    pub data_type: u16,
    pub along_rows: u16,
}

/// Some steps of some lines of a cumsum. There is a block for each tile.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CumsumLaunch {
    pub tiling: Tiling,
    pub output: u64,
    pub output_pitch: u64,
    pub first_line: u64,
    /// In reverse, steps count down from this.
    pub first_step: u64,
    /// A zeroed counter, if there are several steps.
    pub tickets: u64,
    /// Zeroed memory for the look-back, if there are several steps.
    pub slots: u64,
    /// Zero, or a word for each column with the total of the line's earlier launches.
    pub carry_in: u64,
    /// Zero, or where to leave that for the next launch.
    pub carry_out: u64,
    pub lines: u32,
    pub steps: u32,
    pub slots_per_line: u32,
    pub exclusive: u16,
    pub reverse: u16,
}

/// One pass of a reduction over some lines. There is a block for each chunk of each line.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ReduceLaunch {
    pub tiling: Tiling,
    pub output: u64,
    /// The operator's identity, repeated to fill the word.
    pub padding: u64,
    pub first_line: u64,
    pub steps: u64,
    pub lines: u32,
    pub chunks: u32,
    pub op: u16,
    /// The accumulator, until the last pass.
    pub output_type: u16,
}

/// Memory to set to zero, in whole units of 16 bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ClearLaunch {
    pub address: u64,
    pub bytes: u64,
}
