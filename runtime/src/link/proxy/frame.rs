//! What proxies send each other: frames of a prefix and a body.
//!
//! A frame names its step, so the steps of one FIFO may come by different sockets, in any order.

use std::io;

use wccl_core::{descriptor::HEADER_WORDS, layout::MAX_LINE_BYTES};

pub(super) const PREFIX_BYTES: usize = 12;
pub(super) const HEADER_BYTES: usize = HEADER_WORDS as usize * 8;
/// Puts a cache line before a bulk payload. Linux copies a send to the start of a page, and on
/// AMD Zen 3 takes twice as long if that shifts a page-aligned payload by 1 to 31 bytes.
pub(super) const PADDING_BYTES: usize = 64 - 2 * PREFIX_BYTES;
/// Of every frame but a bulk one, whose body never passes through a buffer.
pub(super) const MAX_FRAME_BYTES: usize = PREFIX_BYTES + HEADER_BYTES + MAX_LINE_BYTES as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The bulk payload of a step.
    Bulk,
    /// That step's header, then its lines without their flags.
    Step,
    /// A credit word.
    Credit,
    /// The sender has closed, and nothing follows.
    Goodbye,
    /// Means nothing.
    Padding,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Prefix {
    pub kind: Kind,
    pub fifo: usize,
    pub step: u32,
    pub body_bytes: usize,
}

impl Prefix {
    pub fn to_bytes(self) -> [u8; PREFIX_BYTES] {
        let words = [self.kind as u32 | (self.fifo as u32) << 8, self.step, self.body_bytes as u32];
        std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
    }

    pub fn from_bytes(bytes: [u8; PREFIX_BYTES]) -> io::Result<Self> {
        const KINDS: [Kind; 5] =
            [Kind::Bulk, Kind::Step, Kind::Credit, Kind::Goodbye, Kind::Padding];
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
        let kind = *KINDS.get(usize::from(bytes[0])).ok_or_else(malformed)?;
        Ok(Self { kind, fifo: word(0) as usize >> 8, step: word(1), body_bytes: word(2) as usize })
    }
}

pub(super) fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}
