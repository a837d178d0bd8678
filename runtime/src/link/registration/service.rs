//! Maps the buffers that other processes register, so that registering need not be collective.
//!
//! Unmapping GPU memory waits for the whole GPU, so this thread never does. A retired mapping stays
//! until the program frees or closes, and serves again if its allocation comes back before then.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Weak},
};

use super::{
    Registry,
    message::{Message, TAG},
};
use crate::{
    Device, Result,
    bootstrap::{Mesh, wire::Reader},
    gpu::Memory,
    link::shared::Ticket,
    log,
};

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

impl Registry {
    /// Collective, though each rank deals only with its `circle`: CPUs on one host, or GPUs joined by
    /// `p2p`.
    pub fn start(
        mesh: &Mesh,
        device: &Device,
        circle: Range<usize>,
        token: u64,
        graph_register: Option<bool>,
    ) -> Result<Arc<Self>> {
        let registry = Self::new(mesh, device, circle, token, graph_register)?;
        if registry.other_processes().next().is_some() {
            serve(mesh, device, Arc::downgrade(&registry))?;
        }
        Ok(registry)
    }
}

fn serve(mesh: &Mesh, device: &Device, registry: Weak<Registry>) -> Result<()> {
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
