//! The norm that ends a fused all-reduce. It works on the finished sums in the task's output.

use static_assertions::const_assert_eq;

pub const OPERATION_NORM: u32 = 15;
const_assert_eq!(OPERATION_NORM, crate::Operation::AllReduceNorm as u32);
/// The most elements in a row.
pub const MAX_WIDTH: u32 = 32768;

/// The most waves that share a row: each has a lane in every wave.
pub const MAX_CREW: u32 = 32;
/// Offset from [`super::Executor::marks`] of the words at which a launch's workers wait for each
/// other.
pub const ARRIVALS_OFFSET: u32 = 4224;
/// Offset of the waves' trays, in which their crews leave sums of squares and largest values.
pub const TRAYS_OFFSET: u32 = ARRIVALS_OFFSET + 128;
pub const TRAY_BYTES: u32 = 2 * 8 * MAX_CREW;

/// As [`super::Executor::quick`]: the attempt keeps its sums, and norms them.
pub const QUICK_NORM: u8 = 3;

/// All zeros if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Norm {
    /// May be 0.
    pub residual: u64,
    pub weight: u64,
    /// If not 0, an f32 for each row, and the fp8 output. The task's output is then spare memory.
    pub scales: u64,
    pub quantised: u64,
    pub rows: u64,
    pub width: u32,
    /// The bits of two f32.
    pub epsilon: u32,
    pub weight_offset: u32,
    /// 1 if the fp8 is FNUZ.
    pub is_fnuz: u32,
}

/// How a GPU's waves share the rows. The bits do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Crews {
    /// The waves of one row. If there are several, no wave has a second row.
    pub size: u32,
    /// The bytes of a row that each of them takes: a power of two.
    pub span: u32,
    /// 1 if that is the tile that it has summed itself, so that it waits for no other's sums.
    pub own_tiles: u32,
    pub reserved: u32,
}

impl Norm {
    /// The address and the size of what it writes besides the task's output, which has these bytes.
    pub fn results(&self, output_bytes: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
        let elements = self.rows * u64::from(self.width);
        [(self.residual, output_bytes), (self.quantised, elements), (self.scales, 4 * self.rows)]
            .into_iter()
            .filter(|&(address, _)| address != 0)
    }
}
