//! Spinning politely for a while after the last activity.

use std::{
    thread,
    time::{Duration, Instant},
};

const ROUNDS_PER_YIELD: u32 = 32;

pub(super) struct Spinner {
    idle_rounds: u32,
    pub idle_since: Instant,
}

impl Spinner {
    pub fn new() -> Self {
        Self { idle_rounds: 0, idle_since: Instant::now() }
    }

    /// Notes one round, and returns whether there has been nothing to do for `limit`.
    pub fn is_idle(&mut self, active: bool, limit: Duration) -> bool {
        if active {
            *self = Self::new();
            return false;
        }
        if self.idle_since.elapsed() >= limit {
            return true;
        }
        self.idle_rounds += 1;
        if self.idle_rounds.is_multiple_of(ROUNDS_PER_YIELD) {
            thread::yield_now();
        }
        false
    }
}
