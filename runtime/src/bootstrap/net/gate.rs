//! A listening socket that lets in only connections that prove the secret.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::{
    Door, Exits, Key, Poller, Purpose, Socket,
    handshake::{self, MAC, Partial, REQUEST, Sender},
    is_shortage, network_id, out_of_ports, random, to_offer,
};
use crate::{Result, config::Settings, error::system_error, log};

/// The most descriptors that strangers can occupy.
const MAX_VISITORS: usize = 64;
/// How long a visitor keeps its place while others queue, and when none do.
const SHORTEST_STAY: Duration = Duration::from_millis(20);
const LONGEST_STAY: Duration = Duration::from_secs(10);

/// Who can connect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Loopback,
    Anywhere,
}

impl Reach {
    /// Where to listen, by preference, on a port of the system's choice.
    pub fn any_port(self) -> [SocketAddr; 2] {
        let hosts: [IpAddr; 2] = match self {
            Self::Loopback => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Self::Anywhere => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        hosts.map(|host| SocketAddr::new(host, 0))
    }
}

struct Visitor {
    socket: Socket,
    greeting: Vec<u8>,
    request: Partial<REQUEST>,
    since: Instant,
}

/// A visitor that spoke our protocol and was turned away.
pub struct Refusal {
    pub from: IpAddr,
    /// Its wire version, if that was the reason. Otherwise it had another secret.
    pub version: Option<u16>,
}

pub struct Gate {
    /// The first takes connections by any interface, and each of the others by one.
    listeners: Vec<Socket>,
    pub exits: Exits,
    pub key: Key,
    pub reach: Reach,
    pub door: Door,
    visitors: VecDeque<Visitor>,
    resting_until: Instant,
    pub last_refusal: Option<Refusal>,
}

impl Gate {
    /// A rank's own gate, on a port of the system's choice.
    pub fn open(reach: Reach, key: Key, settings: &Settings) -> Result<Self> {
        let mut gate = Self::at(&reach.any_port(), key)?;
        if reach == Reach::Anywhere {
            gate.door.addresses = to_offer(settings)?;
            gate.exits = Exits::new(settings)?;
            gate.listen_on_exits()?;
        }
        Ok(gate)
    }

    fn listen_on_exits(&mut self) -> Result<()> {
        for device in self.exits.devices() {
            let bound = self.listeners[0].local().and_then(|mut address| {
                address.set_port(self.door.bound_port);
                let listener = Socket::listen(address, Some(device))?;
                Ok((listener.local()?.port(), listener))
            });
            match bound {
                Ok((port, listener)) => {
                    self.door.bound_port = port;
                    self.listeners.push(listener);
                }
                Err(error) if is_shortage(error) => {
                    return Err(system_error("cannot listen", error));
                }
                Err(error) => log::info!("answers may not leave by {device}: {error}"),
            }
        }
        Ok(())
    }

    /// Listens on the first of `addresses` that this host has.
    pub fn at(addresses: &[SocketAddr], key: Key) -> Result<Self> {
        let mut outcome = Err(Errno::ADDRNOTAVAIL);
        for &address in addresses {
            outcome =
                Socket::listen(address, None).and_then(|socket| Ok((socket.local()?, socket)));
            if !matches!(outcome, Err(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT)) {
                break;
            }
        }
        let (bound, listener) =
            outcome.map_err(|error| match addresses.first().map_or(0, SocketAddr::port) {
                0 if error == Errno::ADDRINUSE => out_of_ports("cannot listen"),
                0 => system_error("cannot listen", error),
                port => system_error(format_args!("cannot listen on port {port}"), error),
            })?;
        let id = u64::from_le_bytes(random()?);
        let door = Door { id, network: network_id()?, port: bound.port(), ..Door::default() };
        let (visitors, resting_until) = (VecDeque::new(), Instant::now());
        let reach = if bound.ip().is_loopback() { Reach::Loopback } else { Reach::Anywhere };
        let (listeners, exits) = (vec![listener], Exits::default());
        Ok(Self { listeners, exits, key, reach, door, visitors, resting_until, last_refusal: None })
    }

