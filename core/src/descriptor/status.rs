//! The host memory through which executors and the watchdog talk. [`crate::status`] reads it.

use super::MAX_WORKERS;

/// Collectives that the journal remembers.
pub const JOURNAL_ENTRIES: usize = 1024;

/// A [`Report`] of a worker that has waited for a while.
pub const REPORT_WAITING: u32 = 1;
/// A [`Report`] of a header from another call.
pub const REPORT_MISMATCH: u32 = 2;
/// Set with either when the call reads from that peer, rather than waiting for room.
pub const REPORT_READING: u32 = 4;

/// What one worker is stuck on.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Report {
    /// Zero, or the peer's rank above 32 `REPORT_` bits. Stored last, after a release.
    pub state: u64,
    /// The words of this rank's signature.
    pub ours: [u64; 4],
    /// The words of the peer's signature, after a mismatch. In a wait, the first keeps changing.
    pub theirs: [u64; 4],
    /// Differs from one wait to the next.
    pub stamp: u64,
}

/// Starts zeroed.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    /// Set by the host to end every wait.
    pub abort: u64,
    /// Set by an executor whose call failed.
    pub faulted: u64,
    /// Set before that by a dispatch or a combine that cannot go on: an id that is out of range,
    /// below its token in 16 bits, below the number of experts.
    pub bad_id: u64,
    /// Likewise: the first token of a cell, below one more than a rank with other rows for it.
    pub other_rows: u64,
    pub reserved: [u64; 4],
    /// The flagged signature of collective `n`, written as it starts, at `n % JOURNAL_ENTRIES`.
    pub journal: [[u64; 4]; JOURNAL_ENTRIES],
    pub reports: [Report; MAX_WORKERS],
}
