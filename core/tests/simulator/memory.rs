//! A weak memory. An address is a region's number above an offset, so a stray access cannot land
//! in a neighbour.

use std::collections::VecDeque;

use wccl_core::{
    executor::Machine,
    fold::{ElementMemory, Fold},
};

use crate::Random;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Private { owner: usize },
    Mailbox { writer: usize, reader: usize },
    Registered { owner: usize },
}

struct Region {
    access: Access,
    bytes: Vec<u8>,
}

/// A store that other ranks cannot see yet.
struct Store {
    address: u64,
    size: usize,
    word: u64,
}

#[derive(Default)]
struct Core {
    /// Several queues that drain independently. A word always takes the same one.
    buffers: [VecDeque<Store>; 5],
    unacquired: bool,
    unreleased_reads: bool,
    bytes_sent: u64,
    /// The part of that for other hosts.
    bytes_sent_away: u64,
}

/// Fences to leave out, to show that the tests notice.
#[derive(Clone, Copy, Default)]
pub struct Sabotage {
    pub no_release: bool,
    pub no_acquire: bool,
}

pub struct Memory {
    regions: Vec<Region>,
    cores: Vec<Core>,
    /// Whether both ends of a mailbox may use its bulk slots.
    shared_slots: bool,
    pub sabotage: Sabotage,
    /// Of each rank.
    pub hosts: Vec<u32>,
    /// If set, stores for other hosts wait here, until [`Self::cross`].
    crossing: Option<Vec<Store>>,
}

impl Memory {
    pub fn new(hosts: &[u32], shared_slots: bool) -> Self {
        let null = Region { access: Access::Private { owner: usize::MAX }, bytes: Vec::new() };
        let cores = hosts.iter().map(|_| Core::default()).collect();
        let (sabotage, crossing) = Default::default();
        Self { regions: vec![null], cores, shared_slots, sabotage, hosts: hosts.into(), crossing }
    }

    pub fn allocate(&mut self, access: Access, bytes: Vec<u8>) -> u64 {
        self.regions.push(Region { access, bytes });
        (self.regions.len() as u64 - 1) << 32
    }

    /// Past the rules, for setting up and checking.
    pub fn bytes(&mut self, address: u64, size: usize) -> &mut [u8] {
        let bytes = &mut self.regions[(address >> 32) as usize].bytes;
        let start = address as u32 as usize;
        bytes.get_mut(start..start + size).expect("an access is out of bounds")
    }

    /// What the rank has written to mailboxes.
    pub fn bytes_sent(&self, rank: usize) -> u64 {
        self.cores[rank].bytes_sent
    }

    /// The most that the ranks of any host have written for other hosts.
    pub fn most_bytes_leaving(&self) -> u64 {
        let of_host = |host| {
            let cores = self.cores.iter().zip(&self.hosts).filter(|&(_, it)| it == host);
            cores.map(|(core, _)| core.bytes_sent_away).sum()
        };
        self.hosts.iter().map(of_host).max().unwrap()
    }

    /// Lets all that is on the network land, and holds back what follows. False if there was none.
    pub fn cross(&mut self) -> bool {
        let stores = self.crossing.replace(Vec::new()).unwrap_or_default();
        stores.iter().for_each(|store| self.land(store));
        !stores.is_empty()
    }

    fn land(&mut self, store: &Store) {
        self.bytes(store.address, store.size).store(0, store.size, store.word);
    }

    fn leaves_host(&self, address: u64) -> bool {
        let access = self.regions[(address >> 32) as usize].access;
        matches!(access, Access::Mailbox { writer, reader } if self.hosts[writer] != self.hosts[reader])
    }

    /// Lets some of a rank's stores land, and returns whether there were any.
    pub fn drain_some(&mut self, rank: usize, random: &mut Random) -> bool {
        let pending = self.cores[rank].buffers.iter().any(|buffer| !buffer.is_empty());
        for buffer in 0..5 {
            let waiting = self.cores[rank].buffers[buffer].len();
            self.drain(rank, buffer, random.pick(&[0, waiting.min(1), waiting / 2, waiting]));
        }
        pending
    }

    pub fn drain_all(&mut self, rank: usize) {
        (0..5).for_each(|buffer| self.drain(rank, buffer, self.cores[rank].buffers[buffer].len()));
    }

