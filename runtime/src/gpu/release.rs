//! Giving memory back without waiting for a kernel that waits for us.
//!
//! Freeing waits for every kernel on the device, and a collective's kernel may be spinning on a
//! rank that is the very thread which frees. So memory is kept while any collective is under way,
//! and released by the next allocation or release that finds none.

use super::{context::Gpu, driver::abi::*, lock};
use std::{
    ffi::c_void,
    sync::{Arc, Mutex, RwLock},
};

/// Something to hand back to the runtime.
pub(super) struct Release {
    pub function: unsafe extern "C" fn(*mut c_void) -> Code,
    pub address: usize,
    /// Keeps a registered host range mapped until it has been unregistered.
    pub _owner: Option<Arc<dyn Send + Sync>>,
}

#[derive(Default)]
pub(super) struct Releases {
    /// The event of each communicator's latest launch.
    launches: Mutex<Vec<RawEvent>>,
    waiting: Mutex<Vec<Release>>,
    /// Shared by launches and exclusive to freeing, so that none starts after the check for one.
    gate: RwLock<()>,
}

impl Gpu {
    pub fn watch_launches(&self, event: RawEvent) {
        lock(&self.releases.launches).push(event);
    }

    pub fn forget_launches(&self, event: RawEvent) {
        lock(&self.releases.launches).retain(|watched| *watched != event);
    }

    /// Puts off freeing until the guard is dropped, by when the launch must have recorded its event.
    pub fn launching(&self) -> impl Sized {
        self.releases.gate.read()
    }

    pub fn release(&self, release: Release) {
        lock(&self.releases.waiting).push(release);
        self.release_if_idle();
    }

    pub fn release_if_idle(&self) {
        if lock(&self.releases.waiting).is_empty() {
            return;
        }
        let Ok(_no_launches) = self.releases.gate.try_write() else { return };
        if self.has_collective_under_way() {
            return;
        }
        // One by one, to include those of threads that found the gate taken.
        for release in std::iter::from_fn(|| lock(&self.releases.waiting).pop()) {
            // SAFETY: its owner is gone, and the runtime waits for work that still uses it.
            let free = |_: &_| unsafe { (release.function)(release.address as *mut c_void) };
            // A failure means a lost device, or a runtime that is shutting down: nothing is left.
            let _ = self.call("release memory", free);
        }
    }

    fn has_collective_under_way(&self) -> bool {
        lock(&self.releases.launches).iter().any(|&event| {
            // SAFETY: an event leaves the list, under this lock, before it is destroyed.
            matches!(self.query(|driver| unsafe { (driver.api.query_event)(event) }), Ok(false))
        })
    }
}
