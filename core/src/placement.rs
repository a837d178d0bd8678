//! Which ranks share a host, and how their links differ.

use core::ops::Range;

use crate::descriptor::MAX_PORTS;

/// The most ranks in a communicator.
pub const MAX_RANKS: usize = 1024;
/// A plan names a node's ranks, and one rank of the node on either side.
const MAX_NODE_RANKS: u32 = MAX_PORTS as u32 - 2;

/// What a link is like, from the fastest kind to the slowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// GPUs that write to each other's memory.
    Device,
    /// CPU ranks on one host.
    Cpu,
    /// At least one GPU that talks through host memory.
    Host,
    /// A proxy moves the FIFOs, so each link takes two mailboxes.
    Network,
    /// The same among CPU ranks only.
    CpuNetwork,
}

impl Reach {
    pub fn is_network(self) -> bool {
        self >= Self::Network
    }
}

/// The ranks as a row of *nodes*: consecutive ranks with no network between any two, 14 at most.
/// The first ranks of every node are on *rails*, each of which joins those with one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub ranks: u32,
    /// Of the slowest link, and of the slowest within a node.
    pub reach: Reach,
    pub near: Reach,
    pub nodes: u32,
    /// The sizes of the smallest node and of the largest.
    pub rails: u32,
    pub largest: u32,
    /// How many runs of ranks the networks cut the row into.
    pub runs: u32,
    /// The length of the first.
    pub first_run: u32,
    /// The most links that leave a host, if each host is one run. Otherwise 0.
    pub remote_links: u32,
    /// Whether rank 0 is to take the short all-reduces of all ranks, with a connection to each.
    pub has_hub: bool,
    /// A bit for each rank that starts a node.
    starts: [u64; MAX_RANKS / 64],
}

impl Placement {
    /// For ranks whose links are all alike.
    pub fn uniform(ranks: u32, reach: Reach) -> Self {
        Self::new(ranks, reach, |_, _| reach)
    }

    /// `reach` is that of the slowest link, and `between` is asked with the lower rank first.
    pub fn new(ranks: u32, reach: Reach, between: impl Fn(u32, u32) -> Reach) -> Self {
        let mut found = Self {
            ranks,
            reach,
            near: Reach::Device,
            nodes: 0,
            rails: ranks,
            largest: 0,
            runs: 0,
            first_run: ranks,
            remote_links: 0,
            has_hub: false,
            starts: [0; _],
        };
        let (mut start, mut is_scattered) = (0, false);
        for rank in 1..=ranks {
            let slowest = (start..rank).filter(|_| rank < ranks).map(|it| between(it, rank)).max();
            match slowest {
                Some(near) if !near.is_network() => found.near = found.near.max(near),
                _ => {
                    is_scattered |= (0..start).any(|it| !between(it, start).is_network());
                    found.add_run(start..rank);
                    start = rank;
                }
            }
        }
        let remote_links = if is_scattered { 0 } else { found.remote_links };
        Self { remote_links, has_hub: ranks > MAX_PORTS as u32 && found.runs > 2, ..found }
    }

    #[must_use]
    pub fn without_hub(self) -> Self {
        Self { has_hub: false, ..self }
    }

    fn add_run(&mut self, run: Range<u32>) {
        let size = run.end - run.start;
        let nodes = size.div_ceil(MAX_NODE_RANKS);
        for start in (0..nodes).map(|node| run.start + node * size / nodes) {
            self.starts[start as usize / 64] |= 1 << (start % 64);
        }
        self.nodes += nodes;
        self.rails = self.rails.min(size / nodes);
        self.largest = self.largest.max(size.div_ceil(nodes));
        self.runs += 1;
        self.first_run = self.first_run.min(run.end);
        self.remote_links = self.remote_links.max(size * (self.ranks - size));
    }

    pub fn starts_node(&self, rank: u32) -> bool {
        self.starts[rank as usize / 64] >> (rank % 64) & 1 != 0
    }

    /// The ranks of this rank's node.
    pub fn node(&self, rank: u32) -> Range<u32> {
        let starts = |rank: &u32| self.starts_node(*rank);
        (0..=rank).rfind(starts).unwrap_or(0)
            ..(rank + 1..self.ranks).find(starts).unwrap_or(self.ranks)
    }

    /// The nodes before and after this one. The first follows the last.
    pub fn around(&self, node: &Range<u32>) -> [Range<u32>; 2] {
        [node.start + self.ranks - 1, node.end].map(|rank| self.node(rank % self.ranks))
    }

    /// The ranks before and after this one on its rail, if it is on one.
    pub fn on_rail(&self, rank: u32) -> Option<[u32; 2]> {
        let node = self.node(rank);
        let place = rank - node.start;
        (place < self.rails).then(|| self.around(&node).map(|other| other.start + place))
    }

    /// How many nodes follow this rank's.
    pub fn nodes_after(&self, rank: u32) -> u32 {
        let (word, bit) = (rank as usize / 64, rank % 64);
        let later: u32 = self.starts[word + 1..].iter().map(|word| word.count_ones()).sum();
        later + (self.starts[word] >> bit >> 1).count_ones()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(hosts: &[u8]) -> Placement {
        let between = |one: u32, other: u32| match hosts[one as usize] == hosts[other as usize] {
            true => Reach::Host,
            false => Reach::Network,
        };
        Placement::new(hosts.len() as u32, Reach::Network, between)
    }

    #[test]
    fn nodes_are_runs_of_one_host() {
        let found = placed(b"aaabbcccc");
        assert_eq!([0, 4, 5].map(|rank| found.node(rank)), [0..3, 3..5, 5..9]);
        assert_eq!([1, 2, 6].map(|rank| found.on_rail(rank)), [Some([6, 4]), None, Some([4, 1])]);
        assert_eq!([2, 3, 8].map(|rank| found.nodes_after(rank)), [2, 1, 0]);
        assert_eq!((found.near, found.rails, found.largest), (Reach::Host, 2, 4));
        assert_eq!((found.runs, found.remote_links), (3, 4 * 5));
        assert_eq!((placed(b"aabba").runs, placed(b"aabba").remote_links), (3, 0));
    }

    #[test]
    fn a_large_host_is_cut_evenly() {
        for ranks in [1, 14, 15, 17, 64, 1024] {
            let found = Placement::uniform(ranks, Reach::Cpu);
            let sizes = (0..ranks).map(|rank| found.node(rank).len() as u32);
            assert_eq!(
                (sizes.clone().min(), sizes.max()),
                (Some(found.rails), Some(found.largest))
            );
            assert!(found.largest <= 14 && found.largest <= found.rails + 1);
            assert_eq!(found.nodes_after(0) + 1, ranks.div_ceil(14));
        }
    }
}