    fn drain(&mut self, rank: usize, buffer: usize, count: usize) {
        for _ in 0..count {
            let store = self.cores[rank].buffers[buffer].pop_front().unwrap();
            match (self.leaves_host(store.address), &mut self.crossing) {
                (true, Some(crossing)) => crossing.push(store),
                _ => self.land(&store),
            }
        }
    }

    /// Whether the address is in memory that another rank owns or writes.
    fn is_remote(&self, rank: usize, address: u64) -> bool {
        match self.regions[(address >> 32) as usize].access {
            Access::Private { owner } => assert_eq!(rank, owner, "private memory was touched"),
            Access::Registered { owner } => return rank != owner,
            Access::Mailbox { .. } => return true,
        }
        false
    }

    /// A mailbox has a writer and a reader, who swap places only in a `slot` that they share.
    fn check_end(&self, rank: usize, address: u64, writing: bool, slot: bool) {
        if let Access::Mailbox { writer, reader } = self.regions[(address >> 32) as usize].access {
            let (usual, other) = if writing { (writer, reader) } else { (reader, writer) };
            let swapped = slot && self.shared_slots && rank == other;
            assert!(rank == usual || swapped, "a mailbox has one writer");
        }
    }

    fn write(&mut self, rank: usize, address: u64, size: usize, word: u64) {
        assert!(address.is_multiple_of(size as u64), "a store is misaligned");
        self.bytes(address, size);
        if !self.is_remote(rank, address) {
            return self.bytes(address, size).store(0, size, word);
        }
        let (leaves, core) = (self.leaves_host(address), &mut self.cores[rank]);
        core.bytes_sent_away += if leaves { size as u64 } else { 0 };
        core.bytes_sent += size as u64;
        core.buffers[(address / 32 % 5) as usize].push_back(Store { address, size, word });
    }
}

/// One rank's view.
pub struct View<'a> {
    pub memory: &'a mut Memory,
    pub rank: usize,
    pub scratch: u64,
}

impl Machine for View<'_> {
    fn load(&mut self, address: u64) -> u64 {
        assert!(address.is_multiple_of(8), "a load is misaligned");
        self.memory.check_end(self.rank, address, false, false);
        self.memory.cores[self.rank].unacquired |= self.memory.is_remote(self.rank, address);
        self.memory.bytes(address, 8).load(0, 8)
    }

    fn store(&mut self, address: u64, word: u64) {
        self.memory.check_end(self.rank, address, true, false);
        let overtakes = self.memory.cores[self.rank].unreleased_reads;
        assert!(
            !(overtakes
                && self.memory.is_remote(self.rank, address)
                && word >> 63 == 0
                && word != 0),
            "a credit can overtake the reads that it vouches for"
        );
        self.memory.write(self.rank, address, 8, word);
    }

    fn release(&mut self) {
        if !self.memory.sabotage.no_release {
            self.memory.drain_all(self.rank);
            self.memory.cores[self.rank].unreleased_reads = false;
        }
    }

    fn fence(&mut self) {
        self.release();
    }

    fn acquire(&mut self) {
        self.memory.cores[self.rank].unacquired &= self.memory.sabotage.no_acquire;
    }

    fn fold(&mut self, fold: &Fold) {
        fold.run_scalar(&mut Plain(self));
    }

    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        for at in 0..bytes as u64 {
            let byte = Plain(self).load(from + at, 1);
            Plain(self).store(to + at, 1, byte);
        }
    }

    fn scratch(&self) -> u64 {
        self.scratch
    }
}

/// Ordinary accesses, which a cache may serve.
struct Plain<'a, 'b>(&'a mut View<'b>);

impl ElementMemory for Plain<'_, '_> {
    fn load(&mut self, address: u64, size: usize) -> u64 {
        let View { memory, rank, .. } = self.0;
        memory.check_end(*rank, address, false, true);
        if memory.is_remote(*rank, address) {
            assert!(
                !memory.cores[*rank].unacquired,
                "data was read with no acquire after its flag"
            );
            memory.cores[*rank].unreleased_reads = true;
        }
        memory.bytes(address, size).load(0, size)
    }

    fn store(&mut self, address: u64, size: usize, word: u64) {
        self.0.memory.check_end(self.0.rank, address, true, true);
        self.0.memory.write(self.0.rank, address, size, word);
    }
}
