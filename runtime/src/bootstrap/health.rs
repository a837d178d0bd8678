//! The first failure of a communicator.

use std::sync::{
    Mutex,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use wccl_core::host::FirstFailure;

use super::net::generation;
use crate::sync::lock;
use crate::{Error, ErrorKind, Result, log};

type Hook = Box<dyn Fn() + Send + Sync>;

/// Healthy until the first error, which then stays.
pub(crate) struct Health {
    rank: usize,
    generation: u64,
    aborts: AtomicU32,
    hushed: AtomicBool,
    error: FirstFailure<Error>,
    hooks: Mutex<Vec<Hook>>,
}

impl Health {
    pub fn new(rank: usize) -> Self {
        let (aborts, hushed, error, hooks) = Default::default();
        Self { rank, generation: generation(), aborts, hushed, error, hooks }
    }

    /// While hushed it prints no error, since the program knows the ranks by other numbers.
    pub fn hush(&self, hushed: bool) {
        self.hushed.store(hushed, Ordering::SeqCst);
        _ = self.error.check().inspect_err(|error| self.print(error));
    }

    pub fn print(&self, error: &Error) {
        if error.kind() != ErrorKind::Aborted && !self.hushed.load(Ordering::SeqCst) {
            log::error!("on rank {}: {error}", self.rank);
        }
    }

    /// Whether this is the copy in a forked child, which has neither the threads nor the sockets,
    /// and must leave the memory that it shares with its parent alone.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.generation != generation()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(inherited());
        }
        self.error.check()
    }

    /// Records `error` unless there is one already, and returns the one that counts.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        if self.is_inherited() {
            return inherited();
        }
        self.error.record(error, |error| {
            // Printed before the hooks let callers go on, and perhaps end the process.
            self.print(error);
            lock(&self.hooks).drain(..).for_each(|hook| hook());
        })
    }

    /// Ends what is under way. Peers get an error once they wait for this rank.
    pub fn abort(&self) {
        self.aborts.fetch_add(1, Ordering::Relaxed);
        let message = format_args!("the communicator was aborted on rank {}", self.rank);
        self.fail(Error::new(ErrorKind::Aborted, message).blaming(self.rank));
    }

    /// Changes with each abort, so that one can end a shrink that began after a failure.
    pub fn aborts(&self) -> u32 {
        self.aborts.load(Ordering::Relaxed)
    }

    /// Runs `hook` once: at the first failure, or now if that is past. It must not block.
    pub fn on_failure(&self, hook: impl Fn() + Send + Sync + 'static) {
        let mut hooks = lock(&self.hooks);
        match self.error.check() {
            Err(_) => hook(),
            Ok(()) => hooks.push(Box::new(hook)),
        }
    }
}

#[cold]
fn inherited() -> Error {
    let message = "the communicator belongs to the process that this one was forked from";
    Error::new(ErrorKind::InvalidUsage, message)
}
