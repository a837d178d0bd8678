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
    /// Since `looks` last changed. A thread that is held up, as by a page fault, cannot take back
    /// its report. Nor can a kernel while another process has the GPU.
    silence: Duration,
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
    most_silence: Duration,
}

impl Waits {
    pub fn new(size: usize, is_cpu: bool) -> Self {
        let most_silence = if is_cpu { Duration::ZERO } else { Duration::from_secs(1) };
        Self { records: vec![Record::default(); size], most_silence }
    }

    pub fn update(&mut self, status: StatusView<'_>, passed: Duration) {
        for obstacle in status.obstacles() {
            let Some(record) = self.records.get_mut(obstacle.peer) else { continue };
            let (looks, obstacle) = (obstacle.looks, Obstacle { looks: 0, ..obstacle });
            let new = Wait { obstacle, duration: Duration::ZERO, looks, silence: Duration::ZERO };
            match record.wait.filter(|wait| wait.obstacle == obstacle) {
                Some(old) => {
                    let silence =
                        if looks == old.looks { old.silence + passed } else { new.silence };
                    record.found = Some(Wait { duration: old.duration + passed, silence, ..new })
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
        waits.filter(|wait| wait.silence <= self.most_silence && !wait.duration.is_zero())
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

#[cfg(test)]
mod tests {
    use std::{
        mem::offset_of,
        sync::atomic::{AtomicU64, Ordering::Relaxed},
    };

    use wccl_core::{
        DataType, Operator,
        descriptor::{REPORT_WAITING, Report, Status},
        status::STATUS_WORDS,
    };

    use super::*;

    #[test]
    fn a_kernel_that_does_not_run_is_not_stuck() {
        let words = [const { AtomicU64::new(0) }; STATUS_WORDS];
        let set =
            |at: usize, word| words[(offset_of!(Status, reports) + at) / 8].store(word, Relaxed);
        let (operation, data_type, operator) = (Operation::Send, DataType::F32, Operator::Sum);
        let call = Signature { sequence: 0, operation, data_type, operator, root: 0, count: 1 };
        for (index, word) in call.to_words().into_iter().enumerate() {
            set(offset_of!(Report, ours) + 8 * index, word.into());
        }
        set(offset_of!(Report, state), 1 << 32 | u64::from(REPORT_WAITING));
        let mut waits = Waits::new(2, false);
        let stuck = [1, 2, 2, 2, 2, 3].map(|looks| {
            set(offset_of!(Report, theirs), looks);
            waits.update(StatusView(&words), Duration::from_millis(400));
            waits.stuck().count()
        });
        assert_eq!(stuck, [0, 1, 1, 1, 0, 1]);
    }
}
