//! Mirrors outboxes into remote inboxes, driven by their headers and credits alone.
//!
//! A GPU rank has a thread for this, since a replayed graph cannot ask for it. A CPU rank pumps
//! inside its calls, and its thread only looks after the time between them.

mod alarm;
mod connection;
mod crew;
mod delivery;
mod frame;
mod incoming;
mod lines;
mod mailbox;
mod outgoing;
mod roster;
mod shipment;
mod spinner;
mod tcp;
#[cfg(test)]
mod tests;
mod threads;
mod wire;

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::*},
    },
    time::Duration,
};

pub(crate) use self::outgoing::Traffic;
use self::{connection::Connection, crew::Crew, roster::Roster};
pub(super) use self::{
    connection::Sockets,
    crew::threads_for,
    incoming::Incoming,
    mailbox::{Mailbox, Mailboxes},
    shipment::{Part, Shipment},
    tcp::Tcp,
    wire::{Way, Wire},
};
use crate::{Result, bootstrap::Control, sync::lock};

struct Peer {
    /// The first is on the proxy's own roster, at `index`. The rest are its lanes.
    connections: Vec<Arc<Connection>>,
    index: usize,
}

pub(super) struct Proxy {
    control: Arc<Control>,
    /// How long delivering waits for a live peer.
    limit: Option<Duration>,
    /// By rank.
    peers: Box<[OnceLock<Peer>]>,
    roster: Roster,
    crew: Crew,
    /// The connections that may be reading a caller's input.
    borrowers: Mutex<Vec<Arc<Connection>>>,
    /// Whether the rank's own thread pumps.
    inline: bool,
    /// The caller has pumped or launched since the proxy's thread last looked.
    called: AtomicBool,
    stopping: AtomicBool,
}

impl Proxy {
    pub fn new(
        control: Arc<Control>,
        inline: bool,
        threads: usize,
        limit: Option<Duration>,
    ) -> Result<Self> {
        Ok(Self {
            limit,
            peers: (0..control.size()).map(|_| OnceLock::new()).collect(),
            roster: Roster::new(control.size(), !inline)?,
            crew: Crew::new(threads - 1),
            borrowers: Mutex::new(Vec::with_capacity(control.size())),
            inline,
            called: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            control,
        })
    }

    /// How many lanes it can serve for each of this many links.
    pub fn lanes_for(&self, links: usize) -> usize {
        self.crew.lanes_for(links)
    }

    pub fn add(
        &self,
        peer: usize,
        sockets: Sockets,
        wire: Arc<dyn Wire>,
        mailboxes: &Mailboxes,
    ) -> Result<()> {
        let helpers = self.crew.assign(sockets.data.len() - 1)?;
        let alarms = helpers.iter().map(|roster| roster.alarm.clone()).collect();
        let connections =
            Connection::all(&self.control, peer, sockets, wire, mailboxes, alarms, !self.inline);
        for (roster, lane) in helpers.iter().zip(&connections[1..]) {
            roster.add(lane, true)?;
        }
        let index = self.roster.add(&connections[0], mailboxes.whole)?;
        self.peers[peer].get_or_init(|| Peer { connections, index });
        Ok(())
    }

    /// Tells of a call that uses this link.
    #[inline]
    pub fn expect_traffic(&self, peer: usize) {
        self.peers[peer].get().inspect(|peer| self.roster.expect_traffic(peer.index));
    }

    pub fn pump(&self) -> bool {
        self.called.store(true, Relaxed);
        self.roster.round() > 0
    }

    /// # Safety
    /// As for [`Shipment::lend`].
    pub unsafe fn lend(&self, from: u64, to: u64, bytes: usize) -> bool {
        let mut borrowers = lock(&self.borrowers);
        // SAFETY: the caller's promise.
        let borrower = self.roster.busy().find(|busy| unsafe { busy.lend(from, to, bytes) });
        let is_new = |new: &&Arc<_>| borrowers.iter().all(|old| !Arc::ptr_eq(old, new));
        let new = borrower.filter(is_new).cloned();
        borrowers.extend(new);
        borrower.is_some()
    }

    pub fn reclaim(&self) {
        lock(&self.borrowers).drain(..).for_each(|connection| connection.reclaim());
    }

    pub fn kick(&self) {
        if !self.inline {
            self.called.store(true, SeqCst);
            self.roster.alarm.ring();
            return;
        }
        self.roster.busy().for_each(|connection| _ = connection.flush());
        if self.roster.has_backlog() {
            self.called.store(false, SeqCst);
            self.roster.alarm.waker.wake();
        }
    }

    pub fn nap(&self, duration: Duration) {
        self.roster.nap(duration);
    }
}
