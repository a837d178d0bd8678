//! The host's side of a [`Status`].

use core::{
    array,
    mem::offset_of,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use crate::{
    Operation,
    descriptor::{
        JOURNAL_ENTRIES, MAX_WORKERS, REPORT_MISMATCH, REPORT_READING, REPORT_WAITING, Report,
        Status,
    },
    layout::unflagged,
    signature::Signature,
};

/// The size of a [`Status`] in words.
pub const STATUS_WORDS: usize = size_of::<Status>() / 8;

/// A peer that a call cannot get past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub peer: usize,
    /// The call waits for the peer's data, rather than for room to send.
    pub reading: bool,
    /// Only channel 0 takes part in every call, so on others the sequence number may be lower
    /// than the journal's. The lowest worker that reports has the lowest channel.
    pub ours: Signature,
    /// The other call that the peer made. None while it is merely late.
    pub theirs: Option<Signature>,
    /// Tells this wait from an earlier one in the same call.
    pub stamp: u64,
    /// Changes for as long as the executor runs and finds that it must go on waiting.
    pub looks: u64,
}

/// What a dispatch or a combine found wrong in its own buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misrouting {
    BadId {
        token: u32,
        id: i32,
        experts: u32,
    },
    /// What `rank` sends back of the tokens from this one on is not what their ids say.
    OtherRows {
        token: u32,
        rank: u32,
    },
}

/// Reads a [`Status`] while executors write it.
#[derive(Clone, Copy)]
pub struct StatusView<'a>(pub &'a [AtomicU64; STATUS_WORDS]);

impl<'a> StatusView<'a> {
    fn word(self, offset: usize) -> &'a AtomicU64 {
        &self.0[offset / 8]
    }

    fn words(self, offset: usize) -> [u64; 4] {
        array::from_fn(|index| self.word(offset + index * 8).load(Relaxed))
    }

    /// Ends every wait, now and later.
    pub fn abort(self) {
        self.word(offset_of!(Status, abort)).store(1, Release);
    }

    /// Whether a call has failed. After a mismatch, [`Self::obstacles`] says why.
    #[inline]
    pub fn is_faulted(self) -> bool {
        self.word(offset_of!(Status, faulted)).load(Acquire) != 0
    }

    /// Why a call has failed, if no peer is to blame.
    pub fn misrouting(self) -> Option<Misrouting> {
        let halves = |offset| {
            let word = self.word(offset).load(Relaxed);
            (word != 0).then_some((word as u32, (word >> 32) as u32))
        };
        let bad_id = halves(offset_of!(Status, bad_id)).map(|(id, high)| Misrouting::BadId {
            token: high & 0xFFFF,
            id: id as i32,
            experts: high >> 16,
        });
        let other_rows = halves(offset_of!(Status, other_rows));
        bad_id.or(other_rows.map(|(token, rank)| Misrouting::OtherRows { token, rank: rank - 1 }))
    }

    fn journal_entry(self, index: usize) -> Option<Signature> {
        let words = self.words(offset_of!(Status, journal) + index * 32);
        let whole = words.iter().all(|&word| unflagged(words[0] as u32, word).is_some());
        Signature::from_words(words.map(|word| word as u32)).filter(|_| whole)
    }

    /// The collective with this sequence number, if it has started and is not forgotten yet.
    pub fn collective(self, sequence: u32) -> Option<Signature> {
        let entry = self.journal_entry(sequence as usize % JOURNAL_ENTRIES);
        entry.filter(|entry| entry.sequence == sequence)
    }

    /// The collective that started last.
    pub fn last_collective(self) -> Option<Signature> {
        (0..JOURNAL_ENTRIES).filter_map(|index| self.journal_entry(index)).reduce(|last, entry| {
            if entry.sequence.wrapping_sub(last.sequence) as i32 > 0 { entry } else { last }
        })
    }

    /// What each stuck or failed worker reports, by worker.
    pub fn obstacles(self) -> impl Iterator<Item = Obstacle> + 'a {
        (0..MAX_WORKERS).filter_map(move |worker| self.obstacle(worker))
    }

    fn obstacle(self, worker: usize) -> Option<Obstacle> {
        let report = offset_of!(Status, reports) + worker * size_of::<Report>();
        let state = self.word(report).load(Acquire);
        let has = |bit: u32| state as u32 & bit != 0;
        if !has(REPORT_WAITING | REPORT_MISMATCH) {
            return None;
        }
        let signature = |at| Signature::from_words(self.words(report + at).map(|word| word as u32));
        let mut ours = signature(offset_of!(Report, ours))?;
        // Both ends of a transfer sign it as a send.
        if ours.operation == Operation::Send && has(REPORT_READING) {
            ours.operation = Operation::Recv;
        }
        let theirs = signature(offset_of!(Report, theirs)).filter(|_| has(REPORT_MISMATCH));
        let stamp = self.word(report + offset_of!(Report, stamp)).load(Relaxed);
        Some(Obstacle {
            peer: (state >> 32) as usize,
            reading: has(REPORT_READING),
            ours,
            theirs,
            stamp,
            looks: self.word(report + offset_of!(Report, theirs)).load(Relaxed),
        })
    }
}
