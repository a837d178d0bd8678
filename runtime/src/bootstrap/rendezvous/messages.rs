//! What ranks and the meeting point say to each other.

use std::{net::IpAddr, time::Duration};

use super::Claim;
use crate::{
    Error, Result,
    bootstrap::{
        MAX_RANKS, Peer,
        net::Door,
        wire::{Reader, Writer, malformed},
    },
};

/// What a rank says on arrival, and again after a knock or if it gives up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckIn {
    pub rank: usize,
    pub size: usize,
    /// The rank's time limit, and how much of it is left.
    pub limit: Duration,
    pub remaining: Duration,
    pub peer: Peer,
    pub claim: Claim,
    /// The outcome of its knock.
    pub got_through: Option<bool>,
    /// Why it cannot join, or empty.
    pub failure: String,
}

impl CheckIn {
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.u32(self.size as u32).u32(self.rank as u32);
        writer.u64(self.limit.as_millis() as u64).u64(self.remaining.as_millis() as u64);
        self.peer.write(&mut writer);
        self.claim.write(&mut writer);
        writer.u8(self.got_through.map_or(2, u8::from));
        writer.text(&self.failure).finish()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let size = reader.rank(MAX_RANKS + 1)?;
        Ok(Self {
            size,
            rank: reader.rank(size)?,
            limit: Duration::from_millis(reader.u64()?),
            remaining: Duration::from_millis(reader.u64()?),
            peer: Peer::read(&mut reader)?,
            claim: Claim::read(&mut reader)?,
            got_through: *[Some(false), Some(true), None]
                .get(usize::from(reader.u8()?))
                .ok_or_else(malformed)?,
            failure: reader.text()?.to_owned(),
        })
    }
}

/// What the meeting point says.
#[derive(Debug)]
pub enum Reply {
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
    /// The rank is to try whether this door of the other host is open to it, first at the address
    /// that this host has in the meeting.
    Knock(Door, IpAddr),
    /// One was not, so the two hosts connect at the meeting's port.
    Hatch,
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
            Self::Knock(door, host) => door.write(writer.u8(7).address(*host)),
            Self::Hatch => _ = writer.u8(8),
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
            7 => reader.address().and_then(|host| Ok(Self::Knock(Door::read(&mut reader)?, host))),
            8 => Ok(Self::Hatch),
            _ => Err(malformed()),
        }
    }
}
