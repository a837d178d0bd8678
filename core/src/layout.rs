//! The FIFO protocol.
//!
//! A *mailbox* is one direction of one pair of ranks. It starts zeroed and has one writer. It holds
//! the banks of FIFOs of a [`Geometry`]. A FIFO's steps are numbered from [`FIRST_STEP`], and each
//! takes the next slot: a header, and a payload of either protocol.
//!
//! - Headers and *lines* are 8-byte words with the step's [`flag`] above 4 bytes of data. They may
//!   land in any order, and need no fence.
//! - A *bulk* payload is plain bytes. Its header is stored after a release.
//! - The reader frees a slot by storing its count of steps read as a *credit*, in the same channel
//!   of the mailbox that goes the other way.
//!
//! So a proxy can mirror a mailbox from its headers and credits alone. Offers and done counts are
//! used only between ranks that map each other's memory. Among CPU ranks that do, a reader may
//! write its answer over a bulk payload: see [`crate::descriptor::StepFlags::ANSWER`].

use crate::descriptor::{
    Bank, CREDIT_OFFSET, DONE_OFFSET, FIRST_STEP, FLAG_BIT, HEADER_BYTES, HEADER_WORDS,
    HEADERS_OFFSET, KIND_LINES, OFFER_OFFSET, SCRUB_PERIOD, Track,
};

/// The most memory that one rank's mailboxes take together.
pub const ARENA_BYTES: usize = 64 << 20;
/// A header counts the payload in 16 bits, in units of 8 bytes.
pub const MAX_BULK_BYTES: u32 = 256 << 10;
pub const MAX_LINE_BYTES: u32 = 8 << 10;

pub(crate) const PAGE: u32 = 4096;

/// The flag of this step.
#[inline]
pub const fn flag(step: u32) -> u32 {
    step | FLAG_BIT
}

/// The word that carries `value` in this step.
#[inline]
pub const fn flagged(step: u32, value: u32) -> u64 {
    (flag(step) as u64) << 32 | value as u64
}

/// The value in `word`, if it was written in this step.
#[inline]
pub const fn unflagged(step: u32, word: u64) -> Option<u32> {
    if (word >> 32) as u32 == flag(step) { Some(word as u32) } else { None }
}

/// The number of the step that follows `done` earlier ones.
#[inline]
pub const fn step_after(done: u32) -> u32 {
    FIRST_STEP.wrapping_add(done)
}

/// What follows a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Payload {
    pub lines: bool,
    /// Of data, rounded up to 8. Lines take twice as much memory.
    pub bytes: u32,
}

impl Payload {
    /// Reads a header, once all of it was written in this step.
    pub fn announced(header: &[u64; HEADER_WORDS as usize], step: u32) -> Option<Self> {
        header.iter().all(|&word| unflagged(step, word).is_some()).then(|| Self {
            lines: header[1] as u32 & KIND_LINES != 0,
            bytes: (header[3] as u32 >> 16) * 8,
        })
    }
}

impl Bank {
    #[inline]
    fn control(&self, channel: u32) -> u64 {
        (self.control_offset + channel * (HEADERS_OFFSET + self.slots * HEADER_BYTES)).into()
    }

    /// Slot-major, so that the channels of one call use adjacent memory.
    #[inline]
    fn slot(&self, channels: u32, channel: u32, step: u32) -> u32 {
        (step & (self.slots - 1)) * channels + channel
    }

    /// The offset of the credit word.
    #[inline]
    pub fn credit(&self, channel: u32) -> u64 {
        self.control(channel) + u64::from(CREDIT_OFFSET)
    }

    pub fn done(&self, channel: u32) -> u64 {
        self.control(channel) + u64::from(DONE_OFFSET)
    }

    pub fn offer(&self, channel: u32) -> u64 {
        self.control(channel) + u64::from(OFFER_OFFSET)
    }

    #[inline]
    pub fn header(&self, channel: u32, step: u32) -> u64 {
        self.control(channel) + u64::from(HEADERS_OFFSET + (step & (self.slots - 1)) * HEADER_BYTES)
    }

