//! The connections that one thread serves, at a cost that follows those with traffic.
//!
//! The kernel tells which sockets have something to read. Nothing tells of a step in an outbox, so
//! a round looks at those of the *busy* connections, and at one of the others in turn.

use std::{
    mem::MaybeUninit,
    os::fd::OwnedFd,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::*},
    },
    time::Duration,
};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use super::{alarm::Alarm, connection::Connection};
use crate::{Result, error::system_error};

/// How many looks in a row find nothing before a connection is no longer busy.
const QUIET_LOOKS: u32 = 64;
/// Where calls announce their traffic, a quiet connection gets a look once in this many rounds.
const CALM_ROUNDS: usize = 32;
/// Further sockets are read in the next round, and further full ones tried when a sleep runs out.
const AT_ONCE: usize = 32;

struct Entry {
    connection: Arc<Connection>,
    /// Plans write to it unannounced, so it is always busy.
    is_pinned: bool,
    quiet_looks: AtomicU32,
}

pub(super) struct Roster {
    /// Filled from the start, and read without a lock.
    entries: Box<[OnceLock<Entry>]>,
    added: AtomicUsize,
    /// A bit for each entry. Only a hint: a step is found without it too.
    busy: Box<[AtomicU64]>,
    rounds: AtomicUsize,
    /// Whether traffic comes unannounced, from a graph's replay or from a card.
    has_surprises: AtomicBool,
    /// Names a socket by its place among its connection's two, plus twice the entry's index.
    readable: OwnedFd,
    pub alarm: Arc<Alarm>,
}

impl Roster {
    pub fn new(room: usize, has_surprises: bool) -> Result<Self> {
        let readable = epoll::create(epoll::CreateFlags::CLOEXEC);
        Ok(Self {
            entries: (0..room).map(|_| OnceLock::new()).collect(),
            added: AtomicUsize::new(0),
            busy: (0..room.div_ceil(64)).map(|_| AtomicU64::new(0)).collect(),
            rounds: AtomicUsize::new(0),
            has_surprises: AtomicBool::new(has_surprises),
            readable: readable.map_err(|error| system_error("cannot watch sockets", error))?,
            alarm: Arc::new(Alarm::new()?),
        })
    }

    /// Returns its index.
    pub fn add(&self, connection: &Arc<Connection>, is_pinned: bool) -> Result<usize> {
        let (index, quiet_looks) = (self.added.fetch_add(1, Relaxed), AtomicU32::new(0));
        let entry = Entry { connection: connection.clone(), is_pinned, quiet_looks };
        self.entries[index].get_or_init(|| entry);
        for (name, socket) in (2 * index as u64..).zip(connection.sockets()) {
            let name = epoll::EventData::new_u64(name);
            epoll::add(&self.readable, &***socket, name, epoll::EventFlags::IN)
                .map_err(|error| system_error("cannot watch a socket", error))?;
        }
        self.has_surprises.fetch_or(!connection.is_stream(), Relaxed);
        self.expect_traffic(index);
        Ok(index)
    }

    pub fn expect_traffic(&self, index: usize) {
        let (word, bit) = (&self.busy[index / 64], 1 << (index % 64));
        self.entries[index].get().inspect(|entry| entry.quiet_looks.store(0, Relaxed));
        if word.load(Relaxed) & bit == 0 {
            word.fetch_or(bit, Relaxed);
        }
    }

    fn busy_indices(&self) -> impl Iterator<Item = usize> {
        self.busy.iter().enumerate().flat_map(|(word, bits)| {
            let mut bits = bits.load(Relaxed);
            std::iter::from_fn(move || {
                let bit = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(64 * word + bit)
            })
        })
    }

    fn live(&self, index: usize) -> Option<&Arc<Connection>> {
        self.entries[index].get().map(|entry| &entry.connection).filter(|c| !c.has_ended())
    }

    pub fn busy(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.busy_indices().filter_map(|index| self.live(index))
    }

    pub fn has_backlog(&self) -> bool {
        self.busy().any(|connection| connection.has_backlog())
    }

