//! Giving memory back without waiting for a kernel that waits for us.
//!
//! Freeing, or closing an import, waits for every kernel on the device and holds up all launches
//! meanwhile. A kernel of the program's may stay until a later launch ends it, so that happens only
//! where the program expects it: when it frees our memory or closes a communicator. And a
//! collective's kernel may be spinning on a rank that has yet to launch, so even then memory is kept
//! while any collective is under way.

use super::{
    Device, Launches, Memory,
    backlog::{IMPORTS, Release},
    chores,
    context::Gpu,
    driver::abi::*,
    loans::CACHE_BYTES,
};
use crate::{
    freeing::{may_free, without_freeing},
    sync::lock,
};
use std::{
    ffi::c_void,
    ptr,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

/// How long freeing waits for collectives and for peers, once they hold back more than the cache.
const PATIENCE: Duration = Duration::from_secs(1);

impl Device {
    /// Keeps GPU memory for another use, until it could be freed anyway.
    pub(crate) fn cache(&self, memory: &Arc<Memory>) {
        self.gpu.into_iter().for_each(|gpu| lock(&gpu.backlog.cached).push(memory.clone()));
    }

    /// Frees what has been put off. Only for calls that are known to wait for the whole GPU.
    pub(crate) fn free_unused(&self) {
        self.gpu.into_iter().for_each(Gpu::free_unused);
    }
}

impl Gpu {
    /// They must be forgotten before they are dropped.
    pub fn watch_launches(&self, launches: &Launches) {
        lock(&self.backlog.launches).push(launches.event());
    }

    pub fn forget_launches(&self, launches: &Launches) {
        lock(&self.backlog.launches).retain(|&watched| watched != launches.event());
    }

    /// Puts off freeing until the guard is dropped, by when the launch must have recorded its event.
    pub fn launching(&self) -> impl Sized {
        self.backlog.gate.read()
    }

    pub fn release(&self, release: Release, bytes: usize) {
        lock(&self.backlog.waiting).push((release, bytes));
        self.free_unused();
    }

    pub fn free_unused(&self) {
        if !may_free() {
            return;
        }
        let (start, excused) = (Instant::now(), &self.backlog.excused);
        loop {
            // Read first: a peer that has let go of our memory has given up its own before.
            let lent = self.loans.stale_bytes();
            self.free_if_idle();
            let waiting = lock(&self.backlog.waiting).iter().map(|(_, bytes)| bytes).sum::<usize>();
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
        let is_unused = |memory: &Arc<_>| Arc::strong_count(memory) == 1;
        without_freeing(|| lock(&self.backlog.cached).retain(|memory| !is_unused(memory)));
        while let Some(freed) = self.free_one() {
            drop(freed.owner);
        }
    }

    fn free_one(&self) -> Option<Release> {
        if lock(&self.backlog.waiting).is_empty() {
            return None;
        }
        let _no_launches = self.backlog.gate.try_write().ok()?;
        // SAFETY: an event is alive as long as it is in the list, which is locked meanwhile.
        let is_done = |event| self.query(|driver| unsafe { (driver.api.query_event)(event) });
        let is_under_way = |&event: &RawEvent| matches!(is_done(event), Ok(false));
        if lock(&self.backlog.launches).iter().any(is_under_way) {
            return None;
        }
        let (release, _) = lock(&self.backlog.waiting).pop()?;
        let is_import = ptr::fn_addr_eq(release.function, self.driver.api.close_import);
        let _none_opens = is_import.then(|| IMPORTS.read());
        // SAFETY: its owner is gone, and the runtime waits for work that still uses it.
        let free = |_: &_| unsafe { (release.function)(release.address as *mut c_void) };
        // A failure means a lost device, or a runtime that is shutting down: nothing is left.
        let _ = self.call("release memory", free);
        Some(release)
    }
}
