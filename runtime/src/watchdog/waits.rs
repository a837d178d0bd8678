//! For how long this rank has been waiting for each peer.

use std::time::Duration;

use wccl_core::{
    Operation,
    signature::Signature,
    status::{Obstacle, StatusView},
};

use crate::bootstrap::{Control, Lookout, News};

/// One worker's wait, unbroken since it was first seen and since bytes last moved to or from its
/// peer.
#[derive(Clone, Copy)]
pub struct Wait {
    pub obstacle: Obstacle,
    pub duration: Duration,
    looks: u64,
    /// A thread that is held up, as by a page fault, cannot take back its report.
    is_fresh: bool,
}

#[derive(Clone, Default)]
struct Record {
    wait: Option<Wait>,
    /// The wait as the present round finds it.
    found: Option<Wait>,
    /// How long the peer has been known to have left, with nothing of it on the way.
    absence: Duration,
    traffic: (u64, usize),
    lookout: Lookout,
}

pub struct Waits {
    records: Vec<Record>,
    is_cpu: bool,
}

impl Waits {
    pub fn new(size: usize, is_cpu: bool) -> Self {
        Self { records: vec![Record::default(); size], is_cpu }
    }

    pub fn update(&mut self, status: StatusView<'_>, passed: Duration) {
        for obstacle in status.obstacles() {
            let Some(record) = self.records.get_mut(obstacle.peer) else { continue };
            let (looks, obstacle) = (obstacle.looks, Obstacle { looks: 0, ..obstacle });
            let new = Wait { obstacle, duration: Duration::ZERO, looks, is_fresh: true };
            match record.wait.filter(|wait| wait.obstacle == obstacle) {
                Some(old) => {
                    let is_fresh = !self.is_cpu || looks != old.looks;
                    record.found = Some(Wait { duration: old.duration + passed, is_fresh, ..new })
                }
                None => _ = record.found.get_or_insert(new),
            }
        }
        self.records.iter_mut().for_each(|record| record.wait = record.found.take());
    }

    pub fn note(&mut self, news: &[News], passed: Duration) {
        for (record, news) in self.records.iter_mut().zip(news) {
            if news.is_over() {
                record.absence += passed;
            }
            if let Some(wait) = &mut record.wait
                && let traffic = news.traffic()
                && std::mem::replace(&mut record.traffic, traffic) != traffic
            {
                wait.duration = Duration::ZERO;
            }
        }
    }

    /// A wait for a peer whose host does not answer.
    pub fn in_vain(&mut self, control: &Control) -> Option<Wait> {
        self.records.iter_mut().enumerate().find_map(|(peer, record)| {
            let wait = record.wait.filter(|wait| !wait.duration.is_zero());
            if wait.is_none() {
                record.lookout = Lookout::default();
            }
            wait.filter(|_| control.has_dropped_off(peer, &mut record.lookout))
        })
    }

    pub fn absence(&self, peer: usize) -> Duration {
        self.records[peer].absence
    }

    /// The waits that have lasted from one round to the next.
    pub fn stuck(&self) -> impl Iterator<Item = Wait> {
        let waits = self.records.iter().filter_map(|record| record.wait);
        waits.filter(|wait| wait.is_fresh && !wait.duration.is_zero())
    }

    /// Whether any collective is held up, however briefly.
    pub fn has_collective(&self) -> bool {
        self.records.iter().filter_map(|record| record.wait).any(|w| !is_transfer(w.obstacle.ours))
    }

    pub fn longest(&self) -> Option<Wait> {
        self.stuck().max_by_key(|wait| wait.duration)
    }
}

pub fn is_transfer(call: Signature) -> bool {
    matches!(call.operation, Operation::Send | Operation::Recv)
}