    /// Returns how long the poller may wait, which is at most `limit`.
    pub fn watch(&self, poller: &mut Poller, limit: Duration) -> Duration {
        self.visitors.iter().for_each(|visitor| poller.watch(&visitor.socket, false));
        match self.resting_until.checked_duration_since(Instant::now()) {
            Some(rest) => rest.min(limit),
            None => {
                self.listeners.iter().for_each(|listener| poller.watch(listener, false));
                limit
            }
        }
    }

    /// Moves every handshake on. An error means that a connection is waiting for a resource.
    pub fn admit(&mut self, enter: impl FnMut(Purpose, Socket)) -> Result<()> {
        let key = self.key;
        self.admit_with(|_| Some(key), enter)
    }

    /// The same, with a key for each purpose in place of the gate's own.
    pub fn admit_with(
        &mut self,
        key_for: impl Fn(Purpose) -> Option<Key>,
        mut enter: impl FnMut(Purpose, Socket),
    ) -> Result<()> {
        for _ in 0..self.visitors.len() {
            let Some(mut visitor) = self.visitors.pop_front() else { break };
            match self.examine(&mut visitor, &key_for) {
                Ok(Some(purpose)) => enter(purpose, visitor.socket),
                Ok(None) if visitor.since.elapsed() < LONGEST_STAY => {
                    self.visitors.push_back(visitor);
                }
                _ => {}
            }
        }
        self.greet_newcomers()
    }

    fn examine(
        &mut self,
        visitor: &mut Visitor,
        key_for: impl Fn(Purpose) -> Option<Key>,
    ) -> Result<Option<Purpose>, Errno> {
        let complete = visitor.request.read(&visitor.socket)?;
        let (greeting, request) = (&visitor.greeting, visitor.request.so_far());
        let from = visitor.socket.remote()?.ip().to_canonical();
        let version = match handshake::sender(request) {
            Sender::Stranger => return Err(Errno::PROTO),
            Sender::Version(version) => Some(version),
            Sender::Plausible if !complete => return Ok(None),
            Sender::Plausible => {
                if let Some(key) = handshake::claimed_purpose(request).ok().and_then(key_for)
                    && let Ok(purpose) = key.verify(greeting, request)
                {
                    visitor.socket.watch_host(true);
                    visitor.socket.write(&key.answer(greeting, request))?;
                    return Ok(Some(purpose));
                }
                visitor.socket.write(&[0; MAC])?;
                None
            }
        };
        log::debug!("a connection from {from} was dropped for its secret or its wire version");
        self.last_refusal = Some(Refusal { from, version });
        Err(Errno::ACCESS)
    }

    fn greet_newcomers(&mut self) -> Result<()> {
        for _ in 0..MAX_VISITORS {
            if self.visitors.len() == MAX_VISITORS && !self.make_room() {
                break;
            }
            let socket = match self.accept() {
                Ok(socket) => socket,
                Err(error) if is_shortage(error) => {
                    if self.visitors.is_empty() {
                        return self.starved(error);
                    }
                    self.make_room();
                    break;
                }
                Err(_) => break,
            };
            let greeting = handshake::greeting(self.door.id)?;
            if socket.write(&greeting).is_ok() {
                let (request, since) = (Partial::new(), Instant::now());
                self.visitors.push_back(Visitor { socket, greeting, request, since });
            }
        }
        Ok(())
    }

    fn accept(&self) -> Result<Socket, Errno> {
        let mut outcomes = self.listeners.iter().map(Socket::accept);
        outcomes.find(|outcome| !matches!(outcome, Err(Errno::AGAIN))).unwrap_or(Err(Errno::AGAIN))
    }

    /// Drops the oldest visitor, or rests until it has had its chance. A rank that is dropped
    /// dials again.
    fn make_room(&mut self) -> bool {
        self.resting_until = self.visitors[0].since + SHORTEST_STAY;
        self.resting_until <= Instant::now() && self.visitors.pop_front().is_some()
    }

    /// `accept` runs out of descriptors even when nobody is calling, which is no failure.
    fn starved(&mut self, error: Errno) -> Result<()> {
        if !self.listeners.iter().any(Socket::is_readable) {
            return Ok(());
        }
        self.resting_until = Instant::now() + SHORTEST_STAY;
        Err(system_error("cannot accept a connection", error))
    }
}
