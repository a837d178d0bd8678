//! The CPU executor's loops: vectors, stores that bypass the caches, and loans to the proxy.

use std::{
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
};

use wccl_core::{
    descriptor::Work,
    executor::SCRATCH_BYTES,
    fold::Fold,
    host::{Loops, Memory},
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
    /// As for [`Memory::new`]. The result is dropped.
    #[inline]
    pub unsafe fn access(&mut self) -> Memory<Access<'_>> {
        // SAFETY: the caller's promise, and the result borrows the scratch.
        unsafe { Memory::new(self.scratch.as_ptr() as u64, Access(self)) }
    }
}

/// One use of a host. Its loans end with it.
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
}

impl Loops for Access<'_> {
    #[inline]
    unsafe fn fold(&mut self, fold: &Fold) {
        self.reclaim();
        let streams = fold.output.is_some_and(|output| self.0.streamed.contains(&output));
        // SAFETY: the caller's promise.
        unsafe { cpu::fold(fold, streams) }
    }

    #[inline]
    unsafe fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        self.reclaim();
        // SAFETY: the caller's promise.
        unsafe { cpu::copy(from, to, bytes, self.0.streamed.contains(&to)) }
    }

    #[inline]
    unsafe fn send(&mut self, from: u64, to: u64, bytes: usize) {
        let network = self.0.network.as_ref().filter(|_| bytes >= LEND_BYTES);
        // SAFETY: the caller's promise. Each write to a buffer, and dropping this, reclaims first.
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
}
