//! Maps the buffers that other processes register, so that registering need not be collective.
//!
//! Unmapping GPU memory waits for the whole GPU, so this thread never does. A retired mapping stays
//! until the program frees or closes, and serves again if its allocation comes back before then.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Weak},
};

use super::Registry;
use crate::{
    Device, Result,
    bootstrap::{
        Control, Mesh,
        wire::{Reader, Writer, malformed},
    },
    gpu::Memory,
    link::shared::Ticket,
    log,
};

const TAG: u32 = u32::from_le_bytes(*b"regi");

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

    fn read(mut reader: Reader<'_>) -> Result<Self> {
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

/// Sends [`Message::Unmapped`] when it is dropped.
struct Receipt {
    registry: Weak<Registry>,
    peer: usize,
    id: u64,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(registry) = self.registry.upgrade() {
            Message::Unmapped { id: self.id }.send(&registry.control, self.peer);
        }
    }
}

/// Whole GPU allocations, by peer and number.
#[derive(Default)]
struct Imports(HashMap<(usize, u64), Weak<Memory>>);

impl Imports {
    fn open(
        &mut self,
        device: &Device,
        allocation: Option<u64>,
        ticket: &Ticket,
        range: Range<usize>,
        receipt: Receipt,
    ) -> Result<(Arc<Memory>, u64)> {
        self.0.retain(|_, memory| memory.strong_count() > 0);
        let key = allocation.map(|allocation| (receipt.peer, allocation));
        let known = key.and_then(|key| self.0.get(&key)?.upgrade());
        if let Some(memory) = known.filter(|memory| range.end <= memory.bytes()) {
            let address = memory.address() + range.start as u64;
            return Ok((memory, address));
        }
        let (memory, address) = ticket.open(device, range, false)?;
        let Some(key) = key else { return Ok((Arc::new(memory), address)) };
        let memory = Arc::new(memory.outlived_by(Arc::new(receipt)));
        self.0.insert(key, Arc::downgrade(&memory));
        device.cache(&memory);
        Ok((memory, address))
    }
}

pub(super) fn start(mesh: &Mesh, device: &Device, registry: Weak<Registry>) -> Result<()> {
    let (device, mut imports, mut in_use) = (device.clone(), Imports::default(), HashMap::new());
    mesh.serve(TAG, move |control, peer, bytes| match Message::read(Reader(&bytes)) {
        Ok(Message::Map { id, allocation, ticket, range }) => {
            let receipt = Receipt { registry: registry.clone(), peer, id };
            let address = match imports.open(&device, allocation, &ticket, range, receipt) {
                Ok((memory, address)) => {
                    in_use.insert((peer, id), memory);
                    address
                }
                Err(why) => {
                    log::info!("cannot map a buffer that {} registered: {why}", control.name(peer));
                    0
                }
            };
            Message::Mapped { id, address }.send(control, peer);
        }
        Ok(Message::Mapped { id, address }) => {
            registry.upgrade().inspect(|registry| registry.note_answer(peer, id, address));
        }
        Ok(Message::Retire { id }) => _ = in_use.remove(&(peer, id)),
        Ok(Message::Unmapped { id }) => {
            registry.upgrade().inspect(|registry| registry.note_unmapped(peer, id));
        }
        Err(error) => _ = control.health().fail(error.blaming(peer)),
    })
}
