//! The meeting point, where each rank leaves its [`Peer`] record and gets everyone's.
//!
//! A `meeting` is held in the `lobby` of the process that made the unique id, or at rank 0's `desk`
//! for `host:port`. It ends once it has answered, so no rank is special afterwards.

mod address;
mod claim;
mod desk;
mod guest;
mod id;
mod lobby;
mod meeting;
mod own_ids;
mod roll;
mod search;
#[cfg(test)]
mod tests;
mod turn;

use std::time::Duration;

use claim::Claim;
pub(super) use guest::{Joined, check_rank};
pub use id::UniqueId;
pub(super) use search::{by_address, by_id};

use super::{
    MAX_RANKS, Peer,
    wire::{Reader, Writer, malformed},
};
use crate::{Error, Result};

/// What a rank says on arrival, and again if it gives up.
#[derive(Clone, Debug, PartialEq, Eq)]
struct CheckIn {
    rank: usize,
    size: usize,
    /// The rank's time limit, and how much of it is left.
    limit: Duration,
    remaining: Duration,
    peer: Peer,
    claim: Claim,
    /// Why it cannot join, or empty.
    failure: String,
}

impl CheckIn {
    fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.u32(self.size as u32).u32(self.rank as u32);
        writer.u64(self.limit.as_millis() as u64).u64(self.remaining.as_millis() as u64);
        self.peer.write(&mut writer);
        self.claim.write(&mut writer);
        writer.text(&self.failure).finish()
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
            claim: Claim::read(&mut reader)?,
            failure: reader.text()?.to_owned(),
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
    /// Why this meeting is not the rank's.
    Refusal(String),
    /// Why the rank is to come again: the port is serving another group of its job.
    Later(String),
    /// The id was passed around, which its maker cannot otherwise know.
    Passed,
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
            Self::Refusal(why) => _ = writer.u8(4).text(why),
            Self::Later(why) => _ = writer.u8(5).text(why),
            Self::Passed => _ = writer.u8(6),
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
            4 => Ok(Self::Refusal(reader.text()?.to_owned())),
            5 => Ok(Self::Later(reader.text()?.to_owned())),
            6 => Ok(Self::Passed),
            _ => Err(malformed()),
        }
    }
}
