//! Giving up on a communicator that does not exist yet.

use std::{
    panic::RefUnwindSafe,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::{Error, ErrorKind, Result};

/// Fails once joining has no hope.
pub(crate) type Watch = dyn Fn() -> Result<()> + Send + Sync + RefUnwindSafe;

/// A switch shared by its clones. Put one in [`Config::cancel`](super::Config::cancel).
#[derive(Clone, Debug, Default)]
pub struct Cancel {
    switch: Arc<AtomicBool>,
    watch: Option<Weak<Watch>>,
}

impl Cancel {
    /// Makes joining fail with [`ErrorKind::Aborted`]. It has no effect on a communicator that has
    /// joined.
    pub fn cancel(&self) {
        self.switch.store(true, Ordering::Relaxed);
    }

    /// The same switch, which also counts as set if `watch` fails while it lives.
    pub(crate) fn also_when(self, watch: &Arc<Watch>) -> Self {
        Self { watch: Some(Arc::downgrade(watch)), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.switch.load(Ordering::Relaxed) {
            return Err(Error::new(ErrorKind::Aborted, "joining was cancelled"));
        }
        let watched = self.watch.as_ref().and_then(Weak::upgrade).map_or(Ok(()), |watch| watch());
        watched.map_err(|cause| Error::new(ErrorKind::Aborted, cause))
    }

    pub(crate) fn is_set(&self) -> bool {
        self.check().is_err()
    }
}

impl PartialEq for Cancel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.switch, &other.switch)
    }
}

impl Eq for Cancel {}
