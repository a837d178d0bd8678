//! The thread at the meeting point.

use std::{
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::{
    CheckIn, Reply,
    roll::{Roll, rank_list},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        net::{Connection, Gate, Poller, Purpose, Waker, how_it_ended},
        patience::{self, LATE},
        spawn,
    },
    log,
};

/// How long ranks that are still starting get to arrive and hear of a fault, and of a death.
const GRACE: Duration = Duration::from_secs(3);
const GRACE_AFTER_DEATH: Duration = Duration::from_secs(1);
/// How long the guests get to take the answer.
const FAREWELL: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_secs(1);

/// Dropping it waits for the thread.
pub struct Desk {
    thread: Option<JoinHandle<()>>,
    dismissal: Arc<Waker>,
}

impl Desk {
    /// The thread gives up if no rank comes within `shelf_life`.
    pub fn open(gate: Gate, shelf_life: Duration) -> Result<Self> {
        let dismissal = Arc::new(Waker::new()?);
        let clerk = Clerk {
            guests: Vec::new(),
            roll: Roll::default(),
            deadline: (Instant::now() + shelf_life, shelf_life),
            first_arrival: None,
            poller: Poller::default(),
            dismissal: Arc::clone(&dismissal),
        };
        Ok(Self { thread: Some(spawn("wccl-meeting", || clerk.run(gate))?), dismissal })
    }

    pub fn detach(mut self) {
        self.thread = None;
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.dismissal.wake();
            let _ = thread.join();
        }
    }
}

struct Guest {
    connection: Connection,
    arrival: Option<usize>,
    knows_host: bool,
}

struct Clerk {
    guests: Vec<Guest>,
    roll: Roll,
    /// When the least patient rank gives up, and its limit.
    deadline: (Instant, Duration),
    first_arrival: Option<Instant>,
    poller: Poller,
    dismissal: Arc<Waker>,
}

impl Clerk {
    fn run(mut self, mut gate: Gate) {
        let reply = self
            .gather(&mut gate)
            .map_or_else(Reply::Failure, |()| Reply::Everyone(self.roll.peers()));
        // Closed first, so that a rank that goes on to its next communicator never finds this one.
        drop(gate);
        if let Reply::Everyone(_) = reply {
            self.guests.retain(|guest| guest.arrival.is_some());
        }
        self.tell_all(&reply);
        let start = Instant::now();
        while self.guests.iter().any(|g| g.connection.is_backed_up()) && start.elapsed() < FAREWELL
        {
            self.wait(TICK);
            self.guests.retain_mut(|guest| guest.connection.exchange(|_| Ok(())).is_ok());
        }
    }

    fn gather(&mut self, gate: &mut Gate) -> Result<()> {
        let (mut fault, mut warned) = (None::<(Error, Instant)>, false);
        loop {
            let end = fault.as_ref().map_or(self.deadline.0, |&(_, end)| end.min(self.deadline.0));
            let limit = end.saturating_duration_since(Instant::now()).min(TICK);
            let limit = gate.watch(&mut self.poller, limit);
            self.poller.watch(&*self.dismissal, false);
            self.wait(limit);
            let admitted = gate.admit(|purpose, socket| {
                if purpose == Purpose::CheckIn {
                    let connection = Connection::new(socket);
                    self.guests.push(Guest { connection, arrival: None, knows_host: false });
                }
            });
            if self.listen() {
                self.introduce_host();
                fault = self.roll.fault().map(|error| {
                    let died = error.kind() == ErrorKind::Remote;
                    let latest = Instant::now() + if died { GRACE_AFTER_DEATH } else { GRACE };
                    (error, fault.map_or(latest, |(_, end)| end.min(latest)))
                });
            }
            let over = Instant::now() >= end.min(self.deadline.0) || self.dismissal.take();
            match fault {
                Some((error, _)) if over || self.roll.is_full() => return Err(error),
                None if self.roll.is_full() => return Ok(()),
                None if over => return Err(self.timeout(gate)),
                _ => admitted.inspect_err(|error| log::warn!("at the meeting point: {error}"))?,
            }
            if !warned && self.first_arrival.is_some_and(|first| first.elapsed() >= LATE) {
                warned = true;
                let text = format!("still waiting after {LATE:?} for {}", self.awaited(gate));
                self.tell_all(&Reply::Warning(text));
            }
        }
    }

    fn wait(&mut self, limit: Duration) {
        self.guests.iter().for_each(|guest| guest.connection.watch(&mut self.poller));
        self.poller.wait(limit);
    }

    /// Whether the roll has changed.
    fn listen(&mut self) -> bool {
        let mut changed = false;
        self.guests.retain_mut(|Guest { connection, arrival, .. }| {
            let outcome = connection.exchange(|message| {
                let check_in = CheckIn::decode(message)?;
                let now = Instant::now();
                let end = now.checked_add(check_in.remaining).unwrap_or(self.deadline.0);
                if self.first_arrival.is_none() || end < self.deadline.0 {
                    self.deadline = (end, check_in.limit);
                }
                self.first_arrival.get_or_insert(now);
                *arrival = Some(self.roll.arrive(check_in));
                changed = true;
                Ok(())
            });
            if let (Err(error), Some(arrival)) = (outcome, *arrival) {
                self.roll.depart(arrival, how_it_ended(error));
                changed = true;
            }
            outcome.is_ok()
        });
        changed
    }

    fn introduce_host(&mut self) {
        let Some((rank, name)) = self.roll.host() else { return };
        let message = Reply::Host(rank, name).encode();
        for guest in self.guests.iter_mut().filter(|guest| !guest.knows_host) {
            guest.connection.send(&[&message]);
            guest.knows_host = true;
        }
    }

    fn tell_all(&mut self, reply: &Reply) {
        let message = reply.encode();
        self.guests.iter_mut().for_each(|guest| guest.connection.send(&[&message]));
    }

    fn awaited(&self, gate: &Gate) -> String {
        let note = gate.last_refusal.as_ref().map_or(String::new(), |why| format!(" ({why})"));
        format!("{} to join{note}", rank_list(&self.roll.missing()))
    }

    fn timeout(&self, gate: &Gate) -> Error {
        let error = patience::timeout(self.deadline.1, &self.awaited(gate));
        self.roll.missing().first().map_or(error.clone(), |&rank| error.blaming(rank))
    }
}
