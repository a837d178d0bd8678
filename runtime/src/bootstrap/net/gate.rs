//! A listening socket that lets in only connections that prove the secret.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::{
    Door, Exits, Hatch, Key, Poller, Purpose, Socket,
    door::OF_A_RANK,
    handshake::{self, MAC, Partial, REQUEST, Sender},
    hatch::Shutter,
    is_shortage, network_id, out_of_ports, random, to_offer,
};
use crate::{Error, ErrorKind, Result, config::Settings, error::system_error, log};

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
    /// Where to listen, by preference.
    pub fn at(self, port: u16) -> [SocketAddr; 2] {
        let hosts: [IpAddr; 2] = match self {
            Self::Loopback => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Self::Anywhere => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        hosts.map(|host| SocketAddr::new(host, port))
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
    /// Set if the ranks have one.
    pub hatch: Option<Hatch>,
    shutter: Shutter,
    pub exits: Exits,
    pub key: Key,
    pub reach: Reach,
    pub door: Door,
    visitors: VecDeque<Visitor>,
    resting_until: Instant,
    pub last_refusal: Option<Refusal>,
}

impl Gate {
    /// A rank's own gate.
    pub fn open(reach: Reach, key: Key, settings: &Settings) -> Result<Self> {
        let mut gate = Self::at_any_port(reach, key, settings)?;
        gate.door.id |= OF_A_RANK;
        if reach == Reach::Anywhere {
            gate.door.addresses = to_offer(settings)?;
            gate.exits = Exits::new(settings)?;
            gate.listen_on_exits(settings)?;
        }
        Ok(gate)
    }

    fn listen_on_exits(&mut self, settings: &Settings) -> Result<()> {
        for device in self.exits.devices() {
            let bound = self.listeners[0].local().and_then(|mut address| {
                let agreed = (self.door.bound_port != 0).then_some(self.door.bound_port);
                let ports = agreed.map(|port| port..=port).or(settings.ports.clone());
                let listener = first_free(ports, |port| {
                    address.set_port(port);
                    Socket::listen(address, Some(device))
                })?;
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

    /// On a port of `WCCL_PORTS`, or else of the system's choice.
    pub fn at_any_port(reach: Reach, key: Key, settings: &Settings) -> Result<Self> {
        let ports = settings.ports.clone().filter(|_| reach == Reach::Anywhere);
        let listen = |port| Socket::at_first(&reach.at(port), |at| Socket::listen(at, None));
        let listener = first_free(ports.clone(), listen).map_err(|error| match (error, ports) {
            (Errno::ADDRINUSE, None) => out_of_ports("cannot listen"),
            (Errno::ADDRINUSE, Some(ports)) => {
                let (first, last) = ports.into_inner();
                let message = format_args!(
                    "cannot listen: every port of WCCL_PORTS, {first} to {last}, is taken. A host \
                     needs two for each rank of each communicator"
                );
                Error::new(ErrorKind::System, message)
            }
            (_, Some(_)) => system_error("cannot listen on a port of WCCL_PORTS", error),
            (_, None) => system_error("cannot listen", error),
        })?;
        Self::new(listener, key)
    }

    /// A meeting's gate, on the first of `addresses` that this host has. No other meeting can have
    /// the port meanwhile, but a [`Hatch`] can.
    pub fn at(addresses: &[SocketAddr; 2], key: Key) -> Result<Self> {
        let listener =
            Socket::at_first(addresses, |at| Socket::listen(at, None)).map_err(|error| {
                system_error(format_args!("cannot listen on port {}", addresses[0].port()), error)
            })?;
        _ = listener.allow_others();
        Self::new(listener, key)
    }

    fn new(listener: Socket, key: Key) -> Result<Self> {
        let bound = listener.local().map_err(|error| system_error("cannot listen", error))?;
        let id = u64::from_le_bytes(random()?) & !OF_A_RANK;
        Ok(Self {
            listeners: vec![listener],
            hatch: None,
            shutter: Shutter::default(),
            exits: Exits::default(),
            key,
            reach: if bound.ip().is_loopback() { Reach::Loopback } else { Reach::Anywhere },
            door: Door { id, network: network_id()?, port: bound.port(), ..Door::default() },
            visitors: VecDeque::new(),
            resting_until: Instant::now(),
            last_refusal: None,
        })
    }

    /// Starts or stops listening at the hatch too.
    pub fn set_hatch(&mut self, open: bool) -> Result<()> {
        match self.hatch.filter(|_| open) {
            Some(hatch) => self.shutter.open(&self.reach.at(hatch.address.port()))?,
            None => self.shutter = Shutter::default(),
        }
        Ok(())
    }

    fn listeners(&self) -> impl Iterator<Item = &Socket> {
        self.listeners.iter().chain(&self.shutter.listener)
    }

    /// Returns how long the poller may wait, which is at most `limit`.
    pub fn watch(&self, poller: &mut Poller, limit: Duration) -> Duration {
        self.visitors.iter().for_each(|visitor| poller.watch(&visitor.socket, false));
        match self.resting_until.checked_duration_since(Instant::now()) {
            Some(rest) => rest.min(limit),
            None => {
                self.listeners().for_each(|listener| poller.watch(listener, false));
                if self.shutter.blocked_since.is_some() { limit.min(SHORTEST_STAY) } else { limit }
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
        let mut outcomes = self.listeners().map(Socket::accept);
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
        if !self.listeners().any(Socket::is_readable) {
            return Ok(());
        }
        self.resting_until = Instant::now() + SHORTEST_STAY;
        Err(system_error("cannot accept a connection", error))
    }
}

/// From the top, since rank 0's port is often the first of the range, and must stay free.
fn first_free(
    ports: Option<RangeInclusive<u16>>,
    listen: impl FnMut(u16) -> Result<Socket, Errno>,
) -> Result<Socket, Errno> {
    let mut outcomes = ports.unwrap_or(0..=0).rev().map(listen);
    outcomes.find(|it| !matches!(it, Err(Errno::ADDRINUSE))).unwrap_or(Err(Errno::ADDRINUSE))
}
