//! The 128 bytes that bring ranks together.

use std::{fmt, time::Duration};

use super::{address::Address, claim::Stamp, lobby};
use crate::{
    Config, Error, Result,
    bootstrap::{
        net::{Door, Key, Reach, network_id, other_version, random, to_offer},
        peer::this_process,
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
    Environment(Stamp),
}

impl UniqueId {
    /// The size of an id, as in NCCL.
    pub const BYTES: usize = 128;

    /// The ranks will meet at a thread of this process, which serves all of its ids. It need not be
    /// one of them, but must live until they have joined. An id that no rank uses within an hour
    /// expires.
    pub fn new() -> Result<Self> {
        let settings = Settings::resolve(&Config::default())?;
        let mut secret = random()?;
        let Some(address) = &settings.rendezvous else {
            let addresses = to_offer(&settings)?;
            let door = lobby::expect(
                Key::new(&secret),
                settings.join_timeout().max(SHELF_LIFE),
                &settings,
            )?;
            return Ok(Self::encode(secret, Door { addresses, ..door }));
        };
        let address = Address::parse(address)
            .map_err(|e| Error::invalid(format_args!("NCCL_COMM_ID: {e}")))?;
        let addresses = match address.reach() {
            Reach::Loopback => Vec::new(),
            Reach::Anywhere => to_offer(&settings)?,
        };
        secret[..8].copy_from_slice(&this_process()?.to_le_bytes());
        Ok(Self::encode(secret, Door { network: network_id()?, addresses, ..Door::default() }))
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
        let secret = reader.raw(16)?;
        match Door::read(&mut reader).map_err(|_| foreign())? {
            home if (home.id, home.port) == (0, 0) => {
                let mut reader = Reader(secret);
                Ok(Venue::Environment(Stamp { maker: reader.u64()?, serial: reader.u64()?, home }))
            }
            door if door.port == 0 => Err(foreign()),
            door => Ok(Venue::Door(door, Key::new(secret))),
        }
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UniqueId").finish_non_exhaustive()
    }
}
