//! Ranks, their links, and the scheduler that interleaves their jobs.

use std::collections::{HashMap, VecDeque};

use wccl_core::{
    descriptor::{Link, Route, Status, Transfer, Work},
    executor::{Jobs, Progress, SCRATCH_BYTES, Stall, Transfers},
    placement::{Placement, Reach},
    plan::Collective,
    tuning::{Agreement, Algorithm, Tuning},
};

use crate::{
    Random,
    memory::{Access, Memory, View},
};

/// Slots so small that short buffers go round them many times.
pub const TINY: Tuning = Tuning {
    one_shot_bytes: 600,
    pair_one_shot_bytes: 600,
    rooted_one_shot_bytes: 600,
    flight_bytes: u64::MAX,
    in_place_tile: 96,
    transfer_tile: 32,
    lines_bytes: 200,
    simple_lines_bytes: 200,
    in_place_bytes: 0,
    hot_in_place_bytes: 0,
    pull_bytes: 0,
    graph_register_bytes: u64::MAX,
    line_tile: 16,
    bulk_tile: 16,
    line_slot: 32,
    bulk_slot: 64,
    slots: 2,
    channels: 3,
    bulk_channels: u32::MAX,
    answers_in_slot: false,
};

pub enum Launch {
    Plan(Box<Work>),
    Batch(Vec<Route>, Vec<Transfer>),
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    Deadlock,
    Mismatch { rank: usize, stall: Stall },
}

#[derive(Default)]
struct Rank {
    scratch: u64,
    status: u64,
    launches: VecDeque<Launch>,
    /// The unfinished jobs of the first launch, each with whether it has started.
    jobs: Vec<(u32, bool)>,
}

pub struct World {
    pub agreed: Agreement,
    pub memory: Memory,
    pub random: Random,
    ranks: Vec<Rank>,
    mailboxes: HashMap<(usize, usize), u64>,
    links: HashMap<usize, Vec<Link>>,
}

impl World {
    pub fn new(ranks: usize, algorithm: Option<Algorithm>, tuning: Tuning, seed: u64) -> Self {
        Self::on_hosts(&vec![0; ranks], algorithm, tuning, seed)
    }

    /// With a rank for each of the `hosts`, which may repeat.
    pub fn on_hosts(
        hosts: &[u32],
        algorithm: Option<Algorithm>,
        tuning: Tuning,
        seed: u64,
    ) -> Self {
        let between = |one: u32, other: u32| match hosts[one as usize] == hosts[other as usize] {
            true => Reach::Cpu,
            false => Reach::CpuNetwork,
        };
        let ranks = hosts.len() as u32;
        let reach = (0..ranks).map(|rank| between(0, rank)).max().unwrap();
        let mut agreed = Agreement::tuned(
            Placement::new(ranks, reach, between),
            8.max(2 * tuning.channels),
            algorithm,
            tuning,
        );
        agreed.near_tuning.in_place_bytes = tuning.in_place_bytes;
        let mut memory = Memory::new(hosts, tuning.answers_in_slot);
        let ranks = (0..hosts.len()).map(|owner| {
            let mut allocate = |bytes| memory.allocate(Access::Private { owner }, vec![0; bytes]);
            Rank {
                scratch: allocate(SCRATCH_BYTES),
                status: allocate(size_of::<Status>()),
                ..Rank::default()
            }
        });
        let ranks = ranks.collect();
        Self {
            agreed,
            memory,
            random: Random(seed),
            ranks,
            mailboxes: HashMap::new(),
            links: HashMap::new(),
        }
    }

    pub fn size(&self) -> usize {
        self.ranks.len()
    }

    /// One of those that [`Agreement::links`] lists.
    pub fn link(&mut self, rank: usize, index: usize) -> Link {
        let (agreed, memory) = (&self.agreed, &mut self.memory);
        let links = self.links.entry(rank).or_insert_with(|| {
            let block = vec![0; agreed.track_bytes(rank)];
            agreed.links(rank, memory.allocate(Access::Private { owner: rank }, block)).collect()
        });
        let (link, peer) = (links[index], links[index].rank as usize);
        if peer == rank {
            return link;
        }
        let [inbox, outbox] = [(peer, rank), (rank, peer)].map(|(writer, reader)| {
            *self.mailboxes.entry((writer, reader)).or_insert_with(|| {
                let mailbox = vec![0; agreed.mailbox_bytes(reader, writer)];
                memory.allocate(Access::Mailbox { writer, reader }, mailbox)
            })
        });
        Link { inbox, outbox, ..link }
    }

