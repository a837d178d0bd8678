//! The proxy's end of one link. Its two directions may be driven by different threads.

use std::{
    io,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use rustix::event::{PollFd, PollFlags};

use super::{Incoming, Mailboxes, Way, Wire, outgoing::Outgoing};
use crate::{
    bootstrap::{Control, DataSocket},
    sync::lock,
};

struct Sending {
    outgoing: Outgoing,
    /// The bytes that the wire has taken since those of the last step.
    trailing: usize,
    /// When every step was last found to have left.
    left_at: Option<Instant>,
    said_goodbye: bool,
}

pub(super) struct Connection {
    pub peer: usize,
    control: Arc<Control>,
    wire: Box<dyn Wire>,
    /// Its end tells that the peer has gone, whichever wire carries the data.
    pub socket: Arc<DataSocket>,
    sending: Mutex<Sending>,
    incoming: Mutex<Incoming>,
    /// The addresses of the outbox, if the wire can send its bulk payloads from elsewhere.
    lendable: Range<u64>,
    /// The wire took less than there was to send.
    backlog: AtomicBool,
    /// The wire takes no more. What the peer sent before is still to be received.
    broken: AtomicBool,
    /// The peer has closed, and wants nothing more.
    dismissed: AtomicBool,
}

impl Connection {
    pub fn new(
        control: Arc<Control>,
        peer: usize,
        socket: DataSocket,
        wire: Box<dyn Wire>,
        mailboxes: &Mailboxes,
        lingers: bool,
    ) -> Self {
        let outgoing = Outgoing::new(mailboxes, wire.is_stream(), lingers);
        let sending =
            Sending { outgoing, trailing: usize::MAX, left_at: None, said_goodbye: false };
        let (sending, incoming) = (Mutex::new(sending), Mutex::new(Incoming::new(mailboxes)));
        let lendable = if wire.is_stream() { mailboxes.outbox.addresses() } else { 0..0 };
        let (socket, (backlog, broken, dismissed)) = (Arc::new(socket), Default::default());
        control.watch_data(peer, &socket);
        Self {
            peer,
            control,
            wire,
            socket,
            sending,
            incoming,
            lendable,
            backlog,
            broken,
            dismissed,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.socket.has_ended()
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.load(Relaxed)
    }

    /// Sends at most one shipment, and returns how many bytes left.
    pub fn send(&self) -> usize {
        let Sending { outgoing, trailing, .. } = &mut *lock(&self.sending);
        if self.broken.load(Relaxed) || !outgoing.gather() {
            return 0;
        }
        match self.wire.send(&self.socket, &mut outgoing.shipment) {
            Ok(sent) => {
                self.backlog.store(!outgoing.shipment.parts.is_empty(), Relaxed);
                *trailing = if outgoing.has_steps { 0 } else { trailing.saturating_add(sent) };
                self.socket.count(sent);
                sent
            }
            Err(error) => {
                self.backlog.store(false, Relaxed);
                self.broken.store(true, Relaxed);
                self.report(&error);
                // The peer then hangs up too, and each end fails the calls that need the other.
                self.socket.hang_up();
                0
            }
        }
    }

    /// Sends until nothing is left or the wire is full.
    pub fn flush(&self) -> usize {
        std::iter::repeat_with(|| self.send()).take_while(|&sent| sent > 0).sum()
    }

    /// Whether the steps that were written before `since` have come this far.
    pub fn has_delivered(&self, way: Way, since: Instant) -> bool {
        let mut sending = lock(&self.sending);
        // Another thread may never stop sending for long enough to be caught at it.
        if self.dismissed.load(Relaxed) || way == Way::Left && sending.left_at > Some(since) {
            return true;
        }
        let now = Instant::now();
        let has_come = !sending.outgoing.holds_steps()
            && self.wire.short_of(way, &self.socket) <= sending.trailing;
        sending.left_at = sending.left_at.max(has_come.then_some(now));
        has_come
    }

    /// # Safety
    /// As for [`super::Shipment::lend`].
    pub unsafe fn lend(&self, from: u64, to: u64, bytes: usize) -> bool {
        if !self.lendable.contains(&to) {
            return false;
        }
        let slot = (to - self.lendable.start) as usize;
        // SAFETY: the caller's promise.
        unsafe { lock(&self.sending).outgoing.shipment.lend(from, slot..slot + bytes) }
    }

    pub fn reclaim(&self) {
        if lock(&self.sending).outgoing.shipment.has_loans() {
            self.flush();
            lock(&self.sending).outgoing.shipment.reclaim();
        }
    }

    /// Says it once, after all else.
    pub fn say_goodbye(&self) {
        let Sending { outgoing, said_goodbye, .. } = &mut *lock(&self.sending);
        if !*said_goodbye && !outgoing.gather() {
            outgoing.say_goodbye();
            *said_goodbye = true;
        }
    }

    /// Returns how many bytes arrived.
    pub fn receive(&self) -> usize {
        let Ok(mut incoming) = self.incoming.try_lock() else { return 0 };
        let received = self.wire.receive(&self.socket, &mut incoming);
        if incoming.said_goodbye() {
            self.dismissed.store(true, Relaxed);
            // This tells the peer that all it sent has arrived.
            self.socket.end();
        } else if let Err(error) = &received {
            self.report(error);
            self.socket.end();
        }
        let received = received.unwrap_or(0);
        self.socket.count(received);
        received
    }

    fn report(&self, error: &io::Error) {
        use io::ErrorKind::*;
        let why = match error.kind() {
            UnexpectedEof | ConnectionReset | BrokenPipe => "its data connection ended",
            InvalidData => "it sent a malformed message",
            _ => &error.to_string(),
        };
        self.control.lost(self.peer, why);
    }

    pub fn interest(&self) -> PollFd<'_> {
        let writable = self.has_backlog() && self.wire.is_stream();
        let events = if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        PollFd::new(&**self.socket, events)
    }
}
