//! The proxy's end of one socket of a link. Its two directions may be driven by different threads.

use std::{
    io,
    ops::Range,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use super::{
    Incoming, Mailboxes, Traffic, Way, Wire,
    alarm::Alarm,
    outgoing::{Outgoing, Progress, Role},
};
use crate::{
    bootstrap::{Control, DataSocket},
    sync::lock,
};

/// How far the steps of one kind of traffic have come.
#[derive(Clone, Copy)]
struct Tail {
    /// The bytes that the wire has taken since those of the last step.
    trailing: usize,
    /// How far the last step is known to have come.
    reached: Option<Way>,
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
}

pub(in crate::link) struct Sockets {
    /// The first carries any frame. The rest are lanes, for long steps alone.
    pub data: Vec<Arc<DataSocket>>,
    /// Only beside a stream.
    pub credits: Option<Arc<DataSocket>>,
}

/// What the connections to one peer share.
struct Link {
    control: Arc<Control>,
    wire: Arc<dyn Wire>,
    sockets: Vec<Arc<DataSocket>>,
    progress: Arc<Progress>,
    /// Those of the threads that serve the lanes.
    helpers: Vec<Arc<Alarm>>,
    /// The peer has closed, and wants nothing more.
    dismissed: AtomicBool,
}

pub(super) struct Connection {
    pub peer: usize,
    link: Arc<Link>,
    /// Its end tells that the peer has gone, whichever wire carries the data.
    pub socket: Arc<DataSocket>,
    credits: Option<Credits>,
    sending: Mutex<Sending>,
    incoming: Mutex<Incoming>,
    /// The addresses of the outbox, if the wire can send its bulk payloads from elsewhere.
    lendable: Range<u64>,
    /// The wire took less than there was to send.
    backlog: AtomicBool,
    /// The wire takes no more. What the peer sent before is still to be received.
    broken: AtomicBool,
}

impl Connection {
    /// One for each data socket.
    pub fn all(
        control: &Arc<Control>,
        peer: usize,
        Sockets { data, mut credits }: Sockets,
        wire: Arc<dyn Wire>,
        mailboxes: &Mailboxes,
        helpers: Vec<Arc<Alarm>>,
        lingers: bool,
    ) -> Vec<Arc<Self>> {
        control.watch_data(peer, &data, credits.as_ref());
        let (control, progress) = (control.clone(), Arc::new(Progress::new(mailboxes)));
        let dismissed = AtomicBool::new(false);
        let link = Arc::new(Link { control, wire, sockets: data, progress, helpers, dismissed });
        let is_stream = link.wire.is_stream();
        let connection = |(place, socket): (usize, &Arc<DataSocket>)| {
            let role = match place {
                0 if link.helpers.is_empty() => Role::Alone,
                0 => Role::Helped,
                _ => Role::Lane,
            };
            let outgoing = Outgoing::new(mailboxes, &link.progress, role, is_stream, lingers);
            let tails = [Tail { trailing: 0, reached: Some(Way::Arrived), left_at: None }; 2];
            let incoming = || Mutex::new(Incoming::new(mailboxes));
            let lends = is_stream && role == Role::Alone;
            Arc::new(Self {
                peer,
                link: link.clone(),
                socket: socket.clone(),
                credits: credits.take().map(|socket| Credits { socket, incoming: incoming() }),
                sending: Mutex::new(Sending { outgoing, tails, said_goodbye: false }),
                incoming: incoming(),
                lendable: if lends { mailboxes.outbox.addresses() } else { 0..0 },
                backlog: AtomicBool::new(false),
                broken: AtomicBool::new(false),
            })
        };
        link.sockets.iter().enumerate().map(connection).collect()
    }

    /// Its own, and then that of the credits.
    pub fn sockets(&self) -> impl Iterator<Item = &Arc<DataSocket>> {
        [&self.socket].into_iter().chain(self.credits.as_ref().map(|credits| &credits.socket))
    }

    pub fn is_stream(&self) -> bool {
        self.link.wire.is_stream()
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
        if self.broken.load(Relaxed) || !outgoing.gather() {
            return 0;
        }
        if std::mem::take(&mut outgoing.wants_help) {
            // That one wakes the next, so a call gets as many as it lasts long enough to use.
            self.link.helpers.iter().any(|helper| helper.ring());
        }
        let is_bare = outgoing.carries == [false; 2] && !*said_goodbye;
        let aside = self.credits.as_ref().filter(|_| is_bare).map(|credits| &credits.socket);
        match self.link.wire.send(aside.unwrap_or(&self.socket), &mut outgoing.shipment) {
            Ok(sent) => {
                self.backlog.store(!outgoing.shipment.parts.is_empty(), Relaxed);
                for (tail, is_last) in tails.iter_mut().zip(outgoing.carries) {
                    let more = if aside.is_some() { 0 } else { sent };
                    tail.trailing = if is_last { 0 } else { tail.trailing.saturating_add(more) };
                    tail.reached = tail.reached.filter(|_| !is_last);
                }
                self.socket.count(sent);
                sent
            }
            Err(error) => {
                self.backlog.store(false, Relaxed);
                self.broken.store(true, Relaxed);
                self.give_up(&error);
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
        if self.link.dismissed.load(Relaxed) || way == Way::Left && tail.left_at > Some(since) {
            return true;
        }
        let now = Instant::now();
        let has_come = !outgoing.holds_steps(traffic)
            && (tail.reached >= Some(way)
                || self.link.wire.short_of(way, &self.socket) <= tail.trailing);
        tail.reached = tail.reached.max(has_come.then_some(way));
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
        let received = self.link.wire.receive(&self.socket, &mut incoming);
        if incoming.said_goodbye() {
            self.link.dismissed.store(true, Relaxed);
            // This tells the peer that all it sent has arrived.
            self.socket.end();
        } else if let Err(error) = &received {
            // After our goodbye that is the peer's answer, and the other sockets may have more to send.
            if !lock(&self.sending).said_goodbye {
                self.give_up(error);
            }
            self.socket.end();
        }
        received.inspect(|&bytes| self.socket.count(bytes)).unwrap_or(0)
    }

    /// Makes a system call only if the executor may need a credit.
    pub fn receive_awaited_credits(&self) -> usize {
        let is_awaited = self.credits.is_some() && self.link.progress.awaits_credit();
        if is_awaited { self.receive_credits() } else { 0 }
    }

    pub fn receive_credits(&self) -> usize {
        let open = self.credits.as_ref().filter(|credits| !credits.socket.has_ended());
        let Some(Credits { socket, incoming }) = open else { return 0 };
        let received = self.link.wire.receive(socket, &mut lock(incoming));
        // If the peer is still there, its next credit fails to leave, and it hangs up.
        received.inspect_err(|_| socket.end()).inspect(|&b| self.socket.count(b)).unwrap_or(0)
    }

    fn give_up(&self, error: &io::Error) {
        use io::ErrorKind::*;
        let why = match error.kind() {
            UnexpectedEof | ConnectionReset | BrokenPipe => "its data connection ended",
            InvalidData => "it sent a malformed message",
            _ => &error.to_string(),
        };
        self.link.control.lost(self.peer, why);
        // The peer then hangs up too, and each end fails the calls that need the other.
        self.link.sockets.iter().for_each(|socket| socket.hang_up());
    }
}
