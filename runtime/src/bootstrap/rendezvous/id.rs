//! The 128 bytes that bring ranks together.

use std::{fmt, time::Duration};

use super::{address::Address, desk::Desk};
use crate::{
    Config, Error, Result,
    bootstrap::{
        net::{Door, Gate, Key, Reach, other_version, random},
        wire::{Reader, VERSION, Writer},
    },
    config::Settings,
};

const MAGIC: &[u8; 4] = b"wcid";
/// How long an id waits for its first rank, at least.
const SHELF_LIFE: Duration = Duration::from_secs(3600);

/// Names one communicator that is yet to be made. One process makes it and hands it to every rank
/// by any means. It holds a secret: whoever has it can join.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct UniqueId([u8; Self::BYTES]);

/// Where an id says to meet.
pub(super) enum Venue {
    Door(Door, Key),
    /// At `NCCL_COMM_ID`, where rank 0 listens.
    Environment,
}

impl UniqueId {
    /// The size of an id, as in NCCL.
    pub const BYTES: usize = 128;

    /// Starts a thread here at which the ranks meet. This process need not be one of them, but must
    /// live until they have joined. An id that no rank uses within an hour expires.
    pub fn new() -> Result<Self> {
        let settings = Settings::resolve(&Config::default())?;
        if let Some(address) = &settings.rendezvous {
            Address::parse(address)
                .map_err(|e| Error::invalid(format_args!("NCCL_COMM_ID: {e}")))?;
            return Ok(Self::encode([0; 16], Door::default()));
        }
        let secret = random()?;
        let gate = Gate::open(Reach::Anywhere, Key::new(&secret), &settings)?;
        let id = Self::encode(secret, gate.door.clone());
        Desk::open(gate, settings.join_timeout().max(SHELF_LIFE))?.detach();
        Ok(id)
    }

    /// The form in which an id travels.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        self.0
    }

    /// Refuses bytes that did not come from [`Self::to_bytes`].
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self> {
        let id = Self(*bytes);
        id.venue().map(|_| id)
    }

    /// Leaves out the slowest addresses if they do not all fit.
    pub(super) fn encode(secret: [u8; 16], mut door: Door) -> Self {
        loop {
            let mut writer = Writer::default();
            door.write(writer.raw(MAGIC).u16(VERSION).raw(&secret));
            let mut bytes = [0; Self::BYTES];
            if let Some(start) = bytes.get_mut(..writer.0.len()) {
                start.copy_from_slice(&writer.0);
                return Self(bytes);
            }
            door.addresses.pop();
        }
    }

    pub(super) fn venue(&self) -> Result<Venue> {
        let foreign =
            || Error::invalid("id is not a unique id made by wccl: copy all of its 128 bytes");
        let mut reader = Reader(self.0.strip_prefix(MAGIC).ok_or_else(foreign)?);
        match reader.u16()? {
            VERSION => {}
            version => return Err(other_version("the unique id", version)),
        }
        let key = Key::new(reader.raw(16)?);
        match Door::read(&mut reader).map_err(|_| foreign())? {
            door if door == Door::default() => Ok(Venue::Environment),
            door if door.port == 0 => Err(foreign()),
            door => Ok(Venue::Door(door, key)),
        }
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UniqueId").finish_non_exhaustive()
    }
}
