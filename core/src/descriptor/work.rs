//! The descriptor of one collective on one rank.

use static_assertions::const_assert_eq;

use super::{Bank, ChannelMask, Link};

/// Links that one plan can name, counting the rank's own.
pub const MAX_PORTS: usize = 16;
pub const MAX_STEPS: usize = 6;
/// The most ranks that the kernel for small messages takes.
pub const SMALL_RANKS: u32 = 8;
/// The most threads in a block that makes that kernel's quick attempt.
pub const QUICK_SUM_THREADS: u32 = 256;
/// Where that kernel finds each step. One that does not repeat is left out.
pub const PHASE_SEND: usize = 0;
pub const PHASE_FOLD: usize = 1;
pub const PHASE_GATHER: usize = 2;
/// The copy of the rank's own chunk.
pub const PHASE_OWN: usize = 3;
/// The most that a kernel moves in place at a time, so that offsets have 32 bits.
pub const PIECE_BYTES: u32 = 0x4000_0000;
/// The index among [`Executor::marks`] of worker 0's. The cache line before is the failure's.
pub const FIRST_MARK: u32 = 32;

/// Each port has a copy of its own, of the chunk with its number: from the input to the ports in
/// `dests`, from the ports in `sources` to the output, from input to output for the own port.
pub const STEP_EACH: u32 = 1;
/// The sources are folded in port order. Without this, or `STEP_EACH`, one source is copied.
pub const STEP_REDUCE: u32 = 2;
/// The fold is the last one, so an average divides.
pub const STEP_FINISH: u32 = 4;
/// What peers sent is premultiplied already.
pub const STEP_PARTIAL: u32 = 8;
/// The output, but no peer, gets the result combined with the bias. With `STEP_EACH`, the step
/// only reads peers.
pub const STEP_BIAS: u32 = 16;
/// The next step reads the same slots again.
pub const STEP_KEEP: u32 = 32;
/// What goes to a peer is written over the bulk slot that it sent. Only among CPU ranks.
/// cbindgen:ignore
pub const STEP_ANSWER: u32 = 1 << 30;
/// Reads such answers, from the slots that this rank filled two steps ago.
/// cbindgen:ignore
pub const STEP_ANSWERED: u32 = 1 << 31;

/// Fold these sources in this order, and write the result to these destinations.
///
/// Both are sets of ports. The rank's own port stands for its input and its output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Step {
    pub sources: u16,
    pub dests: u16,
    pub flags: u32,
    pub chunk: u32,
    /// The step runs this often, each time on the chunk below, wrapping around.
    pub repeat: u32,
}

/// Where the parts of [`Task::what`] start: the operation is at bit 0.
pub const WHAT_TYPE_SHIFT: u32 = 4;
pub const WHAT_OPERATOR_SHIFT: u32 = 8;
/// Set when data travels as flagged lines, and not in bulk slots.
pub const WHAT_LINES: u32 = 0x800;
pub const WHAT_ROOT_SHIFT: u32 = 12;
pub const OPERATOR_PREMULTIPLIED: u32 = 5;
const_assert_eq!(OPERATOR_PREMULTIPLIED, crate::Operator::PreMulSum as u32);

/// A call's signature and buffers. The data is cut into chunks, and each chunk into tiles.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Task {
    pub input: u64,
    pub output: u64,
    /// The call's count of elements, for its signature.
    pub count: u64,
    /// Operation, type, operator, protocol and root.
    pub what: u32,
    pub tile_bytes: u32,
    pub chunk_bytes: u64,
    /// All chunks together. The last ones may be short or empty.
    pub total_bytes: u64,
    /// From one chunk to the next: `chunk_bytes`, or 0 where the buffer holds just one.
    pub input_stride: u64,
    pub output_stride: u64,
    pub bias: u64,
    /// The bits of this rank's premultiplier.
    pub scalar: u64,
    /// If not 0, the executor reads the premultiplier here instead.
    pub scalar_address: u64,
    /// The number of ranks, by which an average divides.
    pub ranks: u32,
    pub chunks: u32,
}

/// What every launch of one rank shares, and how this one is spread over threads.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Executor {
    /// The rank's [`super::Status`].
    pub status: u64,
    /// Private zeroed words: one set for good when a call fails, then one for each worker.
    pub marks: u64,
    /// Where kernels write their trace, or 0.
    pub trace: u64,
    /// 1 if a block owns a channel, 0 if a warp does.
    pub wide: u8,
    /// 1 if the kernel starts with its quick attempt.
    pub quick: u8,
    /// 1 if the stream's next kernel may start once each worker has heard from its peers.
    pub admits_next: u8,
    /// 1, 2 or 4: scales how many loads a thread keeps in flight.
    pub unroll: u8,
    pub workers: u32,
}

/// This rank's registered buffers, as one peer addresses them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Offer {
    pub input: u64,
    pub output: u64,
}

/// Job `k` of `n` runs all the steps on tiles `k`, `k + n` and so on.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Work {
    pub executor: Executor,
    pub bank: Bank,
    pub task: Task,
    /// How much is filled with ones if the call fails.
    pub output_bytes: u64,
    /// The port that stands for this rank.
    pub own: u16,
    /// The peers' ports that any step reads, and that any step writes.
    pub reads: u16,
    pub writes: u16,
    pub step_count: u16,
    /// Tiles in a chunk, at least 1.
    pub tiles: u64,
    pub channels: ChannelMask,
    pub links: [Link; MAX_PORTS],
    pub steps: [Step; MAX_STEPS],
    /// If it repeats, the rank makes its offers. When every rank does, this step replaces the
    /// others, and its ports stand for the peers' own buffers.
    pub in_place: Step,
    /// If it repeats, it runs once the peers are done, on what they have written to the output.
    pub afterwards: Step,
    /// The tiles of both. Kernels ignore them where there is nothing to do afterwards.
    pub in_place_tile: u32,
    pub reserved: u32,
    pub offers: [Offer; MAX_PORTS],
}

const_assert_eq!(size_of::<Step>(), 16);
const_assert_eq!(size_of::<Task>(), 96);
const_assert_eq!(size_of::<Work>(), 1232);
