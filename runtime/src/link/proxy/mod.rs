//! Mirrors outboxes into remote inboxes, driven by their headers and credits alone.
//!
//! A GPU rank has a thread for this, since a replayed graph cannot ask for it. A CPU rank pumps
//! inside its calls, and its thread only looks after the time between them.

mod connection;
mod delivery;
mod frame;
mod incoming;
mod lines;
mod mailbox;
mod outgoing;
mod shipment;
mod tcp;
#[cfg(test)]
mod tests;
mod threads;
mod wire;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::*},
    },
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::connection::Connection;
pub(crate) use self::outgoing::Traffic;
pub(super) use self::{
    incoming::Incoming,
    mailbox::{Mailbox, Mailboxes},
    shipment::{Part, Shipment},
    tcp::Tcp,
    wire::{Way, Wire},
};
use crate::{
    Result,
    bootstrap::{Control, DataSocket, Waker},
};

/// Sockets past this many are noticed when a sleep runs out.
const MAX_WATCHED: usize = 64;

pub(super) struct Proxy {
    control: Arc<Control>,
    /// How long delivering waits for a live peer.
    limit: Option<Duration>,
    /// Filled from the start, and read without a lock.
    connections: Box<[OnceLock<Connection>]>,
    added: AtomicUsize,
    /// Whether the rank's own thread pumps.
    inline: bool,
    /// The caller has pumped or launched since the proxy's thread last looked.
    called: AtomicBool,
    asleep: AtomicBool,
    alarm: Waker,
    /// A second thread is doing the receiving.
    relieved: AtomicBool,
    stopping: AtomicBool,
}

impl Proxy {
    pub fn new(
        control: Arc<Control>,
        peers: usize,
        inline: bool,
        limit: Option<Duration>,
    ) -> Result<Self> {
        let alarm = Waker::new()?;
        let connections = (0..peers).map(|_| OnceLock::new()).collect();
        let (added, called, asleep, relieved, stopping) = Default::default();
        Ok(Self {
            control,
            limit,
            connections,
            added,
            inline,
            called,
            asleep,
            alarm,
            relieved,
            stopping,
        })
    }

    /// The second socket is for credits, beside a stream.
    pub fn add(
        &self,
        peer: usize,
        sockets: (DataSocket, Option<DataSocket>),
        wire: Box<dyn Wire>,
        mailboxes: &Mailboxes,
    ) {
        let place = &self.connections[self.added.fetch_add(1, Relaxed)];
        place.get_or_init(|| {
            Connection::new(self.control.clone(), peer, sockets, wire, mailboxes, !self.inline)
        });
        self.alarm.wake();
    }

    fn all(&self) -> impl Iterator<Item = &Connection> {
        self.connections[..self.added.load(Relaxed)].iter().filter_map(OnceLock::get)
    }

    fn live(&self) -> impl Iterator<Item = &Connection> {
        self.all().filter(|connection| !connection.has_ended())
    }

    fn send(&self) -> usize {
        self.live().map(Connection::send).sum()
    }

    fn receive(&self) -> usize {
        self.live().map(Connection::receive).sum()
    }

    pub fn pump(&self) -> bool {
        self.called.store(true, Relaxed);
        self.send() + self.receive() > 0
    }

    /// # Safety
    /// As for [`Shipment::lend`].
    pub unsafe fn lend(&self, from: u64, to: u64, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        self.live().any(|connection| unsafe { connection.lend(from, to, bytes) })
    }

    pub fn reclaim(&self) {
        self.all().for_each(Connection::reclaim);
    }

    pub fn kick(&self) {
        if !self.inline {
            self.called.store(true, SeqCst);
            if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
                self.alarm.wake();
            }
            return;
        }
        self.live().for_each(|connection| _ = connection.flush());
        if self.live().any(Connection::has_backlog) {
            self.called.store(false, SeqCst);
            self.alarm.wake();
        }
    }

    pub fn nap(&self, duration: Duration) {
        self.sleep(duration, true, false);
    }

    /// Ends early for the `sockets` and the `alarm`, as chosen.
    fn sleep(&self, duration: Duration, sockets: bool, alarm: bool) {
        let mut watched: [_; MAX_WATCHED + 1] =
            std::array::from_fn(|_| PollFd::new(&self.alarm, PollFlags::IN));
        let mut count = 1;
        let interests = self.live().flat_map(Connection::interests);
        for interest in interests.take(if sockets { MAX_WATCHED } else { 0 }) {
            watched[count] = interest;
            count += 1;
        }
        let timeout = Timespec::try_from(duration).ok();
        _ = poll(&mut watched[usize::from(!alarm)..count], timeout.as_ref());
        if !watched[0].revents().is_empty() {
            self.alarm.take();
        }
    }
}