    /// Returns how many bytes moved, as the following do.
    pub fn round(&self) -> usize {
        let sent: usize = self.busy_indices().map(|index| self.look(index)).sum();
        match self.added.load(Relaxed) {
            0 => 0,
            // Asking first would only add a system call to each message.
            1 if self.busy[0].load(Relaxed) != 0 => {
                let stream = self.live(0).filter(|connection| connection.is_stream());
                sent + stream.map_or(0, |c| c.receive() + c.receive_awaited_credits())
            }
            added => {
                let stride = if self.has_surprises.load(Relaxed) { 1 } else { CALM_ROUNDS };
                let rounds = self.rounds.load(Relaxed).wrapping_add(1);
                self.rounds.store(rounds, Relaxed);
                let turn = rounds.is_multiple_of(stride).then_some(rounds / stride % added);
                sent + turn.map_or(0, |index| self.look(index)) + self.read()
            }
        }
    }

    /// Does what takes no system call to find.
    fn look(&self, index: usize) -> usize {
        let Some(Entry { connection, is_pinned, quiet_looks }) = self.entries[index].get() else {
            return 0;
        };
        let (moved, has_more) = match self.live(index) {
            None => (0, false),
            Some(_) if connection.is_stream() => (connection.send(), connection.has_backlog()),
            Some(_) => (connection.send() + connection.receive(), connection.has_backlog()),
        };
        if moved > 0 || has_more || *is_pinned {
            self.expect_traffic(index);
        } else if let looks @ ..=QUIET_LOOKS = quiet_looks.load(Relaxed) {
            quiet_looks.store(looks + 1, Relaxed);
            if looks == QUIET_LOOKS {
                self.busy[index / 64].fetch_and(!(1 << (index % 64)), Relaxed);
            }
        }
        moved
    }

    fn read(&self) -> usize {
        let (mut room, at_once) = ([MaybeUninit::uninit(); AT_ONCE], Timespec::default());
        let Ok((events, _)) = epoll::wait(&self.readable, &mut room, Some(&at_once)) else {
            return 0;
        };
        let read = |name: usize| {
            let (index, place) = (name / 2, name % 2);
            let connection = &self.entries[index].get()?.connection;
            let socket = connection.sockets().nth(place)?;
            if socket.has_ended() || connection.has_ended() {
                // It would be readable for good.
                _ = epoll::delete(&self.readable, &***socket);
                return None;
            }
            // What comes is answered, with a credit at least.
            self.expect_traffic(index);
            Some(if place == 0 { connection.receive() } else { connection.receive_credits() })
        };
        events.iter().map(|event| event.data.u64() as usize).filter_map(read).sum()
    }

    /// For the roster's own thread. It sleeps unless a look at every connection finds something.
    pub fn sleep(&self, duration: Duration) -> usize {
        match self.look_at_all() {
            0 => self.wait(duration, true),
            moved => moved,
        }
    }

    /// For a caller.
    pub fn nap(&self, duration: Duration) {
        if !self.has_surprises.load(Relaxed) || self.look_at_all() == 0 {
            self.wait(duration, false);
        }
    }

    fn look_at_all(&self) -> usize {
        (0..self.added.load(Relaxed)).map(|index| self.look(index)).sum()
    }

    /// Ends early for the sockets, and for the `alarm` if that is chosen.
    fn wait(&self, duration: Duration, alarm: bool) -> usize {
        let mut watched: [_; 2 + AT_ONCE] =
            std::array::from_fn(|_| PollFd::new(&self.alarm.waker, PollFlags::IN));
        watched[1] = PollFd::new(&self.readable, PollFlags::IN);
        let full = self.busy().filter(|c| c.is_stream() && c.has_backlog()).take(AT_ONCE);
        let mut count = 2;
        for connection in full {
            watched[count] = PollFd::new(&**connection.socket, PollFlags::OUT);
            count += 1;
        }
        let timeout = Timespec::try_from(duration).ok();
        _ = poll(&mut watched[usize::from(!alarm)..count], timeout.as_ref());
        if !watched[0].revents().is_empty() {
            self.alarm.waker.take();
        }
        if watched[1].revents().is_empty() { 0 } else { self.read() }
    }

    /// Sleeps with no regard for the connections.
    pub fn rest(&self, duration: Duration) {
        let (waker, timeout) = (&self.alarm.waker, Timespec::try_from(duration).ok());
        if poll(&mut [PollFd::new(waker, PollFlags::IN)], timeout.as_ref()) == Ok(1) {
            waker.take();
        }
    }
}
