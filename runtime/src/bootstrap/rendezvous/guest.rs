//! A rank's visit to the meeting point.

use std::{
    cell::Cell,
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::{CheckIn, Claim, Reply, claim};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        MAX_RANKS, Peer,
        net::{
            Connection, DialError, Door, Gate, Hatch, Key, Poller, Purpose, Reach, Socket, dial,
            how_it_ended, knock,
        },
        patience::{Patience, QUIET, SLICE},
        wire::malformed,
    },
    config::Settings,
    log,
};

/// How long a cancelled rank still tries to get through, so that the others hear of it.
const PARTING: Duration = Duration::from_millis(300);
/// How long a listener gets to answer before it is dialled anew.
const MUTE: Duration = Duration::from_secs(5);

/// What a rank takes away.
pub struct Joined {
    pub gate: Gate,
    pub peers: Vec<Peer>,
}

pub fn check_rank(rank: usize, size: usize) -> Result<()> {
    if !(1..=MAX_RANKS).contains(&size) {
        return Err(Error::invalid(format_args!("size is {size}: expected 1 to {MAX_RANKS}")));
    }
    if rank >= size {
        return Err(Error::invalid(format_args!("rank is {rank}: expected 0 to {}", size - 1)));
    }
    Ok(())
}

/// How a visit ends, unless with an error.
pub enum Visit {
    Joined(Box<Joined>),
    /// What happened at each address.
    Unreachable(String),
    /// The listener has another secret or version.
    Locked(Error),
    /// Why the meeting is not ours.
    Refused(String),
    /// Why it is not our turn.
    Deferred(String),
}

#[derive(Clone)]
pub struct Guest<'a> {
    pub rank: usize,
    pub size: usize,
    pub reach: Reach,
    pub key: Key,
    pub claim: Claim,
    /// Who holds the meeting, for messages.
    pub host: &'a str,
    /// Where this rank listens or has called, for one that waits at the meeting.
    pub place: &'a str,
    pub has_told_of_delay: Cell<bool>,
    pub start: Instant,
    pub settings: &'a Settings,
}

