//! A rank's visit to the meeting point.

use std::{
    cell::RefCell,
    thread,
    time::{Duration, Instant},
};

use super::{CheckIn, Reply, UniqueId, address::Address, desk::Desk, id::Venue};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        MAX_RANKS, Peer,
        net::{
            Connection, DialError, Gate, Key, Poller, Purpose, Reach, Socket, dial, how_it_ended,
        },
        patience::{LATE, OVERTIME, Patience, SLICE},
        wire::malformed,
    },
    config::Settings,
    log,
};

/// What a rank takes away.
pub struct Joined {
    pub gate: Gate,
    pub peers: Vec<Peer>,
}

pub fn by_id(id: &UniqueId, rank: usize, size: usize, settings: &Settings) -> Result<Joined> {
    let (door, key) = match (id.venue()?, &settings.rendezvous) {
        (Venue::Door(door, key), _) => (door, key),
        (Venue::Environment, Some(address)) => {
            return by_address(
                address,
                settings.secret.as_deref().unwrap_or_default(),
                rank,
                size,
                settings,
            );
        }
        (Venue::Environment, None) => {
            return Err(Error::invalid("id was made with NCCL_COMM_ID set, but it is unset here"));
        }
    };
    let guest = Guest::new(rank, size, Reach::Anywhere, key, settings)?;
    let host = "the process that made the unique id (usually rank 0)";
    let proceed = || guest.patience.check(guest.start, 0, || host.into());
    match dial(&door.candidates()?, Some(door.id), &key, Purpose::CheckIn, &proceed) {
        Ok(socket) => guest.check_in(socket, host),
        Err(DialError::Failed(error)) => Err(error),
        Err(DialError::Unreachable(why)) => Err(Error::new(
            ErrorKind::Remote,
            format_args!(
                "rank {rank} cannot reach {host}: {why}. It has ended, a firewall \
                 is in the way, or the id is used up: each id joins one communicator"
            ),
        )),
    }
}

pub fn by_address(
    text: &str,
    secret: &str,
    rank: usize,
    size: usize,
    settings: &Settings,
) -> Result<Joined> {
    let address = Address::parse(text)?;
    let key = Key::new(secret.as_bytes());
    let host = format!("rank 0 (at {})", text.trim());
    let mut desk = None;
    let mut candidates = None;
    check_rank(rank, size)?;
    // Bound before any port of the system's choice, which could be this very one.
    if rank == 0 {
        let gate = Gate::at(&address.to_listen_on(), key).map_err(|error| {
            let hint = "if the port is taken, rank 0 was started twice or another program has it";
            Error::new(error.kind(), format_args!("{error}; {hint}"))
        })?;
        candidates = Some(match address.reach() {
            Reach::Loopback => address.to_listen_on().to_vec(),
            Reach::Anywhere => gate.door.candidates()?,
        });
        desk = Some(Desk::open(gate, settings.join_timeout() + OVERTIME)?);
    }
    let (start, patience) = (Instant::now(), Patience::new(settings));
    let last_failure = RefCell::new(String::from("no answer"));
    let awaited = || format!("{host} to join ({})", last_failure.borrow());
    let proceed = || patience.check(start, 0, awaited);
    let mut warned = false;
    let socket = loop {
        // A name may only come to exist when rank 0's container starts.
        let outcome = match candidates.clone().map_or_else(|| address.resolve(), Ok) {
            Ok(candidates) => dial(&candidates, None, &key, Purpose::CheckIn, &proceed),
            Err(error) => Err(DialError::Unreachable(error.to_string())),
        };
        match outcome {
            Ok(socket) => break socket,
            Err(DialError::Unreachable(why)) => _ = last_failure.replace(why),
            Err(DialError::Failed(error)) => return Err(error),
        }
        proceed()?;
        if !warned && start.elapsed() >= LATE {
            warned = true;
            log::warn!("on rank {rank}: still waiting after {LATE:?} for {}", awaited());
        }
        thread::sleep((start.elapsed() / 8).clamp(Duration::from_micros(500), 4 * SLICE));
    };
    let guest = Guest { start, ..Guest::new(rank, size, address.reach(), key, settings)? };
    let joined = guest.check_in(socket, &host);
    drop(desk);
    joined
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

struct Guest {
    rank: usize,
    size: usize,
    gate: Gate,
    peer: Peer,
    start: Instant,
    patience: Patience,
}

impl Guest {
    fn new(rank: usize, size: usize, reach: Reach, key: Key, settings: &Settings) -> Result<Self> {
        check_rank(rank, size)?;
        let gate = Gate::open(reach, key, settings)?;
        let peer = Peer::here(gate.door.clone(), settings)?;
        Ok(Self {
            rank,
            size,
            gate,
            peer,
            start: Instant::now(),
            patience: Patience::new(settings),
        })
    }

    fn check_in(self, socket: Socket, host: &str) -> Result<Joined> {
        let Self { rank, size, gate, peer, start, patience } = self;
        let (limit, remaining) = (patience.limit, patience.limit.saturating_sub(start.elapsed()));
        let mut connection = Connection::new(socket);
        connection.send(&[&CheckIn { rank, size, limit, remaining, peer }.encode()]);
        let (mut poller, mut answer) = (Poller::default(), None);
        let (mut host_rank, mut host) = (0, host.to_owned());
        let peers = loop {
            patience.extended().check(start, host_rank, || format!("an answer from {host}"))?;
            connection.watch(&mut poller);
            poller.wait(SLICE);
            let outcome = connection.exchange(|message| {
                match Reply::decode(message)? {
                    Reply::Everyone(peers) if peers.len() != size => return Err(malformed()),
                    Reply::Everyone(peers) => answer = Some(Ok(peers)),
                    Reply::Failure(error) => answer = Some(Err(error)),
                    Reply::Host(rank, name) => (host_rank, host) = (rank, name),
                    Reply::Warning(text) => log::warn!("on rank {rank}: {text}"),
                }
                Ok(())
            });
            if let Some(answer) = answer {
                connection.hang_up();
                break answer?;
            }
            outcome.map_err(|error| {
                let message =
                    format!("{host} {} while the ranks were joining", how_it_ended(error));
                Error::new(ErrorKind::Remote, message).blaming(host_rank)
            })?;
        };
        log::debug!("rank {rank} met its {size} ranks after {:?}", start.elapsed());
        Ok(Joined { gate, peers })
    }
}
