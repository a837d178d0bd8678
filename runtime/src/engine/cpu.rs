//! Runs launches on the calling thread.

use std::{
    hint,
    mem::offset_of,
    thread,
    time::{Duration, Instant},
};

use wccl_core::{
    descriptor::Status,
    executor::{self, Jobs, Machine, Progress, Stall},
    plan::Collective,
};

use super::{Agenda, Content, Descriptors, host::Host};
use crate::{Result, bootstrap::Health, link::Fabric};

/// One rank's way through an agenda.
pub(crate) struct CpuExecutor {
    host: Host,
    /// The launch under way or due, and how many of its jobs are under way.
    launch: usize,
    running: u32,
    /// The call whose plan the descriptors hold, if that can run again as it is.
    planned: Option<Collective>,
    stall: Option<Stall>,
    reported: Option<Stall>,
}

impl CpuExecutor {
    /// How often a launch's only job is tried in one turn.
    const EAGER_TRIES: u32 = 8;

    pub fn new() -> Self {
        let host = Host::new();
        Self { host, launch: 0, running: 0, planned: None, stall: None, reported: None }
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
        let moved = match health.check().and_then(|()| self.turn(descriptors, agenda)) {
            Ok(moved) => moved | descriptors.fabric.pump(),
            Err(error) => {
                // SAFETY: the caller's promise.
                unsafe { self.poison(descriptors, agenda) };
                return Err(health.fail(error));
            }
        };
        let stuck = self.stall.as_ref().filter(|stall| stall.theirs.is_some() || waiting.is_long());
        if stuck != self.reported.as_ref() {
            self.report(stuck.copied(), descriptors.work.executor.status);
        }
        if self.is_done(agenda) {
            descriptors.fabric.kick();
        }
        Ok(moved)
    }

    #[cold]
    fn report(&mut self, stuck: Option<Stall>, status: u64) {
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

    fn turn(&mut self, descriptors: &mut Descriptors, agenda: &Agenda) -> Result<bool> {
        let content = &agenda.launches[self.launch].content;
        let repeats = matches!(content, Content::Plan(call) if self.planned.as_ref() == Some(call));
        if self.running == 0 && !repeats {
            self.load(descriptors, content, agenda)?;
        }
        // Over a network nothing arrives until the caller has pumped.
        let spins = !descriptors.fabric.has_network();
        let moved = match content {
            Content::Plan(_) => self.advance(&descriptors.work, spins),
            Content::Messages(..) => self.advance(&descriptors.batch(), spins),
        };
        self.host.reclaim();
        self.launch += usize::from(self.running == 0);
        Ok(moved || self.running == 0)
    }

    fn load(&mut self, to: &mut Descriptors, content: &Content, agenda: &Agenda) -> Result<()> {
        self.planned = None;
        to.load(content, &agenda.messages, None)?;
        let (work, host) = (&to.work, &mut self.host);
        host.prepare(&to.fabric, matches!(content, Content::Plan(_)).then_some(work));
        match content {
            Content::Plan(call) => self.planned = (!to.may_offer).then_some(*call),
            Content::Messages(_, Some(call)) => {
                let (status, track) = (work.executor.status, to.collectives_track());
                executor::announce(host, status, track, call.what(), call.count);
            }
            Content::Messages(_, None) => {}
        }
        Ok(())
    }

    fn advance(&mut self, jobs: &impl Jobs, spins: bool) -> bool {
        if self.running == 0 {
            (0..jobs.count()).for_each(|job| jobs.start(&mut self.host, job));
        }
        let (mut moved, tries) = (false, if jobs.count() == 1 { Self::EAGER_TRIES } else { 1 });
        (self.running, self.stall) = (0, None);
        for job in 0..jobs.count() {
            for tries_left in (0..tries).rev() {
                match jobs.advance(&mut self.host, job) {
                    Ok(Progress::Moved) => moved = true,
                    Ok(ended) => {
                        moved |= ended == Progress::Finished;
                        break;
                    }
                    Err(_) if spins && tries_left > 0 => {}
                    Err(stall) => {
                        let tells_more =
                            |first: Stall| first.theirs.is_none() && stall.theirs.is_some();
                        if self.stall.is_none_or(tells_more) {
                            self.stall = Some(stall);
                        }
                        self.running += 1;
                        break;
                    }
                }
                self.running += u32::from(tries_left == 0);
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
