//! The descriptor of one collective on one rank.

use static_assertions::const_assert_eq;

use super::{Bank, ChannelMask, Course, Crews, Form, Link, Norm, Phases, Step, Task};

/// Links that one plan can name, counting the rank's own.
pub const MAX_PORTS: usize = 16;
pub const MAX_STEPS: usize = 6;
/// The most ports that the kernel for small messages takes.
pub const SMALL_PORTS: u32 = 8;
/// The most threads in a block that makes that kernel's quick attempt.
pub const QUICK_SUM_THREADS: u32 = 256;
/// The longest tile of that attempt.
pub const QUICK_SUM_BYTES: u32 = 512;
/// The most that a kernel moves in place at a time, so that offsets have 32 bits.
pub const PIECE_BYTES: u32 = 0x4000_0000;
/// The index among [`Executor::marks`] of worker 0's. The cache line before is the failure's.
pub const FIRST_MARK: u32 = 32;
/// A worker's mark after a call that its quick attempt completed.
pub const MARK_QUICK: u32 = 4;

/// What every launch of one rank shares, and how this one is spread over threads.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Executor {
    /// The rank's [`super::Status`].
    pub status: u64,
    /// Private zeroed words: one set for good when a call fails, then one for each worker, then a
    /// norm's.
    pub marks: u64,
    /// Where kernels write their trace, or 0.
    pub trace: u64,
    /// 1 if a block owns a channel, 0 if a warp does.
    pub wide: u8,
    /// Not 0 if the kernel starts with its quick attempt: its words for each lane, or `QUICK_NORM`.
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
    /// How many of the links the plan names.
    pub ports: u32,
    pub form: Form,
    /// Tiles in a chunk, at least 1.
    pub tiles: u64,
    /// Each line of the arguments that a short kernel reads is a miss, so these come early.
    pub links: [Link; MAX_PORTS],
    pub channels: ChannelMask,
    pub steps: [Step; MAX_STEPS],
    pub phases: Phases,
    /// If it repeats, the rank makes its offers to the `partners`. When all of them do, this step
    /// replaces the others, and its ports stand for the peers' own buffers.
    ///
    /// A plan of [`Form::Steps`] *visits* them instead: it drops its steps for each port, and in
    /// the rest the partners' ports stand for their buffers. This step then only says what it touches.
    pub in_place: Step,
    /// If it repeats, it runs once the peers are done, on what they have written to the output.
    pub afterwards: Step,
    /// The tiles of both. Kernels ignore them where there is nothing to do afterwards.
    pub in_place_tile: u32,
    /// The peers' ports in whose buffers the rank may work.
    pub partners: u32,
    pub reserved: u32,
    /// 1 if another launch, or *pass*, goes on with this call. Only the last counts it.
    pub continues: u32,
    pub course: Course,
    pub offers: [Offer; MAX_PORTS],
    /// Only a call's last pass has one.
    pub norm: Norm,
    pub crews: Crews,
}

const_assert_eq!(size_of::<Work>(), 1392);
const_assert_eq!(super::ARRIVALS_OFFSET, 4 * (FIRST_MARK + super::MAX_WORKERS as u32));
