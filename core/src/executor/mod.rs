//! The CPU executor: a resumable state machine that runs the same descriptors as the kernels.
//!
//! Nothing here blocks. A caller starts every job, then advances them in any order until all are
//! done, so one thread can drive many channels and many ranks.

mod collective;
mod epilogue;
mod in_place;
mod quitting;
mod routing;
mod step;
mod tile;
mod transfers;
mod transform;
mod visit;

use core::{
    mem::offset_of,
    sync::atomic::{self, Ordering},
};

pub use transfers::Transfers;

use crate::{
    descriptor::{
        Bank, JOURNAL_ENTRIES, Link, MAX_PORTS, REPORT_MISMATCH, REPORT_READING, REPORT_WAITING,
        Report, Status, Task, Track,
    },
    fold::Fold,
    layout::{MAX_LINE_BYTES, flagged},
    signature,
};

/// Results wait for the epilogue in this much scratch memory, which stays in the nearest cache.
const RUN_BYTES: usize = 8 << 10;

/// The size of [`Machine::scratch`]: each port's premultiplier, each port's lines, lines for all,
/// and results that wait for the epilogue.
pub const SCRATCH_BYTES: usize =
    8 * MAX_PORTS + (MAX_PORTS + 1) * MAX_LINE_BYTES as usize + RUN_BYTES;

/// The memory that an executor runs on: the real one, or a simulator's.
pub trait Machine {
    /// Reads an aligned word untorn, in no particular order.
    fn load(&mut self, address: u64) -> u64;
    /// Writes an aligned word untorn, in no particular order.
    fn store(&mut self, address: u64, word: u64);
    /// Orders every earlier access before later stores.
    fn release(&mut self);
    /// Orders earlier loads before every later access.
    fn acquire(&mut self);
    /// Orders every earlier access before every later one.
    fn fence(&mut self) {
        atomic::fence(Ordering::SeqCst);
    }
    fn fold(&mut self, fold: &Fold);
    /// The two ranges do not overlap.
    fn copy(&mut self, from: u64, to: u64, bytes: usize);
    /// A copy from the rank's input towards a peer. Before its next fold or copy, a machine may
    /// take the bytes to the peer some other way.
    fn send(&mut self, from: u64, to: u64, bytes: usize) {
        self.copy(from, to, bytes);
    }
    /// A hint that this cache line is soon to be read or, if `writing`, written.
    fn prefetch(&mut self, _address: u64, _writing: bool) {}
    /// Private memory, aligned to 8.
    fn scratch(&self) -> u64;
}

/// A launch, as jobs that do not depend on each other.
pub trait Jobs {
    fn count(&self) -> u32;
    fn start(&self, machine: &mut impl Machine, job: u32);
    /// Runs at most one step.
    fn advance(&self, machine: &mut impl Machine, job: u32) -> Result<Progress, Stall>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Moved,
    /// The job has just ended.
    Finished,
    /// It had ended before.
    Idle,
}

/// Why a job cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stall {
    pub peer: u32,
    pub reading: bool,
    pub ours: [u32; 4],
    /// Set if the peer made another call, so that waiting will not help.
    pub theirs: Option<[u32; 4]>,
}

/// One channel of one call.
struct Channel<'a> {
    bank: &'a Bank,
    index: u32,
    links: &'a [Link],
    own: usize,
    task: &'a Task,
    sequence: u32,
    /// If the call has laps, how far this one has moved the chunks, and the one that is kept.
    lap: Option<[u32; 2]>,
}

impl Stall {
    /// Tells the watchdog, as this worker.
    pub fn report(&self, machine: &mut impl Machine, status: u64, worker: u32) {
        let report = report_address(status, worker);
        let words = self.ours.into_iter().chain(self.theirs.unwrap_or_default());
        for (address, word) in (report + offset_of!(Report, ours) as u64..).step_by(8).zip(words) {
            machine.store(address, word.into());
        }
        let stamp = machine.load(report + offset_of!(Report, stamp) as u64);
        machine.store(report + offset_of!(Report, stamp) as u64, stamp + 1);
        let kind = if self.theirs.is_some() { REPORT_MISMATCH } else { REPORT_WAITING };
        let state = kind | if self.reading { REPORT_READING } else { 0 };
        machine.release();
        machine.store(report, u64::from(self.peer) << 32 | u64::from(state));
    }

    /// Takes back a worker's report.
    pub fn withdraw(machine: &mut impl Machine, status: u64, worker: u32) {
        machine.store(report_address(status, worker), 0);
    }
}

fn report_address(status: u64, worker: u32) -> u64 {
    status + (offset_of!(Status, reports) + worker as usize * size_of::<Report>()) as u64
}

#[inline]
fn journal(machine: &mut impl Machine, status: u64, sequence: u32, kind: u32, count: u64) {
    let entry = offset_of!(Status, journal) + sequence as usize % JOURNAL_ENTRIES * 32;
    store_flagged(
        machine,
        status + entry as u64,
        sequence,
        signature::words(sequence, kind, count),
    );
}

/// Numbers and journals a collective that is carried out by transfers.
pub fn announce(machine: &mut impl Machine, status: u64, collectives: u64, kind: u32, count: u64) {
    let track = Track::load(machine, collectives);
    journal(machine, status, track.calls, kind, count);
    Track { calls: track.calls.wrapping_add(1), ..track }.store(machine, collectives);
}

#[inline]
fn scalar_at(machine: &impl Machine, port: usize) -> u64 {
    machine.scratch() + 8 * port as u64
}

#[inline]
fn staging(machine: &impl Machine, index: usize) -> u64 {
    scalar_at(machine, MAX_PORTS) + index as u64 * u64::from(MAX_LINE_BYTES)
}

#[inline]
fn spare(machine: &impl Machine) -> u64 {
    staging(machine, MAX_PORTS + 1)
}

#[inline]
fn store_flagged<const N: usize>(machine: &mut impl Machine, at: u64, step: u32, values: [u32; N]) {
    for (index, value) in values.into_iter().enumerate() {
        machine.store(at + 8 * index as u64, flagged(step, value));
    }
}

/// The values at `at`, once all of them carry this step's flag.
#[inline]
fn load_flagged<const N: usize>(
    machine: &mut impl Machine,
    at: u64,
    step: u32,
) -> Option<[u32; N]> {
    let mut values = [0; N];
    for (index, value) in values.iter_mut().enumerate() {
        *value = crate::layout::unflagged(step, machine.load(at + 8 * index as u64))?;
    }
    Some(values)
}

#[inline]
fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
fn split(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

/// The members of a set of ports, in order.
#[inline]
fn ports(mut set: u16) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let port = set.trailing_zeros() as usize;
        set &= set.checked_sub(1)?;
        Some(port)
    })
}

impl Track {
    #[inline]
    fn load(machine: &mut impl Machine, address: u64) -> Self {
        let [steps, calls] = split(machine.load(address));
        let [position, round] = split(machine.load(address + 8));
        Self { steps, calls, position, round }
    }

    #[inline]
    fn store(self, machine: &mut impl Machine, address: u64) {
        machine.store(address, join(self.steps, self.calls));
        machine.store(address + 8, join(self.position, self.round));
    }
}
