//! Giving memory back without waiting for a kernel that waits for us.
//!
//! Freeing, or closing an import, waits for every kernel on the device and holds up all launches
//! meanwhile, and a collective's kernel may be spinning on a rank that has yet to launch. So memory
//! is kept while any collective is under way, and released by the next allocation or release that
//! finds none.

use super::{chores, context::Gpu, driver::abi::*};
use crate::sync::lock;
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

    /// Leaves it to another thread, which waits for a moment without collectives.
    pub fn release_soon(&'static self, release: Release) {
        lock(&self.releases.waiting).push(release);
        chores::add(|| {
            // A graph that the program launches itself passes no gate. Between ranks that share
            // this GPU, a release at a moment of our choosing could come in the midst of theirs.
            let sharers = lock(&self.side_by_side);
            // The pause after each release lets the launches that it has held up show.
            *sharers <= 1 && (self.release_one() || !lock(&self.releases.waiting).is_empty())
        });
    }

    pub fn release_if_idle(&self) {
        while self.release_one() {}
    }

    fn release_one(&self) -> bool {
        if lock(&self.releases.waiting).is_empty() {
            return false;
        }
        let Ok(_no_launches) = self.releases.gate.try_write() else { return false };
        if self.has_collective_under_way() {
            return false;
        }
        let Some(release) = lock(&self.releases.waiting).pop() else { return false };
        // SAFETY: its owner is gone, and the runtime waits for work that still uses it.
        let free = |_: &_| unsafe { (release.function)(release.address as *mut c_void) };
        // A failure means a lost device, or a runtime that is shutting down: nothing is left.
        let _ = self.call("release memory", free);
        true
    }

    fn has_collective_under_way(&self) -> bool {
        lock(&self.releases.launches).iter().any(|&event| {
            // SAFETY: an event leaves the list, under this lock, before it is destroyed.
            matches!(self.query(|driver| unsafe { (driver.api.query_event)(event) }), Ok(false))
        })
    }
}
