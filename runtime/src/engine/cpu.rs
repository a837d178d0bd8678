//! Runs launches on the calling thread.

use std::{
    hint,
    mem::offset_of,
    sync::atomic::{AtomicU64, Ordering, fence},
    thread,
    time::{Duration, Instant},
};

use wccl_core::{
    descriptor::Status,
    executor::{self, Jobs, Machine, Progress, SCRATCH_BYTES, Stall},
    fold::Fold,
};

use super::{Agenda, Content, Descriptors};
use crate::{Result, bootstrap::Health, cpu, link::Fabric};

/// The process's own memory. Addresses come from checked calls and from the rank's links.
struct Host {
    scratch: Box<[AtomicU64]>,
}

impl Host {
    #[inline]
    fn word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: the executor names only aligned words of the rank's mailboxes, tracks, status
        // and scratch, which the engine keeps mapped.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }
}

impl Machine for Host {
    #[inline]
    fn load(&mut self, address: u64) -> u64 {
        self.word(address).load(Ordering::Relaxed)
    }

    #[inline]
    fn store(&mut self, address: u64, word: u64) {
        self.word(address).store(word, Ordering::Relaxed);
    }

    #[inline]
    fn release(&mut self) {
        fence(Ordering::Release);
    }

    #[inline]
    fn acquire(&mut self) {
        fence(Ordering::Acquire);
    }

    #[inline]
    fn fold(&mut self, fold: &Fold) {
        // SAFETY: the caller vouched for its buffers, and the protocol gives this rank the slots.
        unsafe { cpu::fold(fold) }
    }

    #[inline]
    fn scratch(&self) -> u64 {
        self.scratch.as_ptr() as u64
    }
}

/// One rank's way through an agenda.
pub(crate) struct CpuExecutor {
    host: Host,
    /// The launch under way or due, and how many of its jobs are under way.
    launch: usize,
    running: u32,
    stall: Option<Stall>,
    reported: Option<Stall>,
}

impl CpuExecutor {
    const EAGER_TRIES: u32 = 8;

    pub fn new() -> Self {
        let scratch = (0..SCRATCH_BYTES / 8).map(|_| AtomicU64::new(0)).collect();
        Self { host: Host { scratch }, launch: 0, running: 0, stall: None, reported: None }
    }

    pub fn begin(&mut self) {
        (self.launch, self.running) = (0, 0);
    }

    pub fn is_done(&self, agenda: &Agenda) -> bool {
        self.launch == agenda.launches.len()
    }

    /// Gives every job a turn, and returns whether any moved. After a failure it fills the outputs
    /// that are still due with ones.
    ///
    /// # Safety
    /// The agenda's buffers are valid.
    pub unsafe fn poll(
        &mut self,
        descriptors: &mut Descriptors,
        agenda: &Agenda,
        health: &Health,
        waiting: &Waiting,
    ) -> Result<bool> {
        if self.is_done(agenda) {
            return Ok(false);
        }
        let status = descriptors.work.executor.status;
        let moved = match health.check().and_then(|()| self.turn(descriptors, agenda)) {
            Ok(moved) => moved | descriptors.fabric.pump(),
            Err(error) => {
                // SAFETY: the caller's promise.
                unsafe { self.poison(descriptors, agenda) };
                return Err(health.fail(error));
            }
        };
        let stuck = self.stall.filter(|stall| stall.theirs.is_some() || waiting.is_long());
        if stuck != self.reported {
            Stall::withdraw(&mut self.host, status, 0);
            if let Some(stall) = stuck {
                stall.report(&mut self.host, status, 0);
                if stall.theirs.is_some() {
                    self.host.release();
                    self.host.store(status + offset_of!(Status, faulted) as u64, 1);
                }
            }
            self.reported = stuck;
        }
        if self.is_done(agenda) {
            descriptors.fabric.kick();
        }
        Ok(moved)
    }

