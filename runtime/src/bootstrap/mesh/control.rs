//! What any thread can do with a mesh without waiting for a peer's program.

use std::{
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use super::state::{Departure, News, State, kind};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Health, Peer,
        net::{
            DataSocket, DialError, Door, Exits, Gate, Hatch, Key, Purpose, Reach, SILENCE_LIMIT,
            Socket, Waker, dial,
        },
        patience::{Patience, SLICE},
        wire::{MESSAGE_LIMIT, Writer},
    },
    config::Settings,
    sync::lock,
};

/// One rank's view of its communicator's ranks.
pub(crate) struct Control {
    rank: usize,
    peers: Vec<Peer>,
    health: Arc<Health>,
    patience: Mutex<Patience>,
    has_joined: AtomicBool,
    state: Mutex<State>,
    pub(super) key: Key,
    pub(super) reach: Reach,
    pub(super) hatch: Option<Hatch>,
    exits: Exits,
    pub(super) changed: Condvar,
    pub(super) waker: Waker,
}

impl Control {
    pub(super) fn new(
        rank: usize,
        peers: Vec<Peer>,
        gate: &Gate,
        settings: &Settings,
    ) -> Result<Arc<Self>> {
        let control = Arc::new(Self {
            rank,
            health: Arc::new(Health::new(rank)),
            patience: Mutex::new(Patience::new(settings)),
            has_joined: AtomicBool::new(false),
            state: Mutex::new(State::new(peers.len())),
            peers,
            key: gate.key,
            reach: gate.reach,
            hatch: gate.hatch,
            exits: gate.exits.clone(),
            changed: Condvar::new(),
            waker: Waker::new()?,
        });
        let weak = Arc::downgrade(&control);
        control.health.on_failure(move || {
            if let Some(control) = weak.upgrade() {
                control.announce_failure();
            }
        });
        Ok(control)
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.peers.len()
    }

    /// As in `rank 2 (host box1, pid 7)`.
    pub fn name(&self, rank: usize) -> String {
        self.peers[rank].name(rank)
    }

    /// Whether `rank` has our kernel, network namespace and host name or `NCCL_HOSTID`.
    pub fn same_host(&self, rank: usize) -> bool {
        self.peers[rank].host_id == self.peers[self.rank].host_id
    }

    /// How many ranks have our kernel and network namespace, this one among them.
    pub fn ranks_here(&self) -> usize {
        let network = self.peers[self.rank].door.network;
        self.peers.iter().filter(|peer| peer.door.network == network).count()
    }

    pub fn same_process(&self, rank: usize) -> bool {
        let identity = |peer: &Peer| (peer.process_id, peer.pid);
        identity(&self.peers[rank]) == identity(&self.peers[self.rank])
    }

    pub fn health(&self) -> &Arc<Health> {
        &self.health
    }

    /// Messages with one tag reach a peer in order. One to a rank that has left is dropped.
    pub fn send(&self, peer: usize, tag: u32, bytes: &[u8]) -> Result<()> {
        self.post(peer, tag.into(), bytes, &self.patience())
    }

    /// A new connection for data, which the peer gets from [`Self::accept`].
    pub fn dial(&self, peer: usize, tag: u32) -> Result<DataSocket> {
        let (patience, purpose) = (self.patience(), Purpose::Data { rank: self.rank, tag });
        self.ensure_link(peer, &patience)?;
        let socket = self.reach_out(peer, purpose, &patience, || self.health.check())?;
        socket.ok_or_else(|| self.give_up_on(peer))?.into_stream().map(DataSocket::new)
    }

    /// Reports that a data connection has ended. Calls that then wait for `peer` fail.
    pub fn lost(&self, peer: usize, why: &str) {
        let departure = Departure::Lost(format!("was lost ({why})"));
        self.state().news[peer].suspicion.get_or_insert(departure);
    }

    /// From now on a wait is a call's: it cannot be cancelled, and has only the calls' time limit.
    pub fn finish_joining(&self, limit: Option<Duration>) {
        *lock(&self.patience) = Patience::for_calls(limit);
        self.has_joined.store(true, Relaxed);
    }

    /// Replaces what the connected ranks see as our [`News::bulletin`].
    pub fn post_bulletin(&self, bulletin: &[u8]) {
        self.write(|state| state.post_bulletin(bulletin));
    }

    /// Tells the peers that this rank makes no more calls, so that none waits for one.
    pub fn finish_calls(&self) {
        self.write(State::say_finished);
    }

    /// Looks at the news of every rank. `read` must not call back into the mesh.
    pub fn with_news<T>(&self, read: impl FnOnce(&[News]) -> T) -> T {
        read(&self.state().news)
    }

    #[cfg(test)]
    pub fn is_connected(&self, peer: usize) -> bool {
        self.state().link(peer).is_some()
    }

