//! Keeps the buffers of a failed rank allocated while its peers in the same process may still be
//! using them in place.

use std::sync::{Arc, Mutex, Weak};

use crate::sync::lock;

/// Whatever frees some memory when dropped.
pub(in crate::link) type Owner = Arc<dyn Send + Sync>;

/// Shared by the ranks of one communicator in this process, and emptied when the last one closes.
#[derive(Default)]
pub(super) struct Quarantine(Mutex<Vec<Owner>>);

impl Quarantine {
    pub fn of(communicator: u64) -> Arc<Self> {
        static ALL: Mutex<Vec<(u64, Weak<Quarantine>)>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        all.retain(|(_, quarantine)| quarantine.strong_count() > 0);
        let mut ours = all.iter().filter(|(token, _)| *token == communicator);
        ours.find_map(|(_, quarantine)| quarantine.upgrade()).unwrap_or_else(|| {
            let quarantine = Arc::default();
            all.push((communicator, Arc::downgrade(&quarantine)));
            quarantine
        })
    }

    pub fn hold(&self, owners: impl IntoIterator<Item = Owner>) {
        lock(&self.0).extend(owners);
    }
}
