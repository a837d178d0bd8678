//! A data connection, as the proxy that drives it and those who watch its peer share it.

use std::{
    net::{Shutdown, TcpStream},
    ops::Deref,
    os::fd::AsRawFd,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::fork;

/// Forked children do not inherit it.
pub struct DataSocket {
    stream: TcpStream,
    moved: AtomicU64,
    ended: AtomicBool,
}

impl DataSocket {
    pub fn new(stream: TcpStream) -> Self {
        fork::withhold(stream.as_raw_fd());
        Self { stream, moved: AtomicU64::new(0), ended: AtomicBool::new(false) }
    }

    /// Counts bytes that were sent or received, on whichever wire.
    pub fn count(&self, bytes: usize) {
        if bytes > 0 {
            self.moved.fetch_add(bytes as u64, Relaxed);
        }
    }

    /// Changes whenever bytes move in either direction.
    pub fn traffic(&self) -> (u64, usize) {
        (self.moved.load(Relaxed), self.unconfirmed())
    }

    /// The bytes that this host's kernel has yet to send for the first time.
    pub fn unsent(&self) -> usize {
        self.queued(libc::SIOCOUTQNSD as _)
    }

    /// The bytes that the other host's kernel has not confirmed.
    pub fn unconfirmed(&self) -> usize {
        self.queued(libc::TIOCOUTQ)
    }

    fn queued(&self, request: libc::Ioctl) -> usize {
        let mut bytes: libc::c_int = 0;
        // SAFETY: both requests write one `int`.
        unsafe { libc::ioctl(self.stream.as_raw_fd(), request, &raw mut bytes) };
        bytes as usize
    }

    /// Tells the peer that nothing more will come.
    pub fn hang_up(&self) {
        _ = self.stream.shutdown(Shutdown::Write);
    }

    /// Notes that all has been received that ever will be, and hangs up.
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        self.hang_up();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }
}

impl Deref for DataSocket {
    type Target = TcpStream;

    fn deref(&self) -> &TcpStream {
        &self.stream
    }
}

impl Drop for DataSocket {
    fn drop(&mut self) {
        fork::release(self.stream.as_raw_fd());
    }
}
