//! Maps the buffers that other processes register, so that registering need not be collective.

use std::{collections::HashMap, ops::Range, sync::Weak};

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
        ticket: Ticket,
        range: Range<usize>,
    },
    /// The answer, with 0 if it failed.
    Mapped {
        id: u64,
        address: u64,
    },
    Unmap {
        id: u64,
    },
}

impl Message {
    /// A peer that has gone is noticed by the call that waits for it.
    pub fn send(&self, control: &Control, peer: usize) {
        let mut writer = Writer::default();
        match self {
            Self::Map { id, ticket, range } => {
                ticket.write(writer.u8(0).u64(*id).u64(range.start as u64).u64(range.end as u64));
            }
            Self::Mapped { id, address } => _ = writer.u8(1).u64(*id).u64(*address),
            Self::Unmap { id } => _ = writer.u8(2).u64(*id),
        }
        _ = control.send(peer, TAG, &writer.0);
    }

    fn read(mut reader: Reader<'_>) -> Result<Self> {
        Ok(match (reader.u8()?, reader.u64()?) {
            (0, id) => {
                let range = reader.u64()? as usize..reader.u64()? as usize;
                Self::Map { id, range, ticket: Ticket::read(&mut reader)? }
            }
            (1, id) => Self::Mapped { id, address: reader.u64()? },
            (2, id) => Self::Unmap { id },
            _ => return Err(malformed()),
        })
    }
}

pub(super) fn start(mesh: &Mesh, device: &Device, registry: Weak<Registry>) -> Result<()> {
    let (device, mut mapped) = (device.clone(), HashMap::new());
    mesh.serve(TAG, move |control, peer, bytes| match Message::read(Reader(&bytes)) {
        Ok(Message::Map { id, ticket, range }) => {
            let address = match ticket.open(&device, range, false) {
                Ok((memory, address)) => {
                    mapped.insert((peer, id), memory);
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
            if let Some(registry) = registry.upgrade() {
                registry.note_answer(peer, id, address);
            }
        }
        Ok(Message::Unmap { id }) => {
            mapped.remove(&(peer, id)).into_iter().for_each(Memory::release_soon);
        }
        Err(error) => _ = control.health().fail(error.blaming(peer)),
    })
}
