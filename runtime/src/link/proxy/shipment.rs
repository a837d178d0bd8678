//! What a wire is to send next.
//!
//! Bulk payloads are sent from where they lie: the executor reuses a slot only after the peer's
//! credit for it, and by then the bytes have left. A CPU rank need not even fill the slot. It can
//! *lend* its input, and copy only what the socket has not taken when it wants that back.
//! Splicing it into the socket would make each call wait until the peer had read it.

use std::{collections::VecDeque, ops::Range, slice};

use super::{
    frame::{Kind, MAX_FRAME_BYTES, Prefix},
    mailbox::Mailbox,
};

pub(super) const MAX_PARTS: usize = 35;
const MAX_LOANS: usize = 16;
const FRAMES_BYTES: usize = 32 << 10;

/// A run of bytes to send.
#[derive(Clone, Debug)]
pub(in crate::link) enum Part {
    /// Within [`Shipment::frames`].
    Frames(Range<usize>),
    /// Within the outbox.
    Bulk(Range<usize>),
}

/// The payload of `slot` lies at `source`.
struct Loan {
    slot: Range<usize>,
    source: u64,
}

/// Its parts, in order. It never grows past its first capacity.
pub(in crate::link) struct Shipment {
    pub outbox: Mailbox,
    pub frames: Vec<u8>,
    pub parts: VecDeque<Part>,
    /// Where the frames that are in no part yet begin.
    sealed: usize,
    loans: Vec<Loan>,
}

impl Shipment {
    /// With room for `spare` bytes of frames once it is full.
    pub(super) fn new(outbox: Mailbox, spare: usize) -> Self {
        Self {
            outbox,
            frames: Vec::with_capacity(FRAMES_BYTES + MAX_FRAME_BYTES + spare),
            parts: VecDeque::with_capacity(MAX_PARTS),
            sealed: 0,
            loans: Vec::with_capacity(MAX_LOANS),
        }
    }

    pub(super) fn bytes(&self, part: &Part) -> &[u8] {
        let range = match part {
            Part::Frames(range) => return &self.frames[range.clone()],
            Part::Bulk(range) => range,
        };
        let start = match self.loans.iter().find(|loan| loan.slot.end == range.end) {
            Some(loan) => (loan.source as usize + range.start - loan.slot.start) as *const u8,
            None => self.outbox.at(range.start as u64, range.len()),
        };
        // SAFETY: the executor leaves a slot alone until the peer has read it, and a loan until it
        // has reclaimed it.
        unsafe { slice::from_raw_parts(start, range.len()) }
    }

    /// Drops what has been sent.
    pub fn advance(&mut self, mut bytes: usize) {
        while let Some(Part::Frames(range) | Part::Bulk(range)) = self.parts.front_mut() {
            if bytes < range.len() {
                range.start += bytes;
                return;
            }
            bytes -= range.len();
            if let Some(Part::Bulk(sent)) = self.parts.pop_front() {
                self.loans.retain(|loan| loan.slot.end != sent.end);
            }
        }
    }

    /// Takes the whole payload of the step that is about to use `slot` from `source`, if it can.
    ///
    /// # Safety
    /// As many bytes there stay valid and unchanged until [`Self::reclaim`].
    pub(super) unsafe fn lend(&mut self, source: u64, slot: Range<usize>) -> bool {
        // A payload is rounded up to whole words, which only a slot has room for.
        let lends = slot.len().is_multiple_of(8) && self.loans.len() < MAX_LOANS;
        self.loans.extend(lends.then_some(Loan { slot, source }));
        lends
    }

    pub(super) fn has_loans(&self) -> bool {
        !self.loans.is_empty()
    }

    /// Copies the loans that have not left to their slots.
    pub(super) fn reclaim(&mut self) {
        for Loan { slot, source } in self.loans.drain(..) {
            let to = self.outbox.at(slot.start as u64, slot.len());
            // SAFETY: the lender's promise, and the slot is the executor's until it has been sent.
            unsafe { to.copy_from_nonoverlapping(source as *const u8, slot.len()) }
        }
    }

    /// To be called when all parts have left.
    pub(super) fn restart(&mut self) {
        self.frames.clear();
        self.sealed = 0;
    }

    pub(super) fn begin_frame(&mut self, kind: Kind, fifo: usize, step: u32, body_bytes: usize) {
        self.frames.extend(Prefix { kind, fifo, step, body_bytes }.to_bytes());
    }

    /// Makes a part of the frames that are in none yet.
    pub(super) fn seal(&mut self) {
        if self.sealed < self.frames.len() {
            self.parts.push_back(Part::Frames(self.sealed..self.frames.len()));
            self.sealed = self.frames.len();
        }
    }

    /// For one more step.
    pub(super) fn has_room(&self) -> bool {
        self.frames.len() < FRAMES_BYTES && self.parts.len() + 3 <= MAX_PARTS
    }
}
