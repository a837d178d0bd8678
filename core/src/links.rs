//! Where a rank's mailboxes and tracks lie, in memory that someone else provides.

use core::ops::Range;

use crate::{
    descriptor::{Link, Work},
    tuning::Agreement,
};

/// A peer, and its part of a block of memory.
pub type Part = (usize, Range<usize>);

impl Agreement {
    /// Whether collectives run between two ranks, and not just sends and receives.
    pub fn is_whole(&self, one: usize, other: usize) -> bool {
        let distance = one.abs_diff(other);
        self.all_pairs() || distance <= 1 || distance == self.ranks as usize - 1
    }

    /// The block in which `owner` keeps the inboxes of these peers. Each can work out its own part.
    pub fn inboxes(
        &self,
        owner: usize,
        peers: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Part> {
        let geometry = &self.geometry;
        let sizes = (geometry.bytes(), geometry.transfer_bytes());
        self.in_a_row(owner, sizes, move |peer| peer != owner && peers(peer))
    }

    /// The size of the block of a rank's tracks.
    pub fn track_bytes(&self, rank: usize) -> usize {
        self.tracks(rank).last().map_or(0, |(_, part)| part.end)
    }

    /// A link to each rank, with no mailboxes yet, and tracks in the zeroed block at this address.
    pub fn links(&self, rank: usize, tracks: u64) -> impl Iterator<Item = Link> {
        self.tracks(rank).map(move |(peer, part)| Link {
            tracks: tracks + part.start as u64,
            rank: peer as u32,
            chunk: peer as u32,
            ..Link::default()
        })
    }

    /// What all of a rank's plans start from: its status block, and the link behind each port.
    pub fn blank_work<E>(
        &self,
        rank: u32,
        status: u64,
        mut link: impl FnMut(usize) -> Result<Link, E>,
    ) -> Result<Work, E> {
        let mut work = Work::default();
        work.executor.status = status;
        for (port, peer) in work.links.iter_mut().zip(self.ports(rank)) {
            *port = link(peer as usize)?;
        }
        Ok(work)
    }

    fn tracks(&self, rank: usize) -> impl Iterator<Item = Part> {
        let geometry = &self.geometry;
        let sizes = (geometry.track_bytes(), geometry.collectives.tracks_offset as usize);
        self.in_a_row(rank, sizes, |_| true)
    }

    /// Lays a part for each of these peers end to end, in rank order.
    fn in_a_row(
        &self,
        owner: usize,
        (whole, partial): (usize, usize),
        peers: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Part> {
        let mut end = 0;
        (0..self.ranks as usize).filter(move |&peer| peers(peer)).map(move |peer| {
            let start = end;
            end += if self.is_whole(owner, peer) { whole } else { partial };
            (peer, start..end)
        })
    }
}
