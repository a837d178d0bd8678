//! Keeps forked children from holding our sockets open.
//!
//! Peers learn of a death when the kernel closes the dead process's sockets. A child that never
//! calls `exec`, such as a data loader, would delay that for as long as it lives.

use std::{
    os::fd::RawFd,
    sync::{
        Once,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

/// One bit for each descriptor. The handler runs where no lock may be taken.
static OURS: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Differs in a child that is forked once we have a socket. Cheaper than asking for the pid.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(SeqCst)
}

fn bit(descriptor: RawFd) -> Option<(&'static AtomicU64, u64)> {
    OURS.get(descriptor as usize / 64).map(|word| (word, 1 << (descriptor % 64)))
}

pub fn withhold(descriptor: RawFd) {
    static REGISTER: Once = Once::new();
    // SAFETY: the handler calls only async-signal-safe functions.
    REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    if let Some((word, mask)) = bit(descriptor) {
        word.fetch_or(mask, SeqCst);
    }
}

/// To be called before the descriptor is closed or given away.
pub fn release(descriptor: RawFd) {
    if let Some((word, mask)) = bit(descriptor) {
        word.fetch_and(!mask, SeqCst);
    }
}

/// Replaces the sockets rather than closing them, as their owners may still be dropped here.
extern "C" fn in_child() {
    GENERATION.fetch_add(1, SeqCst);
    // SAFETY: takes no pointer.
    let inert = unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) };
    if inert < 0 {
        return;
    }
    for (index, word) in OURS.iter().enumerate().filter(|(_, word)| word.load(SeqCst) != 0) {
        let bits = word.swap(0, SeqCst);
        for descriptor in (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| index * 64 + bit) {
            // SAFETY: a set bit is a descriptor that one of our sockets owns.
            unsafe { libc::dup3(inert, descriptor as RawFd, libc::O_CLOEXEC) };
        }
    }
    // SAFETY: opened above.
    unsafe { libc::close(inert) };
}