    fn turn(&mut self, descriptors: &mut Descriptors, agenda: &Agenda) -> Result<bool> {
        let content = &agenda.launches[self.launch].content;
        if self.running == 0 {
            descriptors.load(content, &agenda.messages, None)?;
            if let Content::Messages(_, Some(call)) = content {
                let (status, track) =
                    (descriptors.work.executor.status, descriptors.collectives_track());
                executor::announce(&mut self.host, status, track, call.what(), call.count);
            }
        }
        // Over a network nothing arrives until the caller has pumped.
        let spins = !descriptors.fabric.has_network();
        let moved = match content {
            Content::Plan(_) => self.advance(&descriptors.work, spins),
            Content::Messages(..) => self.advance(&descriptors.batch(), spins),
        };
        self.launch += usize::from(self.running == 0);
        Ok(moved || self.running == 0)
    }

    fn advance(&mut self, jobs: &impl Jobs, spins: bool) -> bool {
        if self.running == 0 {
            (0..jobs.count()).for_each(|job| jobs.start(&mut self.host, job));
        }
        let mut moved = false;
        (self.running, self.stall) = (0, None);
        for job in 0..jobs.count() {
            // A step that follows at once need not wait for the next round.
            let mut progress = jobs.advance(&mut self.host, job);
            if jobs.count() == 1 {
                for _ in 0..Self::EAGER_TRIES {
                    moved |= progress == Ok(Progress::Moved);
                    if matches!(progress, Ok(Progress::Finished | Progress::Idle))
                        || (progress.is_err() && !spins)
                    {
                        break;
                    }
                    progress = jobs.advance(&mut self.host, job);
                }
            }
            match progress {
                Ok(progress) => {
                    moved |= progress != Progress::Idle;
                    self.running += u32::from(progress == Progress::Moved);
                }
                Err(stall) => {
                    self.running += 1;
                    if self
                        .stall
                        .is_none_or(|first| first.theirs.is_none() && stall.theirs.is_some())
                    {
                        self.stall = Some(stall);
                    }
                }
            }
        }
        moved
    }

    /// # Safety
    /// The agenda's buffers are valid.
    unsafe fn poison(&mut self, descriptors: &Descriptors, agenda: &Agenda) {
        if self.running > 0 && matches!(agenda.launches[self.launch].content, Content::Plan(_)) {
            descriptors.work.withdraw(&mut self.host);
        }
        let fill = |output: u64, bytes: u64| {
            if output != 0 {
                // SAFETY: an output of a checked call.
                unsafe { (output as *mut u8).write_bytes(0xFF, bytes as usize) }
            }
        };
        for launch in &agenda.launches[self.launch..] {
            match &launch.content {
                Content::Plan(call) => {
                    fill(call.output, call.output_bytes(descriptors.rank, descriptors.agreed.ranks))
                }
                Content::Messages(range, _) => agenda.messages[range.clone()]
                    .iter()
                    .for_each(|message| fill(message.transfer.output, message.transfer.bytes)),
            }
        }
        self.launch = agenda.launches.len();
    }
}

/// Spins, then lets other threads run, then sleeps ever longer.
#[derive(Default)]
pub(crate) struct Waiting {
    rounds: u32,
    since: Option<Instant>,
    waited: Duration,
}

impl Waiting {
    const SPINS: u32 = 64;
    const YIELDING: Duration = Duration::from_micros(500);
    const LONGEST_NAP: Duration = Duration::from_millis(1);

    /// Whether the watchdog should hear of it.
    fn is_long(&self) -> bool {
        self.waited >= Self::LONGEST_NAP
    }

    /// Called after each round of polls. `descriptors` are those of a rank that is not done.
    pub fn after_round(&mut self, moved: bool, descriptors: &Descriptors) {
        match moved {
            true => *self = Self::default(),
            false => self.wait(&descriptors.fabric),
        }
    }

    fn wait(&mut self, fabric: &Fabric) {
        // A round that reads sockets takes as long as dozens that read memory.
        self.rounds = self.rounds.saturating_add(if fabric.has_network() { 2 } else { 1 });
        if self.rounds < Self::SPINS {
            return hint::spin_loop();
        }
        self.waited = self.since.get_or_insert_with(Instant::now).elapsed();
        match self.waited < Self::YIELDING {
            true => thread::yield_now(),
            false => fabric.nap((self.waited / 8).min(Self::LONGEST_NAP)),
        }
    }
}
