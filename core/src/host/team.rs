//! How threads find each other, and what each keeps in the memory that it brings.

use core::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use heapless::Vec;
use spin::Once;

use super::{FirstFailure, call::Seat, memory};
use crate::{
    Error,
    descriptor::{Bank, MAX_PORTS, Status, Work},
    executor::SCRATCH_BYTES,
    layout::Geometry,
    placement::{Placement, Reach},
    status::StatusView,
    tuning::{Agreement, Tuning},
};

/// Every part of a rank's memory starts a pair of cache lines.
const ALIGNMENT: usize = 128;
/// A rank's memory holds its status, its scratch, its inboxes and its tracks, in this order.
const SCRATCH: usize = size_of::<Status>().next_multiple_of(ALIGNMENT);
const INBOXES: usize = (SCRATCH + SCRATCH_BYTES).next_multiple_of(ALIGNMENT);
/// A smaller slot would save no page.
const SMALLEST_SLOT: u32 = 512;

/// What a rank's way of waiting is told, each time that the rank cannot go on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// The rank that it waits for.
    pub peer: usize,
    /// How often it has waited since it last got on.
    pub rounds: u64,
}

/// Up to 16 threads that make the same calls, over memory that is lent to it for `'m`.
///
/// Peers write to a rank's memory even after that rank is dropped, so this does not compile:
///
/// ```compile_fail,E0506
/// let mut memory = [0; 1 << 19];
/// let team = wccl_core::host::Team::new(1, memory.len()).unwrap();
/// drop(team.join(0, &mut memory, |_| core::ops::ControlFlow::Break(())));
/// memory[0] = 1;
/// team.abort();
/// ```
pub struct Team<'m> {
    agreed: Agreement,
    members: Vec<Member<'m>, MAX_PORTS>,
    pub(super) failure: FirstFailure<Error>,
}

#[derive(Default)]
struct Member<'m> {
    memory: Once<&'m [AtomicU64]>,
    has_left: AtomicBool,
}

impl<'m> Team<'m> {
    /// For ranks that each bring this much memory. More makes larger slots, and so fewer steps.
    pub fn new(ranks: usize, bytes: usize) -> Result<Self, Error> {
        if !(1..=MAX_PORTS).contains(&ranks) {
            return Err(Error::Size(ranks));
        }
        let mut slot = Tuning::of(Reach::Cpu).bulk_slot;
        while slot > SMALLEST_SLOT && needs(&agree(ranks, slot)) > bytes {
            slot /= 2;
        }
        let members = (0..ranks).map(|_| Member::default()).collect();
        let team = Self { agreed: agree(ranks, slot), members, failure: FirstFailure::default() };
        team.check_memory(bytes).map(|()| team)
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// How much of each rank's memory it uses.
    pub fn bytes(&self) -> usize {
        needs(&self.agreed)
    }

    /// Lays the rank's memory out, and returns once all ranks have.
    pub(super) fn seat(
        &self,
        rank: usize,
        memory: &'m mut [u8],
        wait: &mut impl FnMut(Wait) -> ControlFlow<()>,
    ) -> Result<Seat<'_>, Error> {
        let member = self.members.get(rank);
        let member = member.ok_or(Error::NoSuchRank { rank, ranks: self.size() })?;
        self.check_memory(memory.len())?;
        let skipped = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        let memory = &mut memory[skipped..][..self.bytes() - ALIGNMENT];
        memory.fill(0);
        let memory = memory::share(memory);
        if member.memory.call_once(|| memory).as_ptr() != memory.as_ptr() {
            return Err(Error::Joined(rank));
        }

        let (agreed, start) = (&self.agreed, memory.as_ptr() as u64);
        let inbox = |memory: &[AtomicU64], owner, writer| {
            let part = agreed.inboxes(owner, |_| true).find(|&(peer, _)| peer == writer);
            part.map_or(0, |(_, part)| memory.as_ptr() as u64 + (INBOXES + part.start) as u64)
        };
        let mut links: Vec<_, _> = agreed.links(rank, start + tracks(agreed) as u64).collect();
        for (peer, link) in links.iter_mut().enumerate() {
            let theirs = self.await_memory(rank, peer, wait).map_err(|it| self.fail(it))?;
            (link.inbox, link.outbox) = (inbox(memory, rank, peer), inbox(theirs, peer, rank));
        }
        let (mut work, scratch) = (Work::default(), start + SCRATCH as u64);
        work.executor.status = start;
        Ok(Seat { agreed, rank, links, work, scratch })
    }

    /// Fails every wait and every later call. Any thread may call it.
    pub fn abort(&self) {
        self.fail(Error::Aborted);
    }

    fn check_memory(&self, given: usize) -> Result<(), Error> {
        let needed = self.bytes();
        if given < needed { Err(Error::Memory { given, needed }) } else { Ok(()) }
    }

    fn await_memory(
        &self,
        rank: usize,
        peer: usize,
        wait: &mut impl FnMut(Wait) -> ControlFlow<()>,
    ) -> Result<&'m [AtomicU64], Error> {
        let mut rounds = 0;
        loop {
            if let Some(memory) = self.members[peer].memory.get() {
                return Ok(memory);
            }
            self.failure.check()?;
            wait(Wait { peer, rounds }).continue_value().ok_or(Error::GaveUp { rank, peer })?;
            rounds += 1;
        }
    }

    /// Returns the team's first failure, which may be an earlier one.
    pub(super) fn fail(&self, error: Error) -> Error {
        self.failure.record(error, |_| {})
    }

    /// The journal of a rank that has joined.
    pub(super) fn status(&self, rank: usize) -> Option<StatusView<'m>> {
        self.members[rank].memory.get()?.first_chunk().map(StatusView)
    }

    pub(super) fn leave(&self, rank: usize) {
        self.members[rank].has_left.store(true, Ordering::Release);
    }

    /// If so, all that it has sent can be seen.
    pub(super) fn has_left(&self, rank: usize) -> bool {
        self.members[rank].has_left.load(Ordering::Acquire)
    }
}

/// As the runtime's CPU ranks agree, but with one channel and no FIFOs for sends. No rank offers
/// its buffers, so no other thread touches them.
fn agree(ranks: usize, bulk_slot: u32) -> Agreement {
    let (in_place_bytes, hot_in_place_bytes) = (u64::MAX, u64::MAX);
    let tuning = Tuning { bulk_slot, in_place_bytes, hot_in_place_bytes, ..Tuning::of(Reach::Cpu) };
    let mut agreed =
        Agreement::tuned(Placement::uniform(ranks as u32, Reach::Cpu), 1, None, tuning);
    let bank = agreed.geometry.collectives;
    agreed.geometry = Geometry::new(Bank { channels: 0, ..bank }, None, bank);
    agreed
}

/// The offset of a rank's tracks.
fn tracks(agreed: &Agreement) -> usize {
    INBOXES + agreed.inboxes(0, |_| true).last().map_or(0, |(_, part)| part.end)
}

/// With room to align it.
fn needs(agreed: &Agreement) -> usize {
    tracks(agreed) + agreed.track_bytes(0) + ALIGNMENT
}
