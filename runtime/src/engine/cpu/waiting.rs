//! A caller that waits spins, then lets other threads run, then sleeps ever longer.

use std::{
    hint,
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use crate::link::Fabric;

/// Runs on the thread of a CPU call each time that it is about to sleep. Python heeds signals there.
pub static BEFORE_NAP: OnceLock<fn()> = OnceLock::new();

#[derive(Default)]
pub(crate) struct Waiting {
    rounds: u32,
    since: Option<Instant>,
}

impl Waiting {
    const SPINS: u32 = 64;
    const YIELDING: Duration = Duration::from_micros(500);
    const LONGEST_NAP: Duration = Duration::from_millis(1);

    /// Called after each round of polls. `fabric` is that of a rank that is not done.
    pub fn after_round(&mut self, moved: bool, fabric: &Fabric) {
        match moved {
            true => *self = Self::default(),
            false => self.wait(fabric),
        }
    }

    fn wait(&mut self, fabric: &Fabric) {
        // A round that reads sockets takes as long as dozens that read memory.
        self.rounds = self.rounds.saturating_add(if fabric.has_network() { 2 } else { 1 });
        if self.rounds < Self::SPINS {
            return hint::spin_loop();
        }
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        match waited < Self::YIELDING {
            true => thread::yield_now(),
            false => {
                BEFORE_NAP.get().inspect(|hook| hook());
                fabric.nap((waited / 8).min(Self::LONGEST_NAP));
            }
        }
    }
}
