//! What ranks know about each other.

use std::{process, sync::OnceLock};

use super::{
    net::{Door, digest, random},
    wire::{Reader, Writer},
};
use crate::{Result, config::Settings, log};

/// Differs from that of every other process on any host, a forked child too.
pub(super) fn this_process() -> Result<u64> {
    static FAMILY: OnceLock<[u8; 8]> = OnceLock::new();
    let fresh = random()?;
    Ok(digest(&[FAMILY.get_or_init(|| fresh), &process::id().to_le_bytes()]))
}

/// One rank's process, and where it listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Peer {
    pub host: String,
    pub pid: u32,
    /// Equal for ranks with one kernel, network namespace, host name and `NCCL_HOSTID`.
    pub(super) host_id: u64,
    /// Tells equal process ids in different containers apart.
    pub(super) process_id: u64,
    pub(super) door: Door,
}

impl Peer {
    pub(super) fn here(door: Door, settings: &Settings) -> Result<Self> {
        let host = log::host_name();
        let label = settings.host_id.as_deref().unwrap_or(&host);
        let host_id = digest(&[&door.network.to_le_bytes(), label.as_bytes()]);
        Ok(Self { host, pid: process::id(), host_id, process_id: this_process()?, door })
    }

    pub(super) fn is_this_process(&self) -> bool {
        this_process().is_ok_and(|ours| ours == self.process_id)
    }

    /// How messages refer to this process when it is `rank`.
    pub(super) fn name(&self, rank: usize) -> String {
        format!("rank {rank} (host {}, pid {})", self.host, self.pid)
    }

    pub(super) fn write(&self, writer: &mut Writer) {
        writer.text(&self.host).u32(self.pid).u64(self.host_id).u64(self.process_id);
        self.door.write(writer);
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self {
            host: reader.text()?.to_owned(),
            pid: reader.u32()?,
            host_id: reader.u64()?,
            process_id: reader.u64()?,
            door: Door::read(reader)?,
        })
    }
}
