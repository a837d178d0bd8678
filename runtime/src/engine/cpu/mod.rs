//! Runs launches on the calling threads.
//!
//! A thread waits for another only where they need the same FIFOs: a rank's collectives keep their
//! order, and so do its sends to one peer and its receives from one.

mod host;
mod quitting;
mod reports;
mod runner;
mod tickets;
mod waiting;

use std::{sync::Mutex, thread, time::Duration};

use self::{
    reports::Board,
    runner::{Runner, Shared},
    tickets::Lines,
};
pub use waiting::BEFORE_NAP;
pub(crate) use waiting::Waiting;

use super::{Agenda, Descriptors};
use crate::{Result, bootstrap::Health, error::closed, link::Fabric, sync::lock};

pub(crate) struct CpuEngine {
    /// `None` once closed.
    pool: Mutex<Option<Pool>>,
    shared: Shared,
}

/// It grows to the most threads that have been inside calls at once.
struct Pool {
    model: Descriptors,
    #[allow(clippy::vec_box, reason = "each call takes one out and puts it back")]
    idle: Vec<Box<Seat>>,
    taken: usize,
    is_closing: bool,
}

/// What one calling thread works with.
struct Seat {
    runner: Runner,
    /// For calls outside groups.
    agenda: Agenda,
}

impl Seat {
    fn new(descriptors: &Descriptors) -> Box<Self> {
        Box::new(Self { runner: Runner::new(descriptors.clone()), agenda: Agenda::default() })
    }
}

impl CpuEngine {
    pub fn new(model: Descriptors) -> Self {
        let shared = Shared { lines: Lines::new(model.agreed.ranks), board: Board::new() };
        let pool = Pool { idle: vec![Seat::new(&model)], model, taken: 0, is_closing: false };
        Self { pool: Mutex::new(Some(pool)), shared }
    }

    #[inline]
    pub fn enter(&self) -> Result<Run<'_>> {
        let mut pool = lock(&self.pool);
        let pool = pool.as_mut().filter(|pool| !pool.is_closing).ok_or_else(closed)?;
        let seat = pool.idle.pop().unwrap_or_else(|| Seat::new(&pool.model));
        pool.taken += 1;
        Ok(Run { engine: self, seat: Some(seat) })
    }

    /// Refuses new calls, and waits for those under way.
    pub fn drain(&self) {
        let is_busy = |pool: &mut Pool| {
            pool.is_closing = true;
            pool.taken > 0
        };
        while lock(&self.pool).as_mut().is_some_and(is_busy) {
            thread::sleep(Duration::from_micros(200));
        }
    }

    /// Returns whether it was open.
    pub fn close(&self) -> bool {
        self.drain();
        lock(&self.pool).take().is_some()
    }

    pub fn forget(&mut self) {
        std::mem::forget(self.pool.get_mut().map(Option::take));
    }
}

/// One thread's stay in one rank.
pub(crate) struct Run<'a> {
    engine: &'a CpuEngine,
    /// `None` only while it is dropped.
    seat: Option<Box<Seat>>,
}

impl Run<'_> {
    #[inline]
    fn seat(&mut self) -> &mut Seat {
        self.seat.as_mut().expect("a run has its seat")
    }

    /// Runs the one call that `describe` puts on an agenda.
    ///
    /// # Safety
    /// Its buffers are valid.
    #[inline]
    pub unsafe fn call(
        mut self,
        health: &Health,
        describe: impl FnOnce(&mut Agenda) -> Result<()>,
    ) -> Result<()> {
        let (engine, Seat { runner, agenda }) = (self.engine, self.seat());
        describe(agenda)?;
        runner.prepare(agenda)?;
        runner.begin(&engine.shared, agenda);
        let mut waiting = Waiting::default();
        loop {
            // SAFETY: the caller's promise.
            let moved = unsafe { runner.poll(&engine.shared, agenda, health) }?;
            if runner.is_done() {
                return Ok(());
            }
            waiting.after_round(moved, runner.fabric());
        }
    }

    /// To be called once for a sealed agenda. Nothing has begun if it fails.
    pub fn prepare(&mut self, agenda: &mut Agenda) -> Result<()> {
        self.seat().runner.prepare(agenda)
    }

    /// From now on it must be polled until it is done, as other threads may wait for that.
    pub fn begin(&mut self, agenda: &Agenda) {
        let engine = self.engine;
        self.seat().runner.begin(&engine.shared, agenda);
    }

    /// # Safety
    /// As for [`Runner::poll`].
    pub unsafe fn poll(&mut self, agenda: &Agenda, health: &Health) -> Result<bool> {
        let engine = self.engine;
        // SAFETY: the caller's promise.
        unsafe { self.seat().runner.poll(&engine.shared, agenda, health) }
    }

    /// The turn of the launch that is under way or due.
    pub fn turn(&self, agenda: &Agenda) -> Option<usize> {
        agenda.launches.get(self.seat.as_ref()?.runner.launch()).map(|launch| launch.turn)
    }

    /// The links to wait on, unless it is done.
    pub fn awaited(&self) -> Option<&Fabric> {
        let runner = &self.seat.as_ref()?.runner;
        (!runner.is_done()).then(|| runner.fabric())
    }
}

impl Drop for Run<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(pool) = &mut *lock(&self.engine.pool) {
            pool.idle.extend(self.seat.take());
            pool.taken -= 1;
        }
    }
}
