//! Giving up on a communicator that does not exist yet.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// A switch shared by its clones. Put one in [`Config::cancel`](super::Config::cancel).
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Makes joining fail with [`ErrorKind::Aborted`](crate::ErrorKind::Aborted). It has no effect
    /// on a communicator that has joined.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl PartialEq for Cancel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cancel {}
