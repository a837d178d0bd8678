//! Addresses as pointers. This is all of the crate's `unsafe`.

use core::{
    ptr,
    sync::atomic::{AtomicU64, Ordering, fence},
};

use super::{Stage, call::Planned};
use crate::{
    executor::{Machine, Stall},
    fold::{ElementMemory, Fold},
};

/// What moves the data of a [`Memory`]. The defaults run on any processor.
pub trait Loops {
    /// # Safety
    /// The fold's addresses are valid pointers, and no other thread uses what it writes, or writes
    /// what it reads.
    unsafe fn fold(&mut self, fold: &Fold) {
        fold.run_scalar(&mut Elements);
    }

    /// # Safety
    /// As for [`Self::fold`], and the two ranges do not overlap.
    unsafe fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes) }
    }

    /// As [`Machine::send`].
    ///
    /// # Safety
    /// As for [`Self::copy`], until the next fold or copy, or until this is dropped.
    unsafe fn send(&mut self, from: u64, to: u64, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.copy(from, to, bytes) }
    }

    /// As [`Machine::prefetch`].
    fn prefetch(&mut self, _address: u64, _writing: bool) {}
}

/// [`Fold::run_packed`] on pointers.
///
/// # Safety
/// As for [`Loops::fold`].
#[inline(always)]
pub unsafe fn fold_packed(fold: &Fold) {
    fold.run_packed(&mut Elements);
}

struct Portable;

impl Loops for Portable {}

/// Made only under the promise of [`Loops::fold`], so it gets the addresses of aligned elements.
struct Elements;

impl ElementMemory for Elements {
    #[inline]
    fn load(&mut self, address: u64, size: usize) -> u64 {
        // SAFETY: that promise.
        unsafe {
            match size {
                1 => (address as *const u8).read().into(),
                2 => (address as *const u16).read().into(),
                4 => (address as *const u32).read().into(),
                _ => (address as *const u64).read(),
            }
        }
    }

    #[inline]
    fn store(&mut self, address: u64, size: usize, word: u64) {
        // SAFETY: that promise.
        unsafe {
            match size {
                1 => (address as *mut u8).write(word as u8),
                2 => (address as *mut u16).write(word as u16),
                4 => (address as *mut u32).write(word as u32),
                _ => (address as *mut u64).write(word),
            }
        }
    }

    #[inline]
    fn read(&mut self, address: u64, bytes: &mut [u8]) {
        // SAFETY: that promise.
        unsafe { ptr::copy_nonoverlapping(address as *const u8, bytes.as_mut_ptr(), bytes.len()) }
    }

    #[inline]
    fn write(&mut self, address: u64, bytes: &[u8]) {
        // SAFETY: that promise.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), address as *mut u8, bytes.len()) }
    }
}

/// The program's own memory, as the executor's [`Machine`].
pub struct Memory<L> {
    scratch: u64,
    loops: L,
}

impl<L: Loops> Memory<L> {
    /// # Safety
    /// The result is given only addresses that the executor works out from a checked call, from
    /// the rank's links and status, and from `scratch`. All of these stay valid while it lives.
    #[inline]
    pub unsafe fn new(scratch: u64, loops: L) -> Self {
        Self { scratch, loops }
    }

    #[inline]
    fn word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: by the promise of `new`, an aligned word of a mailbox, track, status or scratch.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }
}

impl<L: Loops> Machine for Memory<L> {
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
        // SAFETY: the promise of `new`, and the protocol gives this rank the slots.
        unsafe { self.loops.fold(fold) }
    }

    #[inline]
    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        // SAFETY: as for `fold`.
        unsafe { self.loops.copy(from, to, bytes) }
    }

    #[inline]
    fn send(&mut self, from: u64, to: u64, bytes: usize) {
        // SAFETY: as for `fold`.
        unsafe { self.loops.send(from, to, bytes) }
    }

    #[inline]
    fn prefetch(&mut self, address: u64, writing: bool) {
        self.loops.prefetch(address, writing);
    }

    #[inline]
    fn scratch(&self) -> u64 {
        self.scratch
    }
}

/// Memory that one thread had, as words that many may use.
pub(super) fn share(bytes: &mut [u8]) -> &[AtomicU64] {
    // SAFETY: any eight bytes are a word, and the result keeps the only borrow of them.
    unsafe { bytes.align_to_mut().1 }
}

/// One round of a team's call.
pub(super) fn advance(call: &Planned, stage: &mut Stage, stalled: impl FnMut(Stall)) -> bool {
    // SAFETY: a `Planned` is a checked call, and borrows its buffers and the team's memory.
    let mut memory = unsafe { Memory::new(call.scratch(), Portable) };
    stage.advance(call.work(), &mut memory, true, stalled)
}
