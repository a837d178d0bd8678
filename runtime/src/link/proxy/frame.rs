//! What proxies send each other: frames of an 8-byte prefix and a body.

use std::io;

use wccl_core::{descriptor::HEADER_WORDS, layout::MAX_LINE_BYTES};

pub(super) const PREFIX_BYTES: usize = 8;
pub(super) const HEADER_BYTES: usize = HEADER_WORDS as usize * 8;
/// Puts a cache line before a bulk payload. Linux copies a send to the start of a page, and on
/// AMD Zen 3 takes twice as long if that shifts a page-aligned payload by 1 to 31 bytes.
pub(super) const PADDING_BYTES: usize = 64 - 2 * PREFIX_BYTES;
/// Of every frame but a bulk one, whose body never passes through a buffer.
pub(super) const MAX_FRAME_BYTES: usize = PREFIX_BYTES + HEADER_BYTES + MAX_LINE_BYTES as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// The bulk payload of a FIFO's next step.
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
    pub body_bytes: usize,
}

impl Prefix {
    pub fn to_bytes(self) -> [u8; PREFIX_BYTES] {
        (self.kind as u64 | (self.fifo as u64) << 8 | (self.body_bytes as u64) << 32).to_le_bytes()
    }

    pub fn from_bytes(bytes: [u8; PREFIX_BYTES]) -> io::Result<Self> {
        const KINDS: [Kind; 5] =
            [Kind::Bulk, Kind::Step, Kind::Credit, Kind::Goodbye, Kind::Padding];
        let (word, kind) = (u64::from_le_bytes(bytes), usize::from(bytes[0]));
        let (fifo, body_bytes) = ((word as u32 >> 8) as usize, (word >> 32) as usize);
        Ok(Self { kind: *KINDS.get(kind).ok_or_else(malformed)?, fifo, body_bytes })
    }
}

pub(super) fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}
