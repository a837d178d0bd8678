//! The process's own memory, as the CPU executor uses it.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering, fence},
    },
};

use wccl_core::{
    descriptor::Work,
    executor::{Machine, SCRATCH_BYTES},
    fold::Fold,
};

use crate::{cpu, link::Fabric};

/// An output this long does not stay in the caches beside its input, so it bypasses them. For a
/// shorter one that gains on Xeons, loses on EPYCs, and leaves the caller to fetch it from memory.
const STREAM_BYTES: u64 = 8 << 20;
/// Copying less than this costs no more than lending it.
const LEND_BYTES: usize = 4 << 10;

pub(super) struct Host {
    scratch: Box<[AtomicU64]>,
    /// The rank's links, if it has a proxy to lend to.
    network: Option<Arc<Fabric>>,
    streamed: Range<u64>,
    /// The proxy may be reading the caller's input.
    has_lent: bool,
}

impl Host {
    pub fn new() -> Self {
        let scratch = (0..SCRATCH_BYTES / 8).map(|_| AtomicU64::new(0)).collect();
        Self { scratch, network: None, streamed: 0..0, has_lent: false }
    }

    /// Gets ready for a launch, given its plan if it has one.
    pub fn prepare(&mut self, fabric: &Arc<Fabric>, plan: Option<&Work>) {
        if self.network.is_none() && fabric.has_network() {
            self.network = Some(fabric.clone());
        }
        // In place, a line is in the cache already when it is written.
        let streams = |w: &&Work| w.output_bytes >= STREAM_BYTES && w.task.input != w.task.output;
        let output = |work: &Work| work.task.output..work.task.output + work.output_bytes;
        self.streamed = plan.filter(streams).map_or(0..0, output);
    }

    /// # Safety
    /// The result is given only addresses that the executor works out from a checked call, whose
    /// buffers stay valid while it lives, and from the rank's links and status. It is dropped.
    #[inline]
    pub unsafe fn access(&mut self) -> Access<'_> {
        Access(self)
    }
}

/// The right to use addresses as pointers.
pub(super) struct Access<'a>(&'a mut Host);

impl Drop for Access<'_> {
    #[inline]
    fn drop(&mut self) {
        self.reclaim();
    }
}

impl Access<'_> {
    /// Takes back what was lent, so that the input may change.
    #[inline]
    fn reclaim(&mut self) {
        if let Some(fabric) = self.0.network.as_ref().filter(|_| self.0.has_lent) {
            fabric.reclaim();
            self.0.has_lent = false;
        }
    }

    #[inline]
    fn word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: by the promise of `access`, an aligned word of the rank's mailboxes, tracks,
        // status or scratch, which the engine keeps mapped.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }
}

impl Machine for Access<'_> {
    #[inline]
    fn load(&mut self, address: u64) -> u64 {
        self.word(address).load(Ordering::Relaxed)
    }

    #[inline]
    fn store(&mut self, address: u64, word: u64) {
        self.word(address).store(word, Ordering::Relaxed);
    }

    #[inline]
    fn release(&mut self) {
        fence(Ordering::Release);
    }

    #[inline]
    fn acquire(&mut self) {
        fence(Ordering::Acquire);
    }

    #[inline]
    fn fold(&mut self, fold: &Fold) {
        self.reclaim();
        let streams = fold.output.is_some_and(|output| self.0.streamed.contains(&output));
        // SAFETY: the promise of `access`, and the protocol gives this rank the slots.
        unsafe { cpu::fold(fold, streams) }
    }

    #[inline]
    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        self.reclaim();
        // SAFETY: as for `fold`.
        unsafe { cpu::copy(from, to, bytes, self.0.streamed.contains(&to)) }
    }

    #[inline]
    fn send(&mut self, from: u64, to: u64, bytes: usize) {
        let network = self.0.network.as_ref().filter(|_| bytes >= LEND_BYTES);
        // SAFETY: as for `fold`. Each write to a buffer, and dropping this, reclaims first.
        unsafe {
            match network.is_some_and(|fabric| fabric.lend(from, to, bytes)) {
                true => self.0.has_lent = true,
                false => cpu::copy(from, to, bytes, false),
            }
        }
    }

    #[inline]
    fn prefetch(&mut self, address: u64, writing: bool) {
        cpu::prefetch(address, writing);
    }

    #[inline]
    fn scratch(&self) -> u64 {
        self.0.scratch.as_ptr() as u64
    }
}
