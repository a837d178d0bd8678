//! Where FIFOs lie. [`crate::layout`] describes the protocol that runs over them.

use static_assertions::const_assert_eq;

/// Bytes of a header: one cache line, of which [`HEADER_WORDS`] words are used.
pub const HEADER_BYTES: u32 = 64;
/// Four words of signature and length, then two of the sender's premultiplier.
pub const HEADER_WORDS: u32 = 6;
/// Offset in a channel's control block of the count of steps that the mailbox's writer has read.
pub const CREDIT_OFFSET: u32 = 0;
/// Offset of the count of in-place calls that the writer has finished.
pub const DONE_OFFSET: u32 = 8;
/// Offset of the word in which the writer says that it has given up a call in place.
pub const QUIT_OFFSET: u32 = 16;
/// It waits for the reader to stop working in its buffers, and then fills its output with ones.
pub const QUIT_WAITING: u32 = 1;
/// It has ceased to wait. What the reader may have written since, the reader overwrites with ones.
pub const QUIT_LEFT: u32 = 2;
/// Offset of the flag of a dispatch or a combine that has failed, and whose loans no longer hold.
pub const RECALL_OFFSET: u32 = 24;
/// Offset of the writer's offer of registered buffers: four words of signature, four of addresses.
pub const OFFER_OFFSET: u32 = 64;
/// Offset of the first slot's header.
pub const HEADERS_OFFSET: u32 = 128;
/// The number of a FIFO's first step. It is just below the wrap, so that every run crosses it.
pub const FIRST_STEP: u32 = 0xFFFF_FFC0;
/// Set in every flag, so that zeroed memory holds none.
pub const FLAG_BIT: u32 = 0x8000_0000;
/// Line slots are zeroed once in this many steps, which is half the period of a flag.
pub const SCRUB_PERIOD: u32 = 0x4000_0000;

/// A set of FIFOs of one shape, one per channel. Offsets count from the start of a mailbox.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Bank {
    pub control_offset: u32,
    pub lines_offset: u32,
    pub bulk_offset: u32,
    /// Where this bank starts among a link's tracks.
    pub tracks_offset: u32,
    pub channels: u32,
    /// Steps that a FIFO holds: a power of two, at least 2.
    pub slots: u32,
    /// Payload of a line slot, which takes twice as much memory.
    pub line_bytes: u32,
    pub bulk_bytes: u32,
    /// Only the channels below this have bulk slots.
    pub bulk_channels: u32,
    pub reserved: u32,
}

/// A peer, as this rank's executor addresses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Link {
    /// The mailbox that the peer writes.
    pub inbox: u64,
    /// The mailbox that this rank writes.
    pub outbox: u64,
    /// Private zeroed memory: an outgoing and an incoming [`Track`] for each FIFO.
    pub tracks: u64,
    pub rank: u32,
    /// The chunk that belongs to the peer, in steps that have one for each port.
    pub chunk: u32,
}

/// A collective's [`Track::position`] is its step, plus this for each repeat done.
pub const POSITION_REPEAT: u32 = 8;
/// Set in the position of a CPU's job that runs its steps in its partners' buffers.
/// cbindgen:ignore
pub const POSITION_VISITING: u32 = 0x4000_0000;
/// The CPU's job has made its offer and waits for the peers'.
/// cbindgen:ignore
pub const POSITION_OFFERED: u32 = 0xFFFF_FFFD;
/// It has done its part in place and waits until the peers have.
/// cbindgen:ignore
pub const POSITION_LEAVING: u32 = 0xFFFF_FFFE;
pub const POSITION_DONE: u32 = 0xFFFF_FFFF;

/// How far one end of a FIFO has come. Executors advance it, so a replayed graph stays in step.
///
/// A rank has no FIFO to itself. The outgoing tracks of its own link count collectives in
/// `calls`, and those done in place in `steps`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(16))]
pub struct Track {
    /// Steps done since [`FIRST_STEP`].
    pub steps: u32,
    pub calls: u32,
    /// The step or transfer at which a job that was set aside goes on.
    pub position: u32,
    /// How many of its tiles that job has finished.
    pub round: u32,
}

const_assert_eq!(size_of::<Bank>(), 40);
const_assert_eq!(size_of::<Link>(), 32);
const_assert_eq!(size_of::<Track>(), 16);
