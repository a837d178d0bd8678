//! Cycles of waits that can never resolve.
//!
//! A wait is *cornered* if nothing else can run before it ends: on a GPU, because a communicator's
//! launches follow each other; on the CPU, if only it can wake the program's other threads. Whoever is
//! cornered posts a probe that is newer than any it has seen, and passes on a newer one from the
//! peer that it waits for. In a cycle the newest comes back (Mitchell and Merritt, 1984).

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use wccl_core::{signature::Signature, status::Obstacle};

use super::{
    bulletin::Probe,
    verdict::Scene,
    waits::{Waits, is_transfer},
};
use crate::{Error, ErrorKind, Result, bootstrap::random, sync::lock, threads::Census};

const CYCLE: &str = "the ranks wait for each other, and none can go on";
/// How long a wait lasts before it takes part.
const SETTLING: Duration = Duration::from_secs(2);
/// A watchdog that has not looked for this long has ended.
const LAPSE: Duration = Duration::from_secs(1);

/// The one wait that something cornered follows.
struct Chase {
    /// The name of the watchdog that sees it.
    watchdog: u64,
    obstacle: Obstacle,
    seen_at: Instant,
    own: Probe,
    posted: Probe,
}

struct Waiter {
    chase: Option<Chase>,
    highest_age: u64,
    /// When its wait was ended as part of a cycle.
    released_at: Option<Instant>,
}

const FREE: Waiter = Waiter { chase: None, highest_age: 0, released_at: None };
/// The thread of the CPU ranks. A cycle may pass through several of their communicators.
static THREAD: Mutex<Waiter> = Mutex::new(FREE);

/// One watchdog's part.
pub struct Deadlocks {
    name: u64,
    /// `None` for a CPU rank.
    gpu: Option<Waiter>,
    census: Census,
}

impl Deadlocks {
    pub fn new(is_cpu: bool) -> Result<Self> {
        let name = u64::from_le_bytes(random()?);
        Ok(Self { name, gpu: (!is_cpu).then_some(FREE), census: Census::default() })
    }

    /// The probe to post, or the deadlock.
    pub fn round(&mut self, scene: &Scene<'_>, waits: &Waits) -> Result<Option<Probe>> {
        let is_telling = |Obstacle { peer, ours, .. }: Obstacle| {
            is_transfer(ours) || scene.is_before(peer, scene.current(ours))
        };
        let settled = waits.stuck().filter(|wait| wait.duration >= SETTLING);
        let mut obstacle = settled.map(|wait| wait.obstacle).min_by_key(|&one| !is_telling(one));
        let mut thread = None;
        let waiter = match &mut self.gpu {
            Some(waiter) => waiter,
            None => {
                obstacle = obstacle.filter(|_| self.census.finds_one_awake());
                &mut **thread.insert(lock(&THREAD))
            }
        };
        // The rest of that cycle may be waiting on other communicators, and has to hear of it too.
        if waiter.released_at.is_some_and(|since| since.elapsed() < LAPSE)
            && let Some((peer, call)) = scene.cornered_by_us()
        {
            let (rank, name) = (scene.control.rank(), scene.control.name(peer));
            let message = format_args!(
                "{CYCLE}: {name} waits in {call} for rank {rank}, which was waiting on another \
                 communicator"
            );
            return Err(Error::new(ErrorKind::Mismatch, message).blaming(rank));
        }
        waiter.chase.take_if(|chase| match chase.watchdog == self.name {
            true => Some(chase.obstacle) != obstacle,
            false => chase.seen_at.elapsed() > LAPSE,
        });
        // What is still on its way may end a peer's wait.
        let is_quiet =
            || scene.news.iter().flat_map(|news| news.data()).all(|d| d.unconfirmed() == 0);
        if let Some(chase) = waiter.chase.as_ref().filter(|chase| chase.watchdog != self.name) {
            // What follows a collective on this communicator goes on without the other.
            return Ok((!waits.has_collective() && is_quiet()).then_some(chase.posted));
        }
        let Some(obstacle) = obstacle.filter(|_| is_quiet()) else { return Ok(None) };
        let mut theirs = scene.bulletin(obstacle.peer).and_then(|b| b.probe).unwrap_or_default();
        theirs.is_telling |= is_telling(obstacle);
        waiter.highest_age = waiter.highest_age.max(theirs.age);
        let chase = waiter.chase.get_or_insert_with(|| {
            waiter.highest_age += 1;
            let own = Probe { age: waiter.highest_age, origin: self.name, is_telling: false };
            Chase { watchdog: self.name, obstacle, seen_at: Instant::now(), own, posted: own }
        });
        if theirs == (Probe { is_telling: true, ..chase.own }) {
            return Err(scene.deadlock(obstacle));
        }
        (chase.posted, chase.seen_at) = (chase.posted.max(theirs), Instant::now());
        Ok(Some(chase.posted))
    }

    /// Takes note of what has ended the communicator.
    pub fn end(&self, error: &Error) {
        let mut thread = lock(&THREAD);
        let was_chasing = thread.chase.take_if(|chase| chase.watchdog == self.name).is_some();
        if was_chasing && error.to_string().starts_with(CYCLE) {
            thread.released_at = Some(Instant::now());
        }
    }
}

impl Scene<'_> {
    /// A peer that posts a probe and waits for this rank, with its call.
    fn cornered_by_us(&self) -> Option<(usize, Signature)> {
        (0..self.news.len()).find_map(|peer| {
            let mut waits =
                self.bulletin(peer).filter(|bulletin| bulletin.probe.is_some())?.waits();
            waits.find(|&(awaited, _)| awaited == self.control.rank()).map(|(_, call)| (peer, call))
        })
    }

    fn deadlock(&self, Obstacle { peer, ours, .. }: Obstacle) -> Error {
        let (rank, name, call) = (self.control.rank(), self.control.name(peer), self.current(ours));
        let message = format_args!(
            "{CYCLE}: rank {rank} waits in {call} for \
             {name}{}",
            self.last_calls()
        );
        Error::new(ErrorKind::Mismatch, message).blaming(peer)
    }
}
