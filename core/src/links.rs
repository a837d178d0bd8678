//! Where a rank's mailboxes and tracks lie, in memory that someone else provides.

use core::ops::Range;

use crate::{descriptor::Link, layout::PAGE, tuning::Agreement};

/// A peer, and its part of a block of memory.
pub type Part = (usize, Range<usize>);

impl Agreement {
    /// Whether the mailboxes between two ranks have the bank for collectives. Past 16 ranks, those
    /// within a node do, and those between neighbours on a rail or on the ring.
    pub fn is_whole(&self, one: usize, other: usize) -> bool {
        let (one, other) = (one as u32, other as u32);
        self.all_pairs()
            || [1, self.ranks - 1].contains(&one.abs_diff(other))
            || self.placement.node(one).contains(&other)
            || self.placement.on_rail(one).is_some_and(|both| both.contains(&other))
    }

    /// Whether any plan names this link, so that it must be there before the first call.
    pub fn is_planned(&self, one: usize, other: usize) -> bool {
        self.is_whole(one, other) || self.placement.has_hub && one.min(other) == 0
    }

    /// The block in which `owner` keeps the inboxes of these peers. Each can work out its own part.
    pub fn inboxes(
        &self,
        owner: usize,
        peers: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = Part> {
        let peers = (0..self.ranks as usize).filter(move |&peer| peer != owner && peers(peer));
        in_a_row(peers, move |peer| self.mailbox_bytes(owner, peer))
    }

    pub fn mailbox_bytes(&self, one: usize, other: usize) -> usize {
        match self.is_whole(one, other) {
            true if self.is_near(one, other) => self.geometry.near_bytes(),
            true => self.geometry.bytes(),
            false => self.geometry.transfer_bytes(),
        }
    }

    /// The size of a rank's private block: its tracks, and the mailbox of its loop.
    pub fn track_bytes(&self, rank: usize) -> usize {
        let end = self.tracks(rank).last().map_or(0, |(_, part)| part.end);
        if self.has_loop(rank) { loop_offset(end) + self.geometry.transfer_bytes() } else { end }
    }

    /// A link to each rank, with no mailboxes yet, and tracks in the zeroed block at this address.
    /// Rank 0 may have one more, its *loop*, on which it reads what it has written.
    pub fn links(&self, rank: usize, block: u64) -> impl Iterator<Item = Link> {
        self.tracks(rank).map(move |(peer, part)| {
            let (rank, mailbox) = match peer == self.ranks as usize {
                true => (rank as u32, block + loop_offset(part.end) as u64),
                false => (peer as u32, 0),
            };
            let tracks = block + part.start as u64;
            Link { inbox: mailbox, outbox: mailbox, tracks, rank, chunk: rank }
        })
    }

    fn has_loop(&self, rank: usize) -> bool {
        rank == 0 && self.placement.has_hub
    }

    fn tracks(&self, rank: usize) -> impl Iterator<Item = Part> {
        let (ranks, geometry) = (self.ranks as usize, &self.geometry);
        in_a_row(0..ranks + usize::from(self.has_loop(rank)), move |peer| {
            match peer < ranks && self.is_whole(rank, peer) {
                true => geometry.track_bytes(),
                false => geometry.collectives.tracks_offset as usize,
            }
        })
    }
}

fn loop_offset(tracks_end: usize) -> usize {
    tracks_end.next_multiple_of(PAGE as usize)
}

/// Lays a part for each of these peers end to end.
fn in_a_row(
    peers: impl Iterator<Item = usize>,
    bytes: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Part> {
    peers.scan(0, move |end, peer| {
        let start = core::mem::replace(end, *end + bytes(peer));
        Some((peer, start..*end))
    })
}
