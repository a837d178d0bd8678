//! Keeps the buffers of a failed rank allocated while its peers in the same process may still be
//! using them in place.

use std::sync::{Arc, Mutex, Weak};

use crate::sync::lock;

/// Whatever frees some memory when dropped.
pub(in crate::link) type Owner = Arc<dyn Send + Sync>;

/// Shared by the ranks of one communicator in this process, and emptied when the last one closes.
#[derive(Default)]
pub(super) struct Keep(Mutex<Vec<Owner>>);

impl Keep {
    pub fn of(communicator: u64) -> Arc<Self> {
        static KEEPS: Mutex<Vec<(u64, Weak<Keep>)>> = Mutex::new(Vec::new());
        let mut keeps = lock(&KEEPS);
        keeps.retain(|(_, keep)| keep.strong_count() > 0);
        let mut ours = keeps.iter().filter(|(token, _)| *token == communicator);
        ours.find_map(|(_, keep)| keep.upgrade()).unwrap_or_else(|| {
            let keep = Arc::default();
            keeps.push((communicator, Arc::downgrade(&keep)));
            keep
        })
    }

    pub fn hold(&self, owners: impl IntoIterator<Item = Owner>) {
        lock(&self.0).extend(owners);
    }
}