impl Guest<'_> {
    /// Says once what keeps this rank from the meeting.
    pub fn tell_of_delay(&self, awaited: impl FnOnce() -> String) {
        if self.start.elapsed() >= QUIET && !self.has_told_of_delay.replace(true) {
            log::warn!("on rank {}: still waiting after {QUIET:?} for {}", self.rank, awaited());
        }
    }

    /// `listener` is the id to expect, if known. `awaited` words a timeout.
    pub fn visit(
        &self,
        candidates: &[SocketAddr],
        listener: Option<u64>,
        awaited: &dyn Fn() -> String,
    ) -> Result<Visit> {
        let (patience, began) = (Patience::new(self.settings), Instant::now());
        let proceed = || match patience.check(self.start, 0, awaited) {
            Err(error) if error.kind() == ErrorKind::Aborted && began.elapsed() < PARTING => Ok(()),
            outcome => outcome,
        };
        // Whoever has an address that is open to all may be a stranger that never speaks.
        let is_mute = || listener.is_none() && began.elapsed() >= MUTE;
        let mute = || Error::new(ErrorKind::Remote, "no answer");
        let proceed = || {
            self.tell_of_delay(awaited);
            proceed().and_then(|()| if is_mute() { Err(mute()) } else { Ok(()) })
        };
        let purpose = Purpose::CheckIn { label: self.key.label() };
        match dial(candidates, listener, &self.key, purpose, &proceed) {
            Ok(socket) => self.check_in(socket, &patience),
            Err(DialError::Unreachable(why) | DialError::NoRoute(why)) => {
                Ok(Visit::Unreachable(why))
            }
            Err(DialError::Failed(error)) if error.kind() == ErrorKind::Mismatch => {
                Ok(Visit::Locked(error))
            }
            Err(DialError::Failed(error)) if error.kind() == ErrorKind::Remote => {
                Ok(Visit::Unreachable(error.to_string()))
            }
            Err(DialError::Failed(error)) => Err(error),
        }
    }

    /// If this rank fails from here on, the others hear why.
    fn check_in(&self, socket: Socket, patience: &Patience) -> Result<Visit> {
        let (address, mut connection) = (socket.remote(), Connection::new(socket));
        // Not opened before the meeting's port is taken, as the system could choose that very one.
        let outcome = Gate::open(self.reach, self.key, self.settings).and_then(|gate| {
            patience.extended().check(self.start, 0, || self.host.into())?;
            self.say(&mut connection, &gate.door, None, String::new())?;
            let answer = self.await_answer(&mut connection, &gate, patience)?;
            Ok((gate, answer))
        });
        let (mut gate, (answer, has_hatch)) = outcome.inspect_err(|error| {
            _ = self.say(&mut connection, &Door::default(), None, error.to_string());
        })?;
        connection.hang_up();
        match answer {
            Reply::Everyone(peers) if peers.len() == self.size => {
                log::debug!(
                    "rank {} met its {} ranks after {:?}",
                    self.rank,
                    self.size,
                    self.start.elapsed()
                );
                claim::note_joined(self.size);
                let address = address.ok().filter(|_| has_hatch);
                gate.hatch =
                    address.map(|address| Hatch { network: peers[0].door.network, address });
                address.inspect(|&address| self.tell_of_hatch(address));
                Ok(Visit::Joined(Box::new(Joined { gate, peers })))
            }
            Reply::Refusal(why) => Ok(Visit::Refused(why)),
            Reply::Later(why) => Ok(Visit::Deferred(why)),
            Reply::Failure(error) => Err(error),
            _ => Err(malformed()),
        }
    }

    fn say(
        &self,
        connection: &mut Connection,
        door: &Door,
        got_through: Option<bool>,
        failure: String,
    ) -> Result<()> {
        let (limit, claim) = (self.settings.join_timeout(), self.claim.clone());
        let remaining = limit.saturating_sub(self.start.elapsed());
        let (rank, size, peer) = (self.rank, self.size, Peer::here(door.clone(), self.settings)?);
        let check_in = CheckIn { rank, size, limit, remaining, peer, claim, got_through, failure };
        connection.send(&[&check_in.encode()]);
        Ok(())
    }

    fn tell_of_hatch(&self, address: SocketAddr) {
        let news = format_args!(
            "the two hosts do not reach each other's other ports, so rank {} connects at {address}",
            self.rank
        );
        match self.settings.interfaces {
            Some(_) => log::warn!("{news}, whatever NCCL_SOCKET_IFNAME says"),
            None => log::info!("{news}"),
        }
    }

    /// With whether the ranks need a hatch.
    fn await_answer(
        &self,
        connection: &mut Connection,
        gate: &Gate,
        patience: &Patience,
    ) -> Result<(Reply, bool)> {
        let (mut poller, mut answer, mut has_hatch) = (Poller::default(), None, false);
        let (mut host_rank, mut host) = (0, self.host.to_owned());
        loop {
            let proceed = |rank, host: &str| {
                patience.extended().check(self.start, rank, || format!("an answer from {host}"))
            };
            proceed(host_rank, &host)?;
            let mut to_try = None;
            connection.watch(&mut poller);
            poller.wait(SLICE);
            let outcome = connection.exchange(|message| {
                match Reply::decode(message)? {
                    Reply::Host(rank, name) => (host_rank, host) = (rank, name),
                    Reply::Warning(text) => {
                        log::warn!("on rank {}: {text}; {}", self.rank, self.place)
                    }
                    Reply::Passed => claim::note_passed_id(),
                    Reply::Knock(door, host) => to_try = Some((door, host)),
                    Reply::Hatch => has_hatch = true,
                    last => answer = Some(last),
                }
                Ok(())
            });
            if let Some(answer) = answer {
                return Ok((answer, has_hatch));
            }
            if let Some((door, address)) = to_try {
                let routes = gate.exits.routes(&door, &door.candidates()?);
                let got_through =
                    knock((address, door.port).into(), &routes, &|| proceed(host_rank, &host))?;
                self.say(connection, &gate.door, Some(got_through), String::new())?;
            }
            outcome.map_err(|error| {
                let message =
                    format!("{host} {} while the ranks were joining", how_it_ended(error));
                Error::new(ErrorKind::Remote, message).blaming(host_rank)
            })?;
        }
    }
}
