//! Giving memory back without waiting for a kernel that waits for us.
//!
//! Freeing, or closing an import, waits for every kernel on the device and holds up all launches
//! meanwhile. A kernel of the program's may stay until a later launch ends it, so that happens only
//! where the program expects it: when it frees our memory or closes a communicator. And a
//! collective's kernel may be spinning on a rank that has yet to launch, so even then memory is kept
//! while any collective is under way.

use super::{Device, Launches, Memory, chores, context::Gpu, driver::abi::*, loans::CACHE_BYTES};
use crate::sync::lock;
use std::{
    cell::Cell,
    ffi::c_void,
    sync::{
        Arc, Mutex, RwLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

/// How long freeing waits for collectives and for peers, once they hold back more than the cache.
const PATIENCE: Duration = Duration::from_secs(1);

thread_local! {
    static MAY_FREE: Cell<bool> = const { Cell::new(true) };
}

/// GPU memory that `work` drops is kept until the program next frees some.
pub(crate) fn without_freeing<T>(work: impl FnOnce() -> T) -> T {
    let before = MAY_FREE.replace(false);
    let result = work();
    MAY_FREE.set(before);
    result
}

/// Something to hand back to the runtime.
pub(super) struct Release {
    pub function: unsafe extern "C" fn(*mut c_void) -> Code,
    pub address: usize,
    /// Dropped afterwards. It may keep a registered host range mapped until then.
    pub owner: Option<Arc<dyn Send + Sync>>,
}

#[derive(Default)]
pub(super) struct Releases {
    /// Of each communicator.
    launches: Mutex<Vec<Launches>>,
    /// Each with its bytes.
    waiting: Mutex<Vec<(Release, usize)>>,
    cached: Mutex<Vec<Arc<Memory>>>,
    /// Shared by launches and exclusive to freeing, so that none starts after the check for one.
    gate: RwLock<()>,
    /// Bytes that are not waited for, after a wait in vain.
    excused: AtomicUsize,
}

impl Device {
    /// Keeps GPU memory for another use, until it could be freed anyway.
    pub(crate) fn cache(&self, memory: &Arc<Memory>) {
        self.gpu.into_iter().for_each(|gpu| lock(&gpu.releases.cached).push(memory.clone()));
    }

    /// Frees what has been put off. Only for calls that are known to wait for the whole GPU.
    pub(crate) fn free_unused(&self) {
        self.gpu.into_iter().for_each(Gpu::free_unused);
    }
}

impl Gpu {
    pub fn watch_launches(&self, launches: &Launches) {
        lock(&self.releases.launches).push(launches.clone());
    }

    pub fn forget_launches(&self, launches: &Launches) {
        lock(&self.releases.launches).retain(|watched| watched.event() != launches.event());
    }

    /// Puts off freeing until the guard is dropped, by when the launch must have recorded its event.
    pub fn launching(&self) -> impl Sized {
        self.releases.gate.read()
    }

    pub fn release(&self, release: Release, bytes: usize) {
        lock(&self.releases.waiting).push((release, bytes));
        self.free_unused();
    }

    pub fn free_unused(&self) {
        if !MAY_FREE.get() {
            return;
        }
        let (start, excused) = (Instant::now(), &self.releases.excused);
        loop {
            // Read first: a peer that has let go of our memory has given up its own before.
            let lent = self.loans.stale_bytes();
            self.free_if_idle();
            let waiting =
                lock(&self.releases.waiting).iter().map(|(_, bytes)| bytes).sum::<usize>();
            let held = lent + waiting;
            if held <= CACHE_BYTES.max(excused.fetch_min(2 * held, Relaxed)) {
                return;
            }
            if start.elapsed() > PATIENCE {
                return excused.store(2 * held, Relaxed);
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn free_if_idle(&self) {
        chores::catch_up();
        let is_unused = |memory: &Arc<Memory>| Arc::strong_count(memory) == 1;
        without_freeing(|| lock(&self.releases.cached).retain(|memory| !is_unused(memory)));
        while let Some(freed) = self.free_one() {
            drop(freed.owner);
        }
    }

    fn free_one(&self) -> Option<Release> {
        if lock(&self.releases.waiting).is_empty() {
            return None;
        }
        let _no_launches = self.releases.gate.try_write().ok()?;
        let is_under_way = |launches: &Launches| matches!(launches.are_done(), Ok(false));
        if lock(&self.releases.launches).iter().any(is_under_way) {
            return None;
        }
        let (release, _) = lock(&self.releases.waiting).pop()?;
        // SAFETY: its owner is gone, and the runtime waits for work that still uses it.
        let free = |_: &_| unsafe { (release.function)(release.address as *mut c_void) };
        // A failure means a lost device, or a runtime that is shutting down: nothing is left.
        let _ = self.call("release memory", free);
        Some(release)
    }
}
