//! Setting up and proving the links that map memory. Whatever fails for a pair, all ranks hear of
//! it and start again with that pair on its next best link.

use wccl_core::{arch::Capabilities, placement::Placement, tuning::Agreement};

use super::{
    arena::{Arena, is_network},
    proof::{PROOF_BYTES, sample},
    routes::Routes,
    shared::Ticket,
};
use crate::{
    Device, Error, ErrorKind, Result, Transport,
    bootstrap::{
        Control,
        wire::{Reader, Writer},
    },
    config::Settings,
    gpu::Interconnect,
    log,
};

pub(super) struct Joining<'a> {
    control: &'a Control,
    device: &'a Device,
    routes: Routes,
    /// The peers that this rank has found it cannot reach, since the last exchange.
    objections: Vec<(usize, Error)>,
}

impl<'a> Joining<'a> {
    pub fn new(control: &'a Control, device: &'a Device, settings: &Settings) -> Result<Self> {
        let routes = Routes::gather(control, device, settings)?;
        Ok(Self { control, device, routes, objections: Vec::new() })
    }

    pub fn finish(mut self, agree: &dyn Fn(Placement) -> Agreement) -> Result<(Routes, Arena)> {
        self.routes.reach()?;
        for (peer, transport) in self.mapped_peers() {
            if transport == Transport::P2p {
                self.note(peer, self.check_peer_access(peer));
            }
        }
        self.exchange_objections()?;
        loop {
            if let Some(arena) = self.attempt(self.routes.suit(agree(self.routes.placement()?)))? {
                return Ok((self.routes, arena));
            }
        }
    }

    fn mapped_peers(&self) -> Vec<(usize, Transport)> {
        let rank = self.control.rank();
        let peers = (0..self.control.size()).filter(|&peer| peer != rank);
        let routes = peers.filter_map(|peer| Some((peer, self.routes.between(rank, peer).ok()?)));
        routes.filter(|&(_, transport)| !is_network(transport)).collect()
    }

    fn note(&mut self, peer: usize, outcome: Result<()>) {
        self.objections.extend(outcome.err().map(|error| (peer, error)));
    }

    /// What can be ruled out about `p2p` without allocating.
    fn check_peer_access(&self, peer: usize) -> Result<()> {
        let (device, rank) = (self.device, self.control.rank());
        let (ours, theirs) = (&self.routes.profiles[rank], &self.routes.profiles[peer]);
        let refuse = |why| Err(Error::new(ErrorKind::Unsupported, format_args!("{device} {why}")));
        if !device.info().is_some_and(|info| info.shareable_memory) {
            return refuse("has no fine-grained memory for peers to write");
        }
        let needs_flush = (&ours.bus_id, ours.uuid) != (&theirs.bus_id, theirs.uuid)
            && device.interconnect(&theirs.bus_id) != Some(Interconnect::Xgmi)
            && device.architecture().is_some_and(|architecture| {
                architecture.capabilities.contains(Capabilities::NEEDS_HDP_FLUSH)
            });
        if needs_flush && !self.routes.is_forced(rank, peer) {
            return refuse("needs an HDP flush after a peer's writes over PCIe");
        }
        match self.control.same_process(peer) {
            true => device.enable_access(&Device::open(theirs.backend, theirs.device_index)?),
            false => Ok(()),
        }
    }

    /// Collective. Returns whether any rank had one.
    fn exchange_objections(&mut self) -> Result<bool> {
        let mut writer = Writer::default();
        for (peer, why) in self.objections.drain(..) {
            let transport = self.routes.between(self.control.rank(), peer)?;
            let name = self.control.name(peer);
            // Without shared memory, ranks on one host are many times slower.
            match transport {
                Transport::Shm => log::warn!("shm does not reach {name}: {why}"),
                _ => log::info!("{transport} does not reach {name}: {why}"),
            }
            writer.u32(peer as u32).error(&why);
        }
        let mut refused = Vec::new();
        for (rank, message) in self.control.all_gather(&writer.0)?.iter().enumerate() {
            let mut reader = Reader(message);
            while !reader.0.is_empty() {
                let peer = reader.rank(self.control.size())?;
                refused.push((rank, peer, self.routes.between(rank, peer)?, reader.error()?));
            }
        }
        let any = !refused.is_empty();
        for (rank, peer, transport, why) in refused {
            self.routes.refuse(rank, peer, transport, why);
        }
        Ok(any)
    }

    /// `None` if some link failed.
    fn attempt(&mut self, agreement: Agreement) -> Result<Option<Arena>> {
        let (rank, peers) = (self.control.rank(), self.mapped_peers());
        let mut arena = Arena::new(rank, &self.routes, agreement, self.device)?;
        let mut writer = Writer::default();
        for transport in [Transport::P2p, Transport::Shm] {
            match arena.add_inboxes(&self.routes, transport, self.device) {
                Ok(None) => {}
                Ok(Some(ticket)) => ticket.write(writer.u8(transport as u8)),
                Err(error) => {
                    let affected = peers.iter().filter(|&&(_, kind)| kind == transport);
                    self.objections.extend(affected.map(|&(peer, _)| (peer, error.clone())));
                }
            }
        }
        let tickets = self.control.all_gather(&writer.0)?;
        for &(peer, transport) in &peers {
            // A peer without a ticket objects by itself.
            if let Some(ticket) = find_ticket(&tickets[peer], transport)? {
                self.note(peer, self.map_and_write(&mut arena, peer, &ticket));
            }
        }
        if self.exchange_objections()? {
            return Ok(None);
        }
        for &(peer, _) in &peers {
            self.note(peer, self.check_arrival(&arena, peer));
        }
        Ok((!self.exchange_objections()?).then_some(arena))
    }

    fn map_and_write(&self, arena: &mut Arena, peer: usize, ticket: &Ticket) -> Result<()> {
        let same_process = self.control.same_process(peer);
        arena.add_outbox(&self.routes, peer, |at| ticket.open(self.device, at, same_process))?;
        let proof = sample(self.control.rank(), peer, PROOF_BYTES);
        let slot = arena.links[peer].outbox + proof_offset(arena);
        // SAFETY: the slot has just been mapped, and no call uses it yet.
        unsafe { self.device.copy(slot, proof.as_ptr() as u64, PROOF_BYTES) }
    }

    fn check_arrival(&self, arena: &Arena, peer: usize) -> Result<()> {
        let mut arrived = [0; PROOF_BYTES];
        let slot = arena.links[peer].inbox + proof_offset(arena);
        // SAFETY: the slot is this rank's own, and the peer has finished writing it.
        unsafe { self.device.copy(arrived.as_mut_ptr() as u64, slot, PROOF_BYTES) }?;
        match arrived[..] == sample(peer, self.control.rank(), PROOF_BYTES) {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::System, "a test transfer did not arrive intact")),
        }
    }
}

/// A bulk slot holds no flags, so it need not be cleared afterwards.
fn proof_offset(arena: &Arena) -> u64 {
    arena.agreement.geometry.transfers.bulk(0, 0)
}

fn find_ticket(message: &[u8], transport: Transport) -> Result<Option<Ticket>> {
    let mut reader = Reader(message);
    while !reader.0.is_empty() {
        let (kind, ticket) = (reader.u8()?, Ticket::read(&mut reader)?);
        if kind == transport as u8 {
            return Ok(Some(ticket));
        }
    }
    Ok(None)
}
