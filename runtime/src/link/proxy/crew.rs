//! The threads that share the long steps with a proxy's own.
//!
//! One core copies about 2 GB/s each way through a socket, and two threads on one socket wait for
//! its lock. So each helper has sockets of its own, called *lanes*. It takes a long step whenever a
//! lane has room, and sleeps when the link is too slow to keep it busy.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{outgoing::LONG_STEP_BYTES, roster::Roster, spinner::Spinner};
use crate::{
    Result,
    bootstrap::{MAX_DATA_SOCKETS, spawn},
    sync::lock,
};

/// The links that collectives use share this many lanes, and the others get a share of as many.
const LANES: usize = 24;
/// Longer than the gap between two tiles or two calls, which a wake-up would double.
const SPIN: Duration = Duration::from_micros(200);

/// How many threads move the data of a GPU rank, if this many ranks share the cores.
pub(in crate::link) fn threads_for(ranks_here: usize) -> usize {
    share_of(thread::available_parallelism().map_or(1, usize::from), ranks_here)
}

/// Each rank's caller keeps a core. A thread without one would wait milliseconds for those that spin.
fn share_of(cores: usize, ranks: usize) -> usize {
    (cores / ranks).saturating_sub(1).clamp(1, MAX_DATA_SOCKETS)
}

#[derive(Default)]
struct Helpers {
    rosters: Vec<Arc<Roster>>,
    threads: Vec<JoinHandle<()>>,
    lanes: usize,
}

pub(super) struct Crew {
    size: usize,
    helpers: Mutex<Helpers>,
    stopping: Arc<AtomicBool>,
}

impl Crew {
    pub fn new(size: usize) -> Self {
        Self { size, helpers: Mutex::default(), stopping: Arc::default() }
    }

    /// For each of this many links.
    pub fn lanes_for(&self, links: usize) -> usize {
        self.size.min(LANES / links)
    }

    /// The rosters for the lanes of one link. A helper starts when it gets its first.
    pub fn assign(&self, lanes: usize) -> Result<Vec<Arc<Roster>>> {
        let helpers = &mut *lock(&self.helpers);
        let next = |_| {
            let turn = helpers.lanes % self.size;
            if turn == helpers.rosters.len() {
                let roster = Arc::new(Roster::new(2 * LANES, true)?);
                let (served, stopping) = (roster.clone(), self.stopping.clone());
                helpers.threads.push(spawn("wccl-lane", move || serve(&served, &stopping))?);
                helpers.rosters.push(roster);
            }
            helpers.lanes += 1;
            Ok(helpers.rosters[turn].clone())
        };
        (0..lanes).map(next).collect()
    }

    pub fn stop(&self) {
        self.stopping.store(true, Relaxed);
        let helpers = &mut *lock(&self.helpers);
        helpers.rosters.iter().for_each(|roster| roster.alarm.waker.wake());
        helpers.threads.drain(..).for_each(|thread| _ = thread.join());
    }

    /// Does a round for each helper, once they have stopped.
    pub fn stand_in(&self) -> usize {
        match self.stopping.load(Relaxed) {
            true => lock(&self.helpers).rosters.iter().map(|roster| roster.round()).sum(),
            false => 0,
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(roster: &Roster, stopping: &AtomicBool) {
    let (mut spinner, mut on_waking) = (Spinner::new(), 0);
    while !stopping.load(Relaxed) {
        let moved = std::mem::take(&mut on_waking) + roster.round();
        if spinner.is_idle(moved >= LONG_STEP_BYTES, SPIN) && moved == 0 {
            let sleep = || roster.sleep(Duration::MAX);
            // With a full socket it would be woken for nothing, in place of another.
            on_waking = if roster.has_backlog() { sleep() } else { roster.alarm.set_during(sleep) };
        }
    }
}

#[test]
fn threads_follow_the_cores_that_a_rank_has() {
    let hosts = [(1, 1), (2, 1), (3, 2), (4, 2), (16, 2), (16, 4), (16, 8), (32, 1), (128, 8)];
    assert_eq!(hosts.map(|(cores, ranks)| share_of(cores, ranks)), [1, 1, 1, 1, 7, 3, 1, 8, 8]);
}
