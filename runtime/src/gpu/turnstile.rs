//! Keeps ranks that share a GPU from giving their streams the same hardware queue.
//!
//! CUDA picks a queue when a stream first launches, and again once other streams have taken it over.
//! Threads that launch at the same moment may get the same one. Then a rank's kernel can be stuck
//! behind the second kernel of a peer, whose first is waiting for it.

use std::{
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

/// A launch on a full stream blocks, and may be waiting for a thread that wants to pass.
const PATIENCE: Duration = Duration::from_millis(50);

/// While it is held, no other thread passes.
pub(super) type Pass<'a> = Option<MutexGuard<'a, ()>>;

#[derive(Default)]
pub(super) struct Turnstile {
    is_on: AtomicBool,
    inside: Mutex<()>,
}

impl Turnstile {
    pub fn switch_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn pass(&self) -> Pass<'_> {
        let deadline = self.is_on().then(|| Instant::now() + PATIENCE)?;
        loop {
            let pass = self.inside.try_lock().ok();
            if pass.is_some() || Instant::now() > deadline {
                return pass;
            }
            thread::yield_now();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_stays_inside_holds_up_others_but_does_not_stop_them() {
        let turnstile = Turnstile::default();
        assert!(turnstile.pass().is_none());
        turnstile.switch_on();
        let (first, begun) = (turnstile.pass(), Instant::now());
        assert!(first.is_some() && turnstile.pass().is_none());
        assert!(begun.elapsed() >= PATIENCE);
        drop(first);
        assert!(turnstile.pass().is_some());
    }
}
