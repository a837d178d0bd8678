//! The first failure of a communicator.

use std::sync::{Mutex, OnceLock};

use super::lock;
use crate::{Error, ErrorKind, Result, log};

type Hook = Box<dyn Fn() + Send + Sync>;

/// Healthy until the first error, which then stays.
pub(crate) struct Health {
    rank: usize,
    error: OnceLock<Error>,
    hooks: Mutex<Vec<Hook>>,
}

impl Health {
    pub fn new(rank: usize) -> Self {
        Self { rank, error: OnceLock::new(), hooks: Mutex::default() }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.error.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Records `error` unless there is one already, and returns the one that counts.
    #[cold]
    pub fn fail(&self, error: Error) -> Error {
        let mut first = false;
        let error = self.error.get_or_init(|| {
            first = true;
            error
        });
        if first {
            // Printed before the hooks let callers go on, and perhaps end the process.
            if error.kind() != ErrorKind::Aborted {
                log::error!("on rank {}: {error}", self.rank);
            }
            lock(&self.hooks).drain(..).for_each(|hook| hook());
        }
        error.clone()
    }

    /// Ends what is under way. Peers get an error once they wait for this rank.
    pub fn abort(&self) {
        let message = format_args!("the communicator was aborted on rank {}", self.rank);
        self.fail(Error::new(ErrorKind::Aborted, message).blaming(self.rank));
    }

    /// Runs `hook` once: at the first failure, or now if that is past. It must not block.
    pub fn on_failure(&self, hook: impl Fn() + Send + Sync + 'static) {
        let mut hooks = lock(&self.hooks);
        match self.error.get() {
            Some(_) => hook(),
            None => hooks.push(Box::new(hook)),
        }
    }
}
