//! The meeting point, where each rank leaves its [`Peer`] record and gets everyone's.
//!
//! It is a thread in the process that made the unique id, or in rank 0 for `host:port`. It ends
//! once it has answered, so no rank is special afterwards.

mod address;
mod desk;
mod guest;
mod id;
mod roll;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(super) use guest::{Joined, by_address, by_id, check_rank};
pub use id::UniqueId;

use super::{
    MAX_RANKS, Peer,
    wire::{Reader, Writer, malformed},
};
use crate::{Error, Result};

/// What a rank says on arrival.
#[derive(Clone, Debug, PartialEq, Eq)]
struct CheckIn {
    rank: usize,
    size: usize,
    /// The rank's time limit, and how much of it is left.
    limit: Duration,
    remaining: Duration,
    peer: Peer,
}

impl CheckIn {
    fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.u32(self.size as u32).u32(self.rank as u32);
        writer.u64(self.limit.as_millis() as u64).u64(self.remaining.as_millis() as u64);
        self.peer.write(&mut writer);
        writer.finish()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let size = reader.rank(MAX_RANKS + 1)?;
        Ok(Self {
            size,
            rank: reader.rank(size)?,
            limit: Duration::from_millis(reader.u64()?),
            remaining: Duration::from_millis(reader.u64()?),
            peer: Peer::read(&mut reader)?,
        })
    }
}

/// What the meeting point says.
#[derive(Debug)]
pub(super) enum Reply {
    Everyone(Vec<Peer>),
    Failure(Error),
    Warning(String),
    /// The rank whose process this is, and its name, in case it dies.
    Host(usize, String),
}

impl Reply {
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        match self {
            Self::Everyone(peers) => {
                writer.u8(0).u32(peers.len() as u32);
                peers.iter().for_each(|peer| peer.write(&mut writer));
            }
            Self::Failure(error) => _ = writer.u8(1).error(error),
            Self::Warning(text) => _ = writer.u8(2).text(text),
            Self::Host(rank, name) => _ = writer.u8(3).u32(*rank as u32).text(name),
        }
        writer.finish()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        match reader.u8()? {
            0 => {
                let peers = (0..reader.u32()?).map(|_| Peer::read(&mut reader));
                peers.collect::<Result<_>>().map(Self::Everyone)
            }
            1 => reader.error().map(Self::Failure),
            2 => Ok(Self::Warning(reader.text()?.to_owned())),
            3 => Ok(Self::Host(reader.rank(MAX_RANKS)?, reader.text()?.to_owned())),
            _ => Err(malformed()),
        }
    }
}
