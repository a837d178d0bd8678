//! The thread that turns a stuck or failed call into an error that names the rank and the call.
//!
//! It reads what the executors write to the status block and what the mesh has heard, and posts a
//! bulletin of this rank's own calls. None of that is on a call's path, and none of it allocates
//! while all is well.

mod bulletin;
mod deadlock;
mod lateness;
mod verdict;
mod waits;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use bulletin::Bulletin;
use bulletin::Probe;
use deadlock::Deadlocks;
use verdict::Scene;
use waits::Waits;
use wccl_core::status::{STATUS_WORDS, StatusView};

use crate::{
    Device, Error, ErrorKind, Result,
    bootstrap::{Control, DROPPED_OFF, LATE, spawn, wire::Writer},
    config::Settings,
    log,
    sync::lock,
};

const TICK: Duration = Duration::from_millis(100);
/// After a mismatch, how long to wait for the bulletin that has the peer's side of it.
const HEARING: Duration = Duration::from_millis(400);

type Status = Arc<dyn AsRef<[AtomicU64; STATUS_WORDS]> + Send + Sync>;

struct Shared {
    control: Arc<Control>,
    status: Status,
    stop: AtomicBool,
}

/// Watches one rank until it is finished or dropped.
pub(crate) struct Watchdog {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Watchdog {
    /// The last step of joining. From now on any failure ends the executors' waits.
    pub fn start(
        control: Arc<Control>,
        status: Status,
        device: &Device,
        settings: &Settings,
    ) -> Result<Self> {
        control.finish_joining(settings.timeout);
        let weak = Arc::downgrade(&status);
        control.health().on_failure(move || {
            if let Some(status) = weak.upgrade() {
                StatusView((*status).as_ref()).abort();
            }
        });
        let mut rounds = Rounds {
            waits: Waits::new(control.size(), device.is_cpu()),
            writer: Writer(Vec::with_capacity(bulletin::ROOM)),
            deadlocks: Deadlocks::new(device.is_cpu())?,
            timeout: settings.timeout,
            warned: false,
        };
        let shared = Arc::new(Shared { control, status, stop: AtomicBool::new(false) });
        let watched = Arc::clone(&shared);
        let thread = spawn("wccl-watchdog", move || rounds.run(&watched))?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    /// The communicator's error. It is there as soon as a call has failed.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.shared.check()
    }

    /// Stops watching, and leaves the peers a last word on this rank's calls.
    pub fn finish(&self) -> Result<()> {
        let shared = &*self.shared;
        if shared.control.health().is_inherited() {
            return Ok(());
        }
        if let Some(thread) = lock(&self.thread).take() {
            shared.stop.store(true, Ordering::Relaxed);
            thread.thread().unpark();
            let _ = thread.join();
            shared.post(&mut Writer::default(), None);
            if let Some(error) = shared.survey(|scene| scene.other_calls()) {
                shared.control.health().fail(error);
            }
        }
        shared.check()
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.finish();
        // One that is left belongs to the parent of a fork.
        std::mem::forget(self.thread.get_mut().map(Option::take));
    }
}

impl Shared {
    fn status(&self) -> StatusView<'_> {
        StatusView((*self.status).as_ref())
    }

    #[inline]
    fn check(&self) -> Result<()> {
        let faulted = self.status().is_faulted();
        self.control.health().check()?;
        if faulted { Err(self.control.health().fail(self.explain_fault())) } else { Ok(()) }
    }

    fn survey<T>(&self, judge: impl FnOnce(&Scene<'_>) -> T) -> T {
        let (control, status) = (&*self.control, self.status());
        control.with_news(|news| judge(&Scene { control, status, news }))
    }

    fn post(&self, writer: &mut Writer, stalls: Option<(&Waits, Option<Probe>)>) {
        let (waits, probe) = stalls.unzip();
        let waits = waits.into_iter().flat_map(Waits::stuck);
        Bulletin::write(writer, self.status(), probe.flatten(), waits);
        self.control.post_bulletin(&writer.0);
    }

    /// An executor fails on its own only on a bad routing, or on the header of another call.
    #[cold]
    fn explain_fault(&self) -> Error {
        if let Some(error) = self.survey(|scene| scene.misrouting()) {
            return error;
        }
        let start = Instant::now();
        loop {
            self.post(&mut Writer::default(), None);
            let last_chance = start.elapsed() >= HEARING;
            let explained = self
                .survey(|scene| scene.other_calls().or_else(|| scene.other_header(last_chance)));
            match self.control.health().check().err().or(explained) {
                Some(error) => return error,
                None if last_chance => {
                    return Error::new(ErrorKind::Internal, "a call failed without saying why");
                }
                None => thread::sleep(TICK / 10),
            }
        }
    }
}

struct Rounds {
    waits: Waits,
    writer: Writer,
    deadlocks: Deadlocks,
    timeout: Option<Duration>,
    /// Of the present stall.
    warned: bool,
}

impl Rounds {
    fn run(&mut self, shared: &Shared) {
        let tick = self.timeout.map_or(TICK, |limit| (limit / 4).clamp(TICK / 10, TICK));
        let mut last = Instant::now();
        loop {
            thread::park_timeout(tick);
            if shared.stop.load(Ordering::Relaxed) || shared.check().is_err() {
                shared.check().err().into_iter().for_each(|error| self.deadlocks.end(&error));
                return shared.post(&mut self.writer, None);
            }
            // Time during which this process was stopped is not held against its peers.
            let passed = std::mem::replace(&mut last, Instant::now()).elapsed().min(3 * TICK);
            if let Err(error) = self.round(shared, passed) {
                shared.control.health().fail(error);
            }
        }
    }

    fn round(&mut self, shared: &Shared, passed: Duration) -> Result<()> {
        self.waits.update(shared.status(), passed);
        let probe = shared.survey(|scene| {
            self.waits.note(scene.news, passed);
            self.deadlocks.round(scene, &self.waits)
        });
        shared.post(&mut self.writer, Some((&self.waits, probe.clone().unwrap_or_default())));
        let in_vain = self.waits.in_vain(&shared.control).map(|wait| wait.obstacle);
        let error = shared.survey(|scene| {
            let dropped_off = || {
                in_vain.map(|wait| scene.needs(wait.peer, DROPPED_OFF, scene.current(wait.ours)))
            };
            let timed_out = || scene.timed_out(&self.waits, self.timeout?);
            scene
                .other_calls()
                .or_else(|| scene.departed(&self.waits))
                .or_else(dropped_off)
                .or_else(timed_out)
        });
        error.map_or(probe, Err)?;
        for wait in self.waits.stuck().filter(|wait| wait.duration >= TICK) {
            shared.control.keep_in_touch(wait.obstacle.peer)?;
        }
        let late = self.waits.longest().filter(|wait| wait.duration >= LATE);
        if let Some(wait) = late.filter(|_| !self.warned) {
            let report = shared.survey(|scene| scene.lateness(&self.waits, wait).report);
            log::warn!(
                "on rank {}: still waiting after {LATE:?} for {report}",
                shared.control.rank()
            );
        }
        self.warned = late.is_some();
        Ok(())
    }
}
