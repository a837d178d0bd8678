//! Where one rank's mailboxes and tracks lie.
//!
//! The inboxes of `p2p` links share one GPU block and those of `shm` links one host block, in rank
//! order, so a peer can work out where its own is. Network links have a private pair of mailboxes.

use std::{ops::Range, sync::Arc};

use wccl_core::{descriptor::Link, tuning::Agreement};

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

/// Whether collectives run between two ranks, and not just sends and receives.
pub(super) fn is_whole(agreement: &Agreement, one: usize, other: usize) -> bool {
    let distance = one.abs_diff(other);
    agreement.all_pairs() || distance <= 1 || distance == agreement.ranks as usize - 1
}

fn mailbox_bytes(agreement: &Agreement, one: usize, other: usize) -> usize {
    let geometry = &agreement.geometry;
    if is_whole(agreement, one, other) { geometry.bytes() } else { geometry.transfer_bytes() }
}

fn track_bytes(agreement: &Agreement, one: usize, other: usize) -> usize {
    let geometry = &agreement.geometry;
    match is_whole(agreement, one, other) {
        true => geometry.track_bytes(),
        false => geometry.collectives.tracks_offset as usize,
    }
}

pub(super) fn is_network(transport: Transport) -> bool {
    matches!(transport, Transport::Tcp | Transport::Rdma)
}

/// Lays pieces end to end.
fn in_a_row(sizes: impl Iterator<Item = (usize, usize)>) -> Vec<(usize, Range<usize>)> {
    let mut end = 0;
    let place = |(peer, bytes)| {
        end += bytes;
        (peer, end - bytes..end)
    };
    sizes.map(place).collect()
}

fn total(row: &[(usize, Range<usize>)]) -> Option<usize> {
    row.last().map(|(_, range)| range.end)
}

pub(super) struct Arena {
    rank: usize,
    pub agreement: Agreement,
    /// For each rank. An outbox in a peer's memory is 0 until it is mapped.
    pub links: Vec<Link>,
    /// For each peer behind a proxy.
    pub mirrored: Vec<(usize, Mailboxes)>,
    /// What this rank has allocated on its device.
    pub device_bytes: usize,
    memory: Vec<Memory>,
}

impl Arena {
    /// With the tracks and the private mailboxes.
    pub fn new(
        rank: usize,
        routes: &Routes,
        agreement: Agreement,
        device: &Device,
    ) -> Result<Self> {
        let ranks = 0..routes.profiles.len();
        let tracks = in_a_row(ranks.map(|peer| (peer, track_bytes(&agreement, rank, peer))));
        let memory = device.allocate(MemoryKind::Device, total(&tracks).unwrap_or(0))?;
        let link = |(peer, range): &(usize, Range<usize>)| Link {
            tracks: memory.address() + range.start as u64,
            rank: *peer as u64,
            ..Link::default()
        };
        let links = tracks.iter().map(link).collect();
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
    ) -> Vec<(usize, Range<usize>)> {
        let peers = (0..routes.profiles.len()).filter(|&peer| peer != owner);
        let peers = peers.filter(|&peer| routes.between(owner, peer).is_ok_and(&of_kind));
        in_a_row(peers.map(|peer| (peer, mailbox_bytes(&self.agreement, owner, peer))))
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
            let whole = is_whole(&self.agreement, self.rank, peer);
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
