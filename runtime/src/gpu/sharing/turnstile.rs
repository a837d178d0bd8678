//! Keeps ranks that share a GPU from giving their streams the same hardware queue.
//!
//! CUDA picks a queue when a stream first launches, and again once other streams have taken it over.
//! Threads that launch at the same moment may get the same one. Then a rank's kernel can be stuck
//! behind the second kernel of a peer, whose first is waiting for it.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crate::{gpu::driver::abi::RawStream, sync::lock};

/// A launch on a full stream blocks, and may be waiting for a thread that wants to pass.
const PATIENCE: Duration = Duration::from_millis(50);
/// A stream that has launched this lately is taken to have its hardware queue still.
const LATELY: Duration = Duration::from_micros(100);

#[derive(Default)]
pub struct Turnstile {
    is_on: AtomicBool,
    /// When the pass that is out was given.
    taken: Mutex<Option<Instant>>,
}

/// Keeps other threads out until it is dropped, or has been held too long.
pub struct Pass<'a>(&'a Turnstile, Instant);

impl Turnstile {
    pub(super) fn switch_on(&self) {
        self.is_on.store(true, Relaxed);
    }

    fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// `None` while it is off.
    pub fn pass(&self) -> Option<Pass<'_>> {
        while self.is_on() {
            let mut taken = lock(&self.taken);
            if taken.is_none_or(|then| then.elapsed() >= PATIENCE) {
                return Some(Pass(self, *taken.insert(Instant::now())));
            }
            drop(taken);
            thread::yield_now();
        }
        None
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        lock(&self.0.taken).take_if(|then| *then == self.1);
    }
}

/// Where and when a communicator's last eager turn ended, if the turnstile is on.
#[derive(Default)]
pub struct LastTurn(Option<(RawStream, Instant)>);

impl LastTurn {
    /// Calls in a quick row skip the turnstile, or ranks would queue there for each.
    pub fn pass<'a>(&self, at: &'a Turnstile, stream: RawStream, is_new: bool) -> Option<Pass<'a>> {
        let follows = |(last, then): (_, Instant)| last == stream && then.elapsed() < LATELY;
        if !is_new && self.0.is_some_and(follows) { None } else { at.pass() }
    }

    pub fn end(&mut self, at: &Turnstile, stream: RawStream) {
        if at.is_on() {
            self.0 = Some((stream, Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_that_is_held_too_long_goes_to_the_next_thread() {
        let turnstile = Turnstile::default();
        assert!(turnstile.pass().is_none());
        turnstile.switch_on();
        let (first, second) = (turnstile.pass().unwrap(), turnstile.pass().unwrap());
        assert!(second.1 - first.1 >= PATIENCE);
        drop(first);
        assert_eq!(*lock(&turnstile.taken), Some(second.1));
        drop(second);
        assert_eq!(*lock(&turnstile.taken), None);
    }
}
