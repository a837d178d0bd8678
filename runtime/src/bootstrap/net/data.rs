//! A data connection, as the proxy that drives it and those who watch its peer share it.

use std::{
    net::{Shutdown, TcpStream},
    ops::Deref,
    os::fd::AsRawFd,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use super::fork;

/// To one peer, besides that of the credits.
pub const MAX_DATA_SOCKETS: usize = 8;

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

    /// Has data that met an outage sent again within seconds of its end, from Linux 6.15. With a
    /// shorter pause the kernel would run out of tries while a cable is out.
    pub fn retry_often(&self) {
        const TCP_RTO_MAX_MS: libc::c_int = 44;
        let (socket, pause): (_, libc::c_int) = (self.stream.as_raw_fd(), 8000);
        let (value, size) = ((&raw const pause).cast(), size_of_val(&pause) as _);
        // SAFETY: the option is one `int`.
        unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, value, size) };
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
