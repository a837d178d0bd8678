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

/// An output this long does not stay in the caches beside its input, so it bypasses them.
const STREAM_BYTES: u64 = 8 << 20;
/// Copying less than this costs no more than lending it.
const LEND_BYTES: usize = 4 << 10;

/// Addresses come from checked calls and from the rank's links.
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

    /// Takes back what was lent, so that the input may change.
    #[inline]
    pub fn reclaim(&mut self) {
        if let Some(fabric) = self.network.as_ref().filter(|_| self.has_lent) {
            fabric.reclaim();
            self.has_lent = false;
        }
    }

    #[inline]
    fn word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: the executor names only aligned words of the rank's mailboxes, tracks, status
        // and scratch, which the engine keeps mapped.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }
}

impl Machine for Host {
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
        let streams = fold.output.is_some_and(|output| self.streamed.contains(&output));
        // SAFETY: the caller vouched for its buffers, and the protocol gives this rank the slots.
        unsafe { cpu::fold(fold, streams) }
    }

    #[inline]
    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        self.reclaim();
        // SAFETY: as for `fold`.
        unsafe { cpu::copy(from, to, bytes, self.streamed.contains(&to)) }
    }

    #[inline]
    fn send(&mut self, from: u64, to: u64, bytes: usize) {
        let network = self.network.as_ref().filter(|_| bytes >= LEND_BYTES);
        // SAFETY: as for `fold`. Each write to a buffer, and the end of each turn, reclaims first.
        unsafe {
            match network.is_some_and(|fabric| fabric.lend(from, to, bytes)) {
                true => self.has_lent = true,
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
        self.scratch.as_ptr() as u64
    }
}
