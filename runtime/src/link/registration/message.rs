//! What the processes of a host tell each other about registered buffers.

use std::ops::Range;

use crate::{
    Result,
    bootstrap::{
        Control,
        wire::{Reader, Writer, malformed},
    },
    link::shared::Ticket,
};

pub(super) const TAG: u32 = u32::from_le_bytes(*b"regi");

pub(super) enum Message {
    Map {
        id: u64,
        /// The number of a GPU allocation.
        allocation: Option<u64>,
        ticket: Ticket,
        range: Range<usize>,
    },
    /// The answer, with 0 if it failed.
    Mapped { id: u64, address: u64 },
    /// No call will offer it again.
    Retire { id: u64 },
    /// The mapping that this request made is gone, or it made none.
    Unmapped { id: u64 },
}

impl Message {
    /// A peer that has gone is noticed by the call that waits for it.
    pub fn send(&self, control: &Control, peer: usize) {
        let mut writer = Writer::default();
        match self {
            Self::Map { id, allocation, ticket, range } => {
                writer.u8(0).u64(*id).u64(allocation.unwrap_or(u64::MAX));
                ticket.write(writer.u64(range.start as u64).u64(range.end as u64));
            }
            Self::Mapped { id, address } => _ = writer.u8(1).u64(*id).u64(*address),
            Self::Retire { id } => _ = writer.u8(2).u64(*id),
            Self::Unmapped { id } => _ = writer.u8(3).u64(*id),
        }
        _ = control.send(peer, TAG, &writer.0);
    }

    pub fn read(mut reader: Reader<'_>) -> Result<Self> {
        Ok(match (reader.u8()?, reader.u64()?) {
            (0, id) => {
                let allocation = Some(reader.u64()?).filter(|&number| number != u64::MAX);
                let range = reader.u64()? as usize..reader.u64()? as usize;
                Self::Map { id, allocation, range, ticket: Ticket::read(&mut reader)? }
            }
            (1, id) => Self::Mapped { id, address: reader.u64()? },
            (2, id) => Self::Retire { id },
            (3, id) => Self::Unmapped { id },
            _ => return Err(malformed()),
        })
    }
}
