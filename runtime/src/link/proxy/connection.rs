//! The proxy's end of one link. Its two directions may be driven by different threads.

use std::{
    io,
    net::{Shutdown, TcpStream},
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustix::event::{PollFd, PollFlags};

use super::{Incoming, Mailboxes, Wire, outgoing::Outgoing};
use crate::{bootstrap::Control, sync::lock};

pub(super) struct Connection {
    pub peer: usize,
    wire: Box<dyn Wire>,
    /// Its end tells that the peer has gone, whichever wire carries the data.
    socket: TcpStream,
    outgoing: Mutex<Outgoing>,
    incoming: Mutex<Incoming>,
    /// The addresses of the outbox, if the wire can send its bulk payloads from elsewhere.
    lendable: Range<u64>,
    has_loans: AtomicBool,
    /// The wire took less than there was to send.
    backlog: AtomicBool,
    /// The wire takes no more. What the peer sent before is still to be received.
    broken: AtomicBool,
    ended: AtomicBool,
}

impl Connection {
    pub fn new(
        peer: usize,
        socket: TcpStream,
        wire: Box<dyn Wire>,
        mailboxes: &Mailboxes,
        lingers: bool,
    ) -> Self {
        let outgoing = Mutex::new(Outgoing::new(mailboxes, wire.is_stream(), lingers));
        let incoming = Mutex::new(Incoming::new(mailboxes));
        let lendable = if wire.is_stream() { mailboxes.outbox.addresses() } else { 0..0 };
        let (has_loans, backlog, broken, ended) = Default::default();
        Self { peer, wire, socket, outgoing, incoming, lendable, has_loans, backlog, broken, ended }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.load(Relaxed)
    }

    /// Sends at most one batch, and returns how many bytes left.
    pub fn send(&self) -> usize {
        let mut outgoing = lock(&self.outgoing);
        if self.broken.load(Relaxed) || !outgoing.gather() {
            return 0;
        }
        let sent = self.wire.send(&self.socket, &mut outgoing.batch);
        self.backlog.store(sent.is_ok() && !outgoing.batch.parts.is_empty(), Relaxed);
        self.broken.store(sent.is_err(), Relaxed);
        sent.unwrap_or(0)
    }

    /// Sends until nothing is left or the wire is full.
    pub fn flush(&self) -> usize {
        std::iter::repeat_with(|| self.send()).take_while(|&sent| sent > 0).sum()
    }

    /// # Safety
    /// As for [`super::Batch::lend`].
    pub unsafe fn lend(&self, from: u64, to: u64, bytes: usize) -> bool {
        if !self.lendable.contains(&to) {
            return false;
        }
        self.has_loans.store(true, Relaxed);
        let slot = (to - self.lendable.start) as usize;
        // SAFETY: the caller's promise.
        unsafe { lock(&self.outgoing).batch.lend(from, slot..slot + bytes) }
    }

    pub fn reclaim(&self) {
        if self.has_loans.swap(false, Relaxed) {
            self.flush();
            lock(&self.outgoing).batch.reclaim();
        }
    }

    /// To be called when all is flushed.
    pub fn say_goodbye(&self) {
        lock(&self.outgoing).say_goodbye();
    }

    /// Returns how many bytes arrived.
    pub fn receive(&self, control: &Control) -> usize {
        let Ok(mut incoming) = self.incoming.try_lock() else { return 0 };
        let received = self.wire.receive(&self.socket, &mut incoming);
        if incoming.said_goodbye() {
            self.end();
        } else if let Err(error) = &received {
            let why = match error.kind() {
                io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
                    "its data connection ended"
                }
                io::ErrorKind::InvalidData => "it sent a malformed message",
                _ => &error.to_string(),
            };
            control.lost(self.peer, why);
            self.end();
        }
        received.unwrap_or(0)
    }

    /// After a goodbye, this tells the peer that all it sent has arrived.
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        _ = self.socket.shutdown(Shutdown::Write);
    }

    pub fn interest(&self) -> PollFd<'_> {
        let writable = self.has_backlog() && self.wire.is_stream();
        let events = if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        PollFd::new(&self.socket, events)
    }
}
