//! Holds a failed CPU call back until no peer works in its buffers.

use std::time::{Duration, Instant};

use wccl_core::{descriptor::Work, executor::Machine};

/// A peer that runs needs the time of one tile. One that is dead or stopped never answers.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Quitting {
    since: Option<Instant>,
}

impl Quitting {
    /// Gives up a collective that has started, and tells whether its output may be filled yet. It
    /// does not block, since the calling thread may be driving those peers too.
    #[cold]
    pub fn poll(&mut self, work: &Work, machine: &mut impl Machine) -> bool {
        let since = self.since.get_or_insert_with(|| {
            work.withdraw(machine);
            Instant::now()
        });
        if since.elapsed() < PATIENCE && work.has_guests(machine) {
            return false;
        }
        work.abandon(machine);
        true
    }
}
