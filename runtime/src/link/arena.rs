//! Where one rank's mailboxes and tracks lie.
//!
//! The inboxes of `p2p` links share one GPU block and those of `shm` links one host block, in rank
//! order, so a peer can work out where its own is. Network links have a private pair of mailboxes.

use std::{ops::Range, sync::Arc};

use wccl_core::{descriptor::Link, links::Part, tuning::Agreement};

use super::{
    mapping::Mapping,
    proxy::Mailboxes,
    routes::Routes,
    shared::{Block, Ticket, adopt},
};
use crate::{
    Device, Result, Transport,
    gpu::{Memory, MemoryKind},
};

pub(super) fn is_network(transport: Transport) -> bool {
    matches!(transport, Transport::Tcp | Transport::Rdma)
}

fn total(row: &[Part]) -> Option<usize> {
    row.last().map(|(_, range)| range.end)
}

pub(super) struct Arena {
    rank: usize,
    pub agreement: Agreement,
    /// As [`Agreement::links`] lists them. An outbox in a peer's memory is 0 until it is mapped.
    pub links: Vec<Link>,
    /// For each peer behind a proxy.
    pub mirrored: Vec<(usize, Mailboxes)>,
    /// What this rank has allocated on its device.
    pub device_bytes: usize,
    pub memory: Vec<Memory>,
}

impl Arena {
    /// With the tracks and the private mailboxes.
    pub fn new(
        rank: usize,
        routes: &Routes,
        agreement: Agreement,
        device: &Device,
    ) -> Result<Self> {
        let memory = device.allocate(MemoryKind::Device, agreement.track_bytes(rank))?;
        let links = agreement.links(rank, memory.address()).collect();
        let (device_bytes, memory) = (memory.bytes(), vec![memory]);
        let mut arena = Self { rank, agreement, links, mirrored: Vec::new(), device_bytes, memory };
        arena.add_mirrored(routes, device)?;
        Ok(arena)
    }

    /// Where `owner` keeps the inboxes of the links that are `of_kind`.
    fn inboxes(
        &self,
        routes: &Routes,
        owner: usize,
        of_kind: impl Fn(Transport) -> bool,
    ) -> Vec<Part> {
        let peers = |peer| routes.between(owner, peer).is_ok_and(&of_kind);
        self.agreement.inboxes(owner, peers).collect()
    }

    fn add_mirrored(&mut self, routes: &Routes, device: &Device) -> Result<()> {
        let inboxes = self.inboxes(routes, self.rank, is_network);
        let Some(half) = total(&inboxes) else { return Ok(()) };
        let memory = Arc::new(match device.is_cpu() {
            true => adopt(device, Mapping::private(2 * half)?)?,
            false => device.allocate(MemoryKind::Pinned, 2 * half)?,
        });
        for (peer, inbox) in inboxes {
            let outbox = half + inbox.start..half + inbox.end;
            self.links[peer].inbox = memory.address() + inbox.start as u64;
            self.links[peer].outbox = memory.address() + outbox.start as u64;
            let whole = self.agreement.is_whole(self.rank, peer);
            let mailboxes = Mailboxes::new(&memory, inbox, outbox, self.agreement.geometry, whole);
            self.mirrored.push((peer, mailboxes));
        }
        Ok(())
    }

    /// Allocates the inboxes of the `p2p` or the `shm` links, if there are any.
    pub fn add_inboxes(
        &mut self,
        routes: &Routes,
        transport: Transport,
        device: &Device,
    ) -> Result<Option<Ticket>> {
        let inboxes = self.inboxes(routes, self.rank, |kind| kind == transport);
        let Some(bytes) = total(&inboxes) else { return Ok(None) };
        let place = if transport == Transport::P2p { device } else { &Device::cpu() };
        let block = Block::new(place, bytes)?;
        self.device_bytes += if block.is_host() { 0 } else { bytes };
        let memory = block.view(device, bytes)?;
        for (peer, inbox) in inboxes {
            self.links[peer].inbox = memory.address() + inbox.start as u64;
        }
        self.memory.push(memory);
        Ok(Some(block.ticket(device)))
    }

    /// Maps this rank's outbox from the block of `peer`.
    pub fn add_outbox(
        &mut self,
        routes: &Routes,
        peer: usize,
        open: impl FnOnce(Range<usize>) -> Result<(Memory, u64)>,
    ) -> Result<()> {
        let transport = routes.between(self.rank, peer)?;
        let theirs = self.inboxes(routes, peer, |kind| kind == transport);
        if let Some((_, range)) = theirs.into_iter().find(|&(writer, _)| writer == self.rank) {
            let (memory, address) = open(range)?;
            self.links[peer].outbox = address;
            self.memory.push(memory);
        }
        Ok(())
    }
}
