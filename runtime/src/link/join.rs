//! Setting up and proving the links that map memory. Whatever fails for a pair, all ranks hear of
//! it and start again with that pair on its next best link.

use wccl_core::{
    arch::Capabilities,
    cost::Figures,
    descriptor::{Bank, MAX_PORTS},
    placement::{Placement, Reach},
    tuning::Agreement,
};

use super::{
    arena::{Arena, is_network},
    routes::{PeerLink, Routes},
    shared::Ticket,
    trial::{Ends, Trial},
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
    trial: Trial,
    /// The peers that this rank has found it cannot reach, since the last exchange.
    objections: Vec<(usize, Error)>,
}

impl<'a> Joining<'a> {
    pub fn new(control: &'a Control, device: &'a Device, settings: &Settings) -> Result<Self> {
        let trial = Trial::new(device, control.ranks_here() - 1)?;
        let routes = Routes::gather(control, device, settings)?;
        Ok(Self { control, device, routes, trial, objections: Vec::new() })
    }

    pub fn finish(
        mut self,
        agree: &dyn Fn(Placement) -> Agreement,
    ) -> Result<(Routes, Arena, Option<Figures>)> {
        self.routes.reach()?;
        for (peer, transport) in self.mapped_peers() {
            if transport == Transport::P2p {
                self.note(peer, self.check_peer_access(peer));
            }
        }
        self.exchange_objections()?;
        loop {
            if let Some(mut arena) =
                self.attempt(self.routes.suit(agree(self.routes.placement()?)))?
            {
                let figures = self.measure(&arena)?;
                arena.memory.extend(self.trial.into_memory());
                return Ok((self.routes, arena, figures));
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
                self.note(peer, self.map(&mut arena, peer, &ticket));
            }
        }
        if self.exchange_objections()? {
            return Ok(None);
        }
        let ends = Vec::from_iter(peers.iter().map(|&(peer, _)| self.ends(&arena, peer)));
        // Kernels of ranks that share a GPU may not run side by side, and no link lies between them.
        let patient = !peers.iter().any(|&(peer, _)| self.routes.share_gpu(rank, peer));
        let meet = || self.control.all_gather(&[]).map(drop);
        // SAFETY: the slots have just been mapped, and no call uses them yet.
        let heard = unsafe { self.trial.test(&ends, patient, meet) }?;
        for (&(peer, _), _) in peers.iter().zip(heard).filter(|(_, heard)| !heard) {
            self.note(peer, Err(Error::new(ErrorKind::System, "its test store did not arrive")));
        }
        Ok((!self.exchange_objections()?).then_some(arena))
    }

    fn map(&self, arena: &mut Arena, peer: usize, ticket: &Ticket) -> Result<()> {
        let same_process = self.control.same_process(peer);
        arena.add_outbox(&self.routes, peer, |at| ticket.open(self.device, at, same_process))
    }

    /// A bulk slot holds no flags, so it need not be cleared afterwards.
    fn ends(&self, arena: &Arena, peer: usize) -> Ends {
        let (link, slot) = (arena.links[peer], arena.agreement.geometry.transfers.bulk(0, 0));
        let word =
            |from: usize, to: usize| (self.routes.profiles[from].token ^ to as u64) | 1 << 63;
        let (sent, expected) = (word(self.control.rank(), peer), word(peer, self.control.rank()));
        Ends { inbox: link.inbox + slot, outbox: link.outbox + slot, sent, expected }
    }

    /// Times the rank's links of the kind that the tuning goes by, if they leave its GPU.
    fn measure(&self, arena: &Arena) -> Result<Option<Figures>> {
        /// A fabric that seems slower than this was busy, and to believe it would cost the most.
        const FABRIC_MEGABYTES: u32 = 128_000;
        let (rank, Agreement { placement, geometry, .. }) = (self.control.rank(), &arena.agreement);
        let reach = if placement.reach.is_network() { placement.near } else { placement.reach };
        let kind = |peer| self.routes.peer_link(rank, peer);
        let peers = self.mapped_peers().into_iter().filter(|&(peer, transport)| match reach {
            Reach::Device => kind(peer) > Some(PeerLink::SameGpu),
            _ => transport == Transport::Shm,
        });
        let peers = Vec::from_iter(peers.map(|(peer, _)| peer).take(MAX_PORTS));
        let ends = Vec::from_iter(peers.iter().map(|&peer| self.ends(arena, peer)));
        let Bank { bulk_channels, slots, bulk_bytes, .. } = geometry.transfers;
        // SAFETY: those are all the bank's bulk slots, which only this rank writes.
        let timed = unsafe { self.trial.time(&ends, bulk_channels * slots * bulk_bytes) }?;
        let is_fabric = peers.iter().all(|&peer| kind(peer) == Some(PeerLink::Fabric));
        Ok(timed.map(|Figures { nanoseconds, megabytes_per_second }| Figures {
            // By way of host memory, a word crosses PCIe twice.
            nanoseconds: if reach == Reach::Device { nanoseconds / 2 } else { nanoseconds },
            megabytes_per_second: megabytes_per_second.max(if is_fabric {
                FABRIC_MEGABYTES
            } else {
                0
            }),
        }))
    }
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
