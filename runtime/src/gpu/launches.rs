//! Asking about a communicator's launches, and waiting for them, from any thread.

use super::{context::Gpu, driver::abi::*, event::Event};
use crate::{Result, sync::lock};
use std::{
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

const YIELDING: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_micros(200);

/// Every launch and replay that an [`Order`](super::Order) has seen so far.
#[derive(Clone)]
pub(crate) struct Launches(Arc<Shared>);

struct Shared {
    gpu: &'static Gpu,
    latest: Event,
    /// Whether a [`Mark`] may want the next launch to record `cutoff`.
    wants_cutoff: AtomicBool,
    cutoff: Mutex<Weak<Cutoff>>,
}

/// The launches up to some moment.
pub(crate) struct Mark {
    launches: Launches,
    cutoff: Arc<Cutoff>,
}

impl Mark {
    pub fn has_passed(&self) -> Result<bool> {
        let Cutoff { event, is_recorded } = &*self.cutoff;
        Ok(self.launches.are_done()? || (is_recorded.load(Ordering::Acquire) && event.is_done()?))
    }
}

/// The start of the first eager launch after a mark. While a thread goes on launching, the latest
/// launch may never be seen done.
pub(super) struct Cutoff {
    pub event: Event,
    is_recorded: AtomicBool,
}

impl Cutoff {
    pub fn note_recorded(&self) {
        self.is_recorded.store(true, Ordering::Release);
    }
}

impl Launches {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let (wants_cutoff, cutoff) = Default::default();
        Ok(Self(Arc::new(Shared { gpu, latest: Event::new(gpu)?, wants_cutoff, cutoff })))
    }

    /// What each launch or graph records at its end.
    pub(super) fn event(&self) -> RawEvent {
        self.0.latest.raw
    }

    pub fn are_done(&self) -> Result<bool> {
        self.0.latest.is_done()
    }

    /// If they are done, records the event on a stream that is never destroyed. HIP 7.2 crashes on a
    /// graph that waits for an event whose stream is gone, as that of a warm-up may be.
    ///
    /// Nothing may launch meanwhile.
    pub(super) fn leave_last_stream(&self) -> Result<()> {
        if !self.are_done()? {
            return Ok(());
        }
        let gpu = self.0.gpu;
        // SAFETY: both are alive.
        gpu.call("record an event", |driver| unsafe {
            (driver.api.record_event)(self.event(), gpu.service)
        })?;
        self.wait()
    }

    /// Other threads can launch, and ask, meanwhile.
    pub fn wait(&self) -> Result<()> {
        if !self.0.gpu.driver.vendor.constants().locks_awaited_events {
            return self.0.latest.wait();
        }
        if self.are_done()? {
            return Ok(());
        }
        let (mark, start) = (self.mark()?, Instant::now());
        while !mark.has_passed()? {
            match start.elapsed() {
                waited if waited < YIELDING => thread::yield_now(),
                waited => thread::sleep((waited / 16).min(LONGEST_NAP)),
            }
        }
        Ok(())
    }

    pub fn mark(&self) -> Result<Mark> {
        let mut wanted = lock(&self.0.cutoff);
        let cutoff = match wanted.upgrade() {
            Some(cutoff) => cutoff,
            None => Arc::new(Cutoff { event: Event::new(self.0.gpu)?, is_recorded: false.into() }),
        };
        *wanted = Arc::downgrade(&cutoff);
        self.0.wants_cutoff.store(true, Ordering::Relaxed);
        Ok(Mark { launches: self.clone(), cutoff })
    }

    /// For an eager launch to record as it starts.
    #[inline]
    pub(super) fn take_cutoff(&self) -> Option<Arc<Cutoff>> {
        if !self.0.wants_cutoff.load(Ordering::Relaxed) {
            return None;
        }
        let mut wanted = lock(&self.0.cutoff);
        self.0.wants_cutoff.store(false, Ordering::Relaxed);
        std::mem::take(&mut *wanted).upgrade()
    }
}
