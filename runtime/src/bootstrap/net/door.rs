//! Where a listener can be found.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::MetadataExt,
};

use rustix::io::Errno;

use super::{
    digest,
    interfaces::{self, Offer},
    is_shortage,
};
use crate::{
    Result,
    bootstrap::wire::{Reader, Writer},
    error::system_error,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Door {
    /// Random, so that whatever else answers at one of the addresses is told apart.
    pub id: u64,
    /// See [`network_id`].
    pub network: u64,
    pub port: u16,
    /// A port whose connections keep to the interfaces that `NCCL_SOCKET_IFNAME` allows, or zero.
    pub bound_port: u16,
    /// The fastest first. Loopback goes without saying.
    pub addresses: Vec<Offer>,
}

/// Set in the id of a rank's own door, and clear in that of a meeting's.
pub(super) const OF_A_RANK: u64 = 1;

/// Equal for threads that reach each other over loopback.
pub fn network_id() -> Result<u64> {
    let boot = match fs::read("/proc/sys/kernel/random/boot_id") {
        Err(error) if Errno::from_io_error(&error).is_some_and(is_shortage) => {
            return Err(system_error("cannot identify this host", error));
        }
        outcome => outcome.unwrap_or_default(),
    };
    let namespace = fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
    Ok(digest(&[&boot, &namespace.to_le_bytes()]))
}

impl Door {
    /// The addresses to try from here, the most promising first.
    pub fn candidates(&self) -> Result<Vec<SocketAddr>> {
        let mut candidates = Vec::new();
        if self.network == network_id()? {
            let loopback: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
            candidates.extend(loopback.map(|host| SocketAddr::new(host, self.port)));
        }
        if !self.addresses.is_empty() {
            candidates.extend(interfaces::routes(&interfaces::list()?, &self.addresses, self.port));
        }
        Ok(candidates)
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.u64(self.id).u64(self.network).u16(self.port).u16(self.bound_port);
        writer.u8(self.addresses.len() as u8);
        self.addresses.iter().for_each(|offer| offer.write(writer));
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (id, network) = (reader.u64()?, reader.u64()?);
        let (port, bound_port) = (reader.u16()?, reader.u16()?);
        let addresses = (0..reader.u8()?).map(|_| Offer::read(reader)).collect::<Result<_>>()?;
        Ok(Self { id, network, port, bound_port, addresses })
    }
}