    /// The descriptor of each of the rank's passes.
    pub fn plan(&mut self, rank: usize, call: &Collective) -> Vec<Work> {
        let agreed = self.agreed;
        let plan = |pass| {
            let mut work = Work::default();
            work.executor.status = self.ranks[rank].status;
            let call = Collective { pass, ..*call };
            agreed.plan(rank as u32, &call, |index| self.link(rank, index), &mut work);
            work
        };
        (0..agreed.passes(rank as u32, call)).map(plan).collect()
    }

    pub fn queue(&mut self, rank: usize, launch: Launch) {
        self.ranks[rank].launches.push_back(launch);
    }

    pub fn queued(&self, rank: usize) -> usize {
        self.ranks[rank].launches.len()
    }

    pub fn run(&mut self) -> Result<(), Failure> {
        self.run_only(&(0..self.size()).collect::<Vec<_>>())
    }

    /// Runs all that is queued, and returns how often in a row that had to cross the network.
    pub fn crossings(&mut self) -> usize {
        self.memory.cross();
        let mut crossings = 0;
        while let Err(failure) = self.run() {
            assert!(failure == Failure::Deadlock && self.memory.cross(), "{failure:?}");
            crossings += 1;
        }
        crossings
    }

    /// Runs these ranks until they are done, or none can move.
    pub fn run_only(&mut self, ranks: &[usize]) -> Result<(), Failure> {
        while ranks.iter().any(|&rank| self.queued(rank) > 0) {
            // Some ranks rush ahead while others lag.
            let mut moved = false;
            for _ in 0..ranks.len() {
                let rank = self.random.pick(ranks);
                for _ in 0..self.random.pick(&[1, 1, 2, 9]) {
                    let job = self.random.next() as usize;
                    moved |= self.advance(rank, job)?;
                }
                self.memory.drain_some(rank, &mut self.random);
            }
            if !moved && !self.sweep(ranks)? {
                return Err(Failure::Deadlock);
            }
        }
        ranks.iter().for_each(|&rank| self.memory.drain_all(rank));
        Ok(())
    }

    /// Whether anything at all can move.
    fn sweep(&mut self, ranks: &[usize]) -> Result<bool, Failure> {
        let mut moved = false;
        for &rank in ranks {
            moved |= self.memory.drain_some(rank, &mut self.random);
            for job in 0..self.ranks[rank].jobs.len().max(1) {
                moved |= self.advance(rank, job)?;
            }
        }
        Ok(moved)
    }

    /// Gives one of the rank's jobs a turn, and returns whether it moved.
    pub fn advance(&mut self, rank: usize, pick: usize) -> Result<bool, Failure> {
        let Rank { scratch, launches, jobs, .. } = &mut self.ranks[rank];
        let view = &mut View { memory: &mut self.memory, rank, scratch: *scratch };
        let outcome = match launches.front() {
            None => return Ok(false),
            Some(Launch::Plan(work)) => advance(&**work, view, jobs, pick),
            Some(Launch::Batch(routes, transfers)) => {
                let channels = routes.iter().map(|route| route.channels).max().unwrap();
                let bank = self.agreed.transfer_bank(rank as u32, routes[0].link.rank);
                advance(&Transfers { bank, routes, transfers, channels }, view, jobs, pick)
            }
        };
        if jobs.is_empty() {
            launches.pop_front();
        }
        match outcome {
            Err(stall) if stall.theirs.is_some() => Err(Failure::Mismatch { rank, stall }),
            outcome => Ok(outcome.is_ok()),
        }
    }
}

fn advance(
    launch: &impl Jobs,
    view: &mut View,
    jobs: &mut Vec<(u32, bool)>,
    pick: usize,
) -> Result<(), Stall> {
    if jobs.is_empty() {
        jobs.extend((0..launch.count()).map(|job| (job, false)));
    }
    let index = pick % jobs.len();
    let (job, started) = &mut jobs[index];
    if !std::mem::replace(started, true) {
        launch.start(view, *job);
    } else if launch.advance(view, *job)? != Progress::Moved {
        jobs.swap_remove(index);
    }
    Ok(())
}