    #[inline]
    pub fn lines(&self, channel: u32, step: u32) -> u64 {
        (self.lines_offset + self.slot(self.channels, channel, step) * 2 * self.line_bytes).into()
    }

    #[inline]
    pub fn bulk(&self, channel: u32, step: u32) -> u64 {
        (self.bulk_offset + self.slot(self.bulk_channels, channel, step) * self.bulk_bytes).into()
    }

    /// The offset among a link's tracks of the outgoing one. The incoming one follows it.
    #[inline]
    pub fn track(&self, channel: u32) -> u64 {
        u64::from(self.tracks_offset) + u64::from(channel) * 2 * size_of::<Track>() as u64
    }

    /// Whether this step's writer first zeroes its line slot, whatever the step's protocol, so
    /// that no word outlives the period of the flags.
    #[inline]
    pub fn scrubs(&self, step: u32) -> bool {
        step % SCRUB_PERIOD >= SCRUB_PERIOD - self.slots
    }

    /// Fills in the offsets, from the end of the bank before.
    fn after(self, earlier: &Self) -> Self {
        let slots = self.channels * self.slots;
        let control_offset = earlier.end();
        let control_bytes = self.channels * HEADERS_OFFSET + slots * HEADER_BYTES;
        let lines_offset = (control_offset + control_bytes).next_multiple_of(PAGE);
        let bulk_offset = lines_offset + slots * 2 * self.line_bytes;
        let tracks_offset = earlier.track(earlier.channels) as u32;
        let bulk_channels = self.channels;
        Self { control_offset, lines_offset, bulk_offset, tracks_offset, bulk_channels, ..self }
    }

    fn end(&self) -> u32 {
        (self.bulk_offset + self.bulk_channels * self.slots * self.bulk_bytes)
            .next_multiple_of(PAGE)
    }
}

/// The shape of every mailbox of a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// For sends and receives alone, since one may be taken before or after any collective.
    pub transfers: Bank,
    /// For collectives that are made of transfers. It is `collectives`, if every pair has that.
    pub exchanges: Bank,
    pub collectives: Bank,
    /// For sends within a node, in place of `transfers`, if other links cross a network.
    pub near: Option<Bank>,
}

impl Geometry {
    /// Lays out the banks, whose offsets are ignored.
    pub fn new(transfers: Bank, exchanges: Option<Bank>, collectives: Bank) -> Self {
        for bank in [transfers, collectives].into_iter().chain(exchanges) {
            assert!(bank.slots >= 2 && bank.slots.is_power_of_two());
            assert!(bank.line_bytes <= MAX_LINE_BYTES && bank.line_bytes.is_multiple_of(16));
            assert!(bank.bulk_bytes <= MAX_BULK_BYTES && bank.bulk_bytes.is_multiple_of(16));
        }
        let transfers = transfers.after(&Bank::default());
        let exchanges = exchanges.map(|bank| bank.after(&transfers));
        let collectives = collectives.after(&exchanges.unwrap_or(transfers));
        Self { transfers, exchanges: exchanges.unwrap_or(collectives), collectives, near: None }
    }

    #[must_use]
    pub fn with_near(self, bank: Bank) -> Self {
        Self { near: Some(bank.after(&self.collectives)), ..self }
    }

    /// Each bank once. A mailbox that is not `whole` lacks the last.
    pub fn banks(&self, whole: bool) -> impl Iterator<Item = Bank> + use<> {
        let exchanges = Some(self.exchanges).filter(|bank| *bank != self.collectives);
        [Some(self.transfers), exchanges, whole.then_some(self.collectives)].into_iter().flatten()
    }

    /// The size of a mailbox, in whole pages.
    pub fn bytes(&self) -> usize {
        self.collectives.end() as usize
    }

    /// The same within a node.
    pub fn near_bytes(&self) -> usize {
        self.near.unwrap_or(self.collectives).end() as usize
    }

    /// The size of a mailbox that is not whole.
    pub fn transfer_bytes(&self) -> usize {
        self.collectives.control_offset as usize
    }

    /// The size of one link's tracks.
    pub fn track_bytes(&self) -> usize {
        let last = self.near.unwrap_or(self.collectives);
        last.track(last.channels) as usize
    }
}
