//! What an `ncclComm_t` points to.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Condvar, Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use wccl::{Communicator, Config, Error, Registration, Result};
use wccl_boundary::{Operators, Owners, argument::null, lock, tally::Counter};

use crate::{abi::VERSION, result::misuse};

/// Slots are never freed, so a watchdog that polls while another thread aborts gets an error and
/// not a crash. A slot rests this many destructions before it is used again.
const RESTING_SLOTS: usize = 64;

type Slot = Mutex<Option<Arc<Comm>>>;

static FREE_SLOTS: Mutex<VecDeque<&'static Slot>> = Mutex::new(VecDeque::new());

/// `ncclComm_t`. One that is not null came from [`Handle::new`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Handle(Option<&'static Slot>);

impl Handle {
    pub(crate) const NULL: Self = Self(None);

    pub(crate) fn new(comm: Arc<Comm>) -> Self {
        let mut free = lock(&FREE_SLOTS);
        let rested = if free.len() > RESTING_SLOTS { free.pop_front() } else { None };
        let slot = rested.unwrap_or_else(|| Box::leak(Box::default()));
        *lock(slot) = Some(comm);
        Self(Some(slot))
    }

    pub(crate) fn is_null(self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub(crate) fn get(self) -> Result<Arc<Comm>> {
        lock(self.slot()?).clone().ok_or_else(destroyed)
    }

    /// Ends the handle. Calls under way on other threads keep the communicator until they return.
    pub(crate) fn take(self) -> Result<Arc<Comm>> {
        let slot = self.slot()?;
        let comm = lock(slot).take().ok_or_else(destroyed)?;
        lock(&FREE_SLOTS).push_back(slot);
        Ok(comm)
    }

    fn slot(self) -> Result<&'static Slot> {
        self.0.ok_or_else(|| null("comm"))
    }
}

#[cold]
fn destroyed() -> Error {
    Error::invalid("comm was destroyed or aborted")
}

/// What the handle of a registered buffer, or a window, stands for.
pub(crate) struct Registered {
    pub(crate) address: usize,
    pub(crate) _registration: Registration,
}

/// A communicator with the state that only NCCL's interface has.
pub(crate) struct Comm {
    pub(crate) config: Config,
    pub(crate) blocking: bool,
    pub(crate) revoked: AtomicBool,
    pub(crate) suspended: AtomicBool,
    pub(crate) operators: Operators,
    pub(crate) registered: Owners<Box<Registered>>,
    /// Under `wccl run`.
    pub(crate) counter: Option<&'static Counter>,
    joined: OnceLock<Result<Communicator>>,
    /// What finalizing came to. A caller that does not block hears of it later.
    pub(crate) finalized: OnceLock<Result<()>>,
    /// Jobs that were accepted and have not finished.
    jobs: Mutex<usize>,
    job_finished: Condvar,
}

impl Comm {
    pub(crate) fn new(mut config: Config, blocking: bool) -> Arc<Self> {
        config.cancel = Some(wccl::Cancel::default());
        Arc::new(Self {
            config,
            blocking,
            revoked: AtomicBool::new(false),
            suspended: AtomicBool::new(false),
            operators: Operators::default(),
            registered: Owners::new(),
            counter: Counter::claim(),
            joined: OnceLock::new(),
            finalized: OnceLock::new(),
            jobs: Mutex::new(0),
            job_finished: Condvar::new(),
        })
    }

    pub(crate) fn set_joined(&self, outcome: Result<Communicator>) -> Result<()> {
        self.joined.get_or_init(|| outcome);
        let (wccl, nccl) = (env!("CARGO_PKG_VERSION"), (VERSION / 10000, VERSION / 100 % 100));
        let line = format_args!(
            "wccl {wccl} in place of NCCL {}.{}: {:?}",
            nccl.0,
            nccl.1,
            self.communicator()?
        );
        wccl::log_line(wccl::LogLevel::Info, line);
        Ok(())
    }

    #[inline]
    pub(crate) fn communicator(&self) -> Result<&Communicator> {
        match self.joined.get() {
            Some(outcome) => outcome.as_ref().map_err(Error::clone),
            None => Err(Error::invalid(
                "comm is still joining: end the group, and poll ncclCommGetAsyncError",
            )),
        }
    }

    /// The communicator, if calls may be made on it.
    #[inline]
    pub(crate) fn usable(&self) -> Result<&Communicator> {
        if self.suspended.load(Ordering::Relaxed) {
            return Err(misuse("comm is suspended: call ncclCommResume first"));
        }
        if self.finalized.get().is_some() {
            return Err(misuse("comm was finalized: destroy it"));
        }
        self.unrevoked()
    }

    #[inline]
    pub(crate) fn unrevoked(&self) -> Result<&Communicator> {
        if self.is_revoked() {
            return Err(misuse("comm was revoked: split, shrink or destroy it"));
        }
        self.communicator()
    }

    /// The first failure of joining, of a call or of finalizing.
    pub(crate) fn status(&self) -> Result<()> {
        self.finalized.get().cloned().unwrap_or(Ok(())).and(self.communicator()?.status())
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::Relaxed)
    }

    /// Ends joining, or the calls under way.
    pub(crate) fn interrupt(&self) {
        self.config.cancel.iter().for_each(wccl::Cancel::cancel);
        if let Ok(communicator) = self.communicator() {
            communicator.abort();
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        *lock(&self.jobs) > 0
    }

    pub(crate) fn wait_for_jobs(&self) {
        let idle = self.job_finished.wait_while(lock(&self.jobs), |jobs| *jobs > 0);
        drop(idle.unwrap_or_else(PoisonError::into_inner));
    }
}

/// While one of these lives, its communicator reports `ncclInProgress`.
pub(crate) struct Busy(pub(crate) Arc<Comm>);

impl Busy {
    pub(crate) fn new(comm: &Arc<Comm>) -> Self {
        *lock(&comm.jobs) += 1;
        Self(comm.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        // A job that was dropped unrun must not leave its communicator joining for ever.
        self.0.joined.get_or_init(|| Err(misuse("the group that was to create comm failed")));
        *lock(&self.0.jobs) -= 1;
        self.0.job_finished.notify_all();
    }
}
