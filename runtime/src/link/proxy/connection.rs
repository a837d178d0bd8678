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

use super::{Incoming, Mailboxes, Traffic, Way, Wire, outgoing::Outgoing};
use crate::{
    bootstrap::{Control, DataSocket},
    sync::lock,
};

/// How far the steps of one kind of traffic have come.
#[derive(Clone, Copy)]
struct Tail {
    /// The bytes that the wire has taken since those of the last step.
    trailing: usize,
    /// When every step was last found to have left.
    left_at: Option<Instant>,
}

struct Sending {
    outgoing: Outgoing,
    tails: [Tail; 2],
    said_goodbye: bool,
}

/// Carries the credits that ride on no data. Whatever comes to the socket of a process that has
/// ended resets it. On the data's socket that would lose the packets that it had yet to repeat.
struct Credits {
    socket: Arc<DataSocket>,
    incoming: Mutex<Incoming>,
    /// It is read only then, to keep a system call off the path of a short exchange.
    awaited: AtomicBool,
}

pub(super) struct Connection {
    pub peer: usize,
    control: Arc<Control>,
    wire: Box<dyn Wire>,
    /// Its end tells that the peer has gone, whichever wire carries the data.
    pub socket: Arc<DataSocket>,
    /// Only beside a stream.
    credits: Option<Credits>,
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
        (socket, credits): (DataSocket, Option<DataSocket>),
        wire: Box<dyn Wire>,
        mailboxes: &Mailboxes,
        lingers: bool,
    ) -> Self {
        let outgoing = Outgoing::new(mailboxes, wire.is_stream(), lingers);
        let tails = [Tail { trailing: usize::MAX, left_at: None }; 2];
        let sending = Sending { outgoing, tails, said_goodbye: false };
        let (sending, incoming) = (Mutex::new(sending), Mutex::new(Incoming::new(mailboxes)));
        let lendable = if wire.is_stream() { mailboxes.outbox.addresses() } else { 0..0 };
        let (socket, (backlog, broken, dismissed)) = (Arc::new(socket), Default::default());
        let credits = credits.map(|socket| Credits {
            socket: Arc::new(socket),
            incoming: Mutex::new(Incoming::new(mailboxes)),
            awaited: AtomicBool::new(false),
        });
        control.watch_data(peer, &socket, credits.as_ref().map(|credits| &credits.socket));
        Self {
            peer,
            control,
            wire,
            socket,
            credits,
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
        let Sending { outgoing, tails, said_goodbye } = &mut *lock(&self.sending);
        let has_shipment = !self.broken.load(Relaxed) && outgoing.gather();
        if let Some(Credits { awaited, .. }) = &self.credits
            && (has_shipment || awaited.load(Relaxed))
        {
            awaited.store(outgoing.awaits_credit(), Relaxed);
        }
        if !has_shipment {
            return 0;
        }
        let is_bare = outgoing.carries == [false; 2] && !*said_goodbye;
        let aside = self.credits.as_ref().filter(|_| is_bare).map(|credits| &credits.socket);
        match self.wire.send(aside.unwrap_or(&self.socket), &mut outgoing.shipment) {
            Ok(sent) => {
                self.backlog.store(!outgoing.shipment.parts.is_empty(), Relaxed);
                for (tail, is_last) in tails.iter_mut().zip(outgoing.carries) {
                    let more = if aside.is_some() { 0 } else { sent };
                    tail.trailing = if is_last { 0 } else { tail.trailing.saturating_add(more) };
                }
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
    pub fn has_delivered(&self, traffic: Traffic, way: Way, since: Instant) -> bool {
        let Sending { outgoing, tails, .. } = &mut *lock(&self.sending);
        let tail = &mut tails[traffic as usize];
        // Another thread may never stop sending for long enough to be caught at it.
        if self.dismissed.load(Relaxed) || way == Way::Left && tail.left_at > Some(since) {
            return true;
        }
        let now = Instant::now();
        let has_come = !outgoing.holds_steps(traffic)
            && self.wire.short_of(way, &self.socket) <= tail.trailing;
        tail.left_at = tail.left_at.max(has_come.then_some(now));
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
        let received = received.unwrap_or(0) + self.receive_credits();
        self.socket.count(received);
        received
    }

    fn awaited_credits(&self) -> Option<&Credits> {
        self.credits.as_ref().filter(|c| c.awaited.load(Relaxed) && !c.socket.has_ended())
    }

    fn receive_credits(&self) -> usize {
        let Some(Credits { socket, incoming, .. }) = self.awaited_credits() else { return 0 };
        // If the peer is still there, its next credit fails to leave, and it hangs up.
        self.wire.receive(socket, &mut lock(incoming)).inspect_err(|_| socket.end()).unwrap_or(0)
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

    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let writable = self.has_backlog() && self.wire.is_stream();
        let events = if writable { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        let credits = self.awaited_credits().map(|c| PollFd::new(&**c.socket, PollFlags::IN));
        [PollFd::new(&**self.socket, events)].into_iter().chain(credits)
    }
}
