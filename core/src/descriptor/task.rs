//! What a collective works on: its buffers, and how they are cut.

use static_assertions::const_assert_eq;

/// Where the parts of [`Task::kind`] start. The operation is at bit 0, and the two bits below
/// the root are free. A norm has its width there, less one.
pub const KIND_TYPE_SHIFT: u32 = 6;
pub const KIND_OPERATOR_SHIFT: u32 = 11;
/// Set when data travels as flagged lines, and not in bulk slots.
pub const KIND_LINES: u32 = 0x4000;
pub const KIND_ROOT_SHIFT: u32 = 17;
/// How many codes the operation, the type and the operator have room for.
pub const KIND_OPERATIONS: u32 = 1 << KIND_TYPE_SHIFT;
pub const KIND_TYPES: u32 = 1 << (KIND_OPERATOR_SHIFT - KIND_TYPE_SHIFT);
pub const KIND_OPERATORS: u32 = KIND_LINES >> KIND_OPERATOR_SHIFT;
pub const OPERATOR_PREMULTIPLIED: u32 = 5;
const_assert_eq!(OPERATOR_PREMULTIPLIED, crate::Operator::PreMulSum as u32);

/// Some elements of a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Extent {
    pub start: u64,
    pub count: u64,
}

/// Where one chunk lies. A move that reads the input goes by the count there, and any other by the
/// output's. Both ends of a link must find the same count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct Extents {
    pub input: Extent,
    pub output: Extent,
}

/// What becomes of a rounded result on its way to the rank's own output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Epilogue {
    /// If not 0, a buffer like the output, with which the call's operator combines the result.
    pub bias: u64,
}

/// A call's signature and buffers. The data is cut into chunks, and each chunk into tiles. All
/// lengths count elements, and are whole rows.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Task {
    pub input: u64,
    pub output: u64,
    /// The call's count, for its signature.
    pub count: u64,
    /// Operation, type, operator, protocol and root.
    pub kind: u32,
    pub tile: u32,
    pub chunk: u64,
    /// All chunks together. The last ones may be short or empty.
    pub total: u64,
    /// From one chunk to the next: `chunk`, or 0 where the buffer holds just one.
    pub input_stride: u64,
    pub output_stride: u64,
    pub epilogue: Epilogue,
    /// The bits of this rank's premultiplier.
    pub scalar: u64,
    /// If not 0, the executor reads the premultiplier here instead.
    pub scalar_address: u64,
    /// The number of ranks, by which an average divides.
    pub ranks: u32,
    /// An element has two to this power bytes.
    pub element_shift: u32,
    /// If not 0, the [`Extents`] of each chunk, which the executor reads when the call runs. They
    /// replace the strides and the total, and `chunk` is the most that is moved of any.
    pub extents: u64,
}

impl Task {
    /// The size of this many elements in a buffer.
    #[inline]
    pub fn bytes(&self, elements: u64) -> u64 {
        elements << self.element_shift
    }
}

const_assert_eq!(size_of::<Task>(), 104);
