//! How one thread takes a launch's jobs from their start to their end.

use crate::executor::{Jobs, Machine, Progress, Stall};

/// How often a launch's only job is tried in one round.
const EAGER_TRIES: u32 = 8;

/// How far a launch has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Due,
    Running,
    Done,
}

impl Stage {
    /// Gives each job a turn, and returns whether any moved. `stalled` hears of those that cannot.
    /// With `spins`, a job that stalls is tried again at once.
    #[inline]
    pub fn advance(
        &mut self,
        jobs: &impl Jobs,
        machine: &mut impl Machine,
        spins: bool,
        mut stalled: impl FnMut(Stall),
    ) -> bool {
        if *self == Self::Due {
            (0..jobs.count()).for_each(|job| jobs.start(machine, job));
        }
        let (mut moved, tries) = (false, if jobs.count() == 1 { EAGER_TRIES } else { 1 });
        *self = Self::Done;
        for job in 0..jobs.count() {
            for tries_left in (0..tries).rev() {
                match jobs.advance(machine, job) {
                    Ok(Progress::Moved) => moved = true,
                    Ok(ended) => {
                        moved |= ended == Progress::Finished;
                        break;
                    }
                    Err(_) if spins && tries_left > 0 => {}
                    Err(stall) => {
                        stalled(stall);
                        *self = Self::Running;
                        break;
                    }
                }
                if tries_left == 0 {
                    *self = Self::Running;
                }
            }
        }
        moved
    }
}
