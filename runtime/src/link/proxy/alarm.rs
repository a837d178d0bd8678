//! Waking a proxy's thread, with a system call only if it sleeps.

use std::sync::atomic::{AtomicBool, Ordering::*};

use crate::{Result, bootstrap::Waker};

pub(super) struct Alarm {
    pub waker: Waker,
    is_set: AtomicBool,
}

impl Alarm {
    pub fn new() -> Result<Self> {
        Ok(Self { waker: Waker::new()?, is_set: AtomicBool::new(false) })
    }

    /// For a thread that wants to be woken from `sleep`.
    pub fn set_during<T>(&self, sleep: impl FnOnce() -> T) -> T {
        self.is_set.store(true, SeqCst);
        let outcome = sleep();
        self.is_set.store(false, Relaxed);
        outcome
    }

    /// Returns whether it was set.
    pub fn ring(&self) -> bool {
        let was_set = self.is_set.load(SeqCst) && self.is_set.swap(false, SeqCst);
        if was_set {
            self.waker.wake();
        }
        was_set
    }
}