    pub(super) fn door(&self, rank: usize) -> &Door {
        &self.peers[rank].door
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn patience(&self) -> Patience {
        lock(&self.patience).clone()
    }

    /// Has the service thread finish what `write` could not send at once.
    fn write(&self, write: impl FnOnce(&mut State)) {
        let mut state = self.state();
        if state.left_at.is_none() {
            write(&mut state);
        }
        if state.links.iter().any(|link| link.connection.is_backed_up()) {
            self.waker.wake();
        }
    }

    pub(super) fn post(
        &self,
        peer: usize,
        tag: u64,
        bytes: &[u8],
        patience: &Patience,
    ) -> Result<()> {
        if bytes.len() + 9 > MESSAGE_LIMIT {
            let message = format_args!("a control message of {} bytes is too long", bytes.len());
            return Err(Error::new(ErrorKind::Internal, message));
        }
        self.ensure_link(peer, patience)?;
        self.write(|state| {
            if let Some(link) = state.link(peer) {
                link.send(&[&[kind::MAIL], &tag.to_le_bytes(), bytes]);
            }
        });
        Ok(())
    }

    /// Afterwards `peer` is connected, or known to be gone.
    pub(super) fn ensure_link(&self, peer: usize, patience: &Patience) -> Result<()> {
        if self.state().is_settled(peer) {
            return Ok(());
        }
        let purpose = Purpose::Control { rank: self.rank };
        // Only a failure during the dial ends it: a shrink dials after one.
        let was_healthy = self.health.check().is_ok();
        let check = || if was_healthy { self.health.check() } else { Ok(()) };
        if let Some(socket) = self.reach_out(peer, purpose, patience, check)? {
            self.write(|state| state.add_link(peer, socket));
            self.waker.wake();
        }
        Ok(())
    }

    /// `None` if the peer cannot be reached, which is then in the news, or if it has called us.
    fn reach_out(
        &self,
        peer: usize,
        purpose: Purpose,
        patience: &Patience,
        check: impl Fn() -> Result<()>,
    ) -> Result<Option<Socket>> {
        let door = &self.peers[peer].door;
        let known = self.state().link(peer).and_then(|link| link.socket.remote().ok());
        let known = known.map(|mut address| {
            address.set_ip(address.ip().to_canonical());
            address.set_port(door.port);
            address
        });
        let start = Instant::now();
        let proceed = || {
            check()?;
            self.check_open(&self.state())?;
            patience.check(start, peer, || self.name(peer))
        };
        let outcome = loop {
            if self.side(peer).is_some() {
                break self.cross(peer, purpose, &proceed);
            }
            let mut candidates = Vec::from_iter(known);
            let others = door.candidates().map_err(|error| self.health.fail(error))?;
            candidates.extend(others.into_iter().filter(|&other| Some(other) != known));
            let routes = self.exits.routes(door, &candidates);
            match dial(&routes, Some(door.id), &self.key, purpose, &proceed) {
                // Once the ranks have joined, that is an outage and no mistake, and may pass.
                Err(DialError::NoRoute(_))
                    if self.has_joined.load(Relaxed) && start.elapsed() < SILENCE_LIMIT =>
                {
                    thread::sleep(4 * SLICE)
                }
                outcome => break outcome.map(Some),
            }
        };
        match outcome {
            Ok(socket) => Ok(socket),
            Err(DialError::Failed(error)) => Err(self.health.fail(error)),
            Err(DialError::Unreachable(why) | DialError::NoRoute(why)) => {
                // If it left on hearing of another's failure, that news is about to come here too.
                thread::sleep(SLICE);
                proceed().map_err(|error| self.health.fail(error))?;
                let how = format!("has ended or cannot be reached from rank {} ({why})", self.rank);
                self.write(|state| {
                    state.news[peer].gone = state.link(peer).is_none();
                    state.note(peer, Departure::Lost(how));
                });
                Ok(None)
            }
        }
    }

    pub(super) fn check_open(&self, state: &State) -> Result<()> {
        match state.left_at {
            Some(_) => Err(Error::new(ErrorKind::Aborted, "the communicator is closed")),
            None => Ok(()),
        }
    }

    pub(super) fn departure_error(&self, peer: usize, news: &News) -> Error {
        self.left_early(peer, news.departure().map_or("was lost", Departure::phrase))
    }

    pub fn left_early(&self, peer: usize, phrase: &str) -> Error {
        let message = format_args!("{} {phrase} while the ranks were connecting", self.name(peer));
        Error::new(ErrorKind::Remote, message).blaming(peer)
    }

    fn give_up_on(&self, peer: usize) -> Error {
        let state = self.state();
        let error = state.reported.clone();
        let error = error.unwrap_or_else(|| self.departure_error(peer, &state.news[peer]));
        drop(state);
        self.health.fail(error)
    }

    /// What the error that `rank` met is to the others.
    pub(super) fn as_others_see(&self, rank: usize, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Remote | ErrorKind::Mismatch | ErrorKind::Timeout => error,
            _ => {
                let message = format_args!("{} failed: {error}", self.name(rank));
                Error::new(ErrorKind::Remote, message).blaming(rank)
            }
        }
    }

    /// Tells the peers of the first error, once.
    fn announce_failure(&self) {
        let Err(error) = self.health.check() else { return };
        let mut notice = Writer::default();
        match error.kind() {
            ErrorKind::Aborted => notice.u8(kind::ABORTED).u32(self.rank as u32),
            _ => notice.u8(kind::FAILURE).error(&self.as_others_see(self.rank, error)),
        };
        self.write(|state| {
            if state.notice.is_none() {
                state.tell_all(&[&notice.0]);
                state.notice = Some(notice.0);
            }
        });
        self.changed.notify_all();
    }

    pub(super) fn leave(&self) {
        // The thread that met the failure may not have got this far yet.
        self.announce_failure();
        self.write(State::say_goodbye);
        self.waker.wake();
        self.changed.notify_all();
    }
}
