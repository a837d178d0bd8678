//! A listening socket that lets in only connections that prove the secret.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::{
    Door, Key, Poller, Purpose, Socket,
    handshake::{self, MAC, Partial, REQUEST, Sender},
    interfaces, is_shortage, network_id, out_of_ports, random, system_error,
};
use crate::{Result, config::Settings, log};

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

struct Visitor {
    socket: Socket,
    greeting: Vec<u8>,
    request: Partial<REQUEST>,
    since: Instant,
}

pub struct Gate {
    listener: Socket,
    pub key: Key,
    pub reach: Reach,
    pub door: Door,
    visitors: VecDeque<Visitor>,
    resting_until: Instant,
    /// Why the last visitor that spoke our protocol was turned away.
    pub last_refusal: Option<String>,
}

impl Gate {
    /// Listens on a port of the system's choice.
    pub fn open(reach: Reach, key: Key, settings: &Settings) -> Result<Self> {
        let hosts: [IpAddr; 2] = match reach {
            Reach::Loopback => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Reach::Anywhere => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        let mut gate = Self::at(&hosts.map(|host| SocketAddr::new(host, 0)), key)?;
        if reach == Reach::Anywhere {
            gate.door.addresses = interfaces::to_offer(settings)?;
        }
        Ok(gate)
    }

    /// Listens on the first of `addresses` that this host has.
    pub fn at(addresses: &[SocketAddr], key: Key) -> Result<Self> {
        let mut outcome = Err(Errno::ADDRNOTAVAIL);
        for &address in addresses {
            outcome = Socket::listen(address).and_then(|socket| Ok((socket.local()?, socket)));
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
        let door = Door { id, network: network_id()?, port: bound.port(), addresses: Vec::new() };
        let (visitors, resting_until) = (VecDeque::new(), Instant::now());
        let reach = if bound.ip().is_loopback() { Reach::Loopback } else { Reach::Anywhere };
        Ok(Self { listener, key, reach, door, visitors, resting_until, last_refusal: None })
    }

    /// Returns how long the poller may wait, which is at most `limit`.
    pub fn watch(&self, poller: &mut Poller, limit: Duration) -> Duration {
        self.visitors.iter().for_each(|visitor| poller.watch(&visitor.socket, false));
        match self.resting_until.checked_duration_since(Instant::now()) {
            Some(rest) => rest.min(limit),
            None => {
                poller.watch(&self.listener, false);
                limit
            }
        }
    }

    /// Moves every handshake on. An error means that a connection is waiting for a resource.
    pub fn admit(&mut self, mut enter: impl FnMut(Purpose, Socket)) -> Result<()> {
        for _ in 0..self.visitors.len() {
            let Some(mut visitor) = self.visitors.pop_front() else { break };
            match self.examine(&mut visitor) {
                Ok(Some(purpose)) => enter(purpose, visitor.socket),
                Ok(None) if visitor.since.elapsed() < LONGEST_STAY => {
                    self.visitors.push_back(visitor);
                }
                _ => {}
            }
        }
        self.greet_newcomers()
    }

    fn examine(&mut self, visitor: &mut Visitor) -> Result<Option<Purpose>, Errno> {
        let complete = visitor.request.read(&visitor.socket)?;
        let request = visitor.request.so_far();
        let flaw = match handshake::sender(request) {
            Sender::Stranger => return Err(Errno::PROTO),
            Sender::Version(version) => format!("wire version {version}"),
            Sender::Plausible if !complete => return Ok(None),
            Sender::Plausible => match self.key.verify(&visitor.greeting, request) {
                Ok(purpose) => {
                    visitor.socket.watch_host(true);
                    visitor.socket.write(&self.key.answer(&visitor.greeting, request))?;
                    return Ok(Some(purpose));
                }
                Err(_) => {
                    visitor.socket.write(&[0; MAC])?;
                    "another secret".to_owned()
                }
            },
        };
        let from = visitor.socket.remote()?.ip().to_canonical();
        let refusal = format!("a connection from {from} was dropped for having {flaw}");
        log::debug!("{refusal}");
        self.last_refusal = Some(refusal);
        Err(Errno::ACCESS)
    }

    fn greet_newcomers(&mut self) -> Result<()> {
        for _ in 0..MAX_VISITORS {
            if self.visitors.len() == MAX_VISITORS && !self.make_room() {
                break;
            }
            let socket = match self.listener.accept() {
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

    /// Drops the oldest visitor, or rests until it has had its chance. A rank that is dropped
    /// dials again.
    fn make_room(&mut self) -> bool {
        self.resting_until = self.visitors[0].since + SHORTEST_STAY;
        self.resting_until <= Instant::now() && self.visitors.pop_front().is_some()
    }

    /// `accept` runs out of descriptors even when nobody is calling, which is no failure.
    fn starved(&mut self, error: Errno) -> Result<()> {
        if !self.listener.is_readable() {
            return Ok(());
        }
        self.resting_until = Instant::now() + SHORTEST_STAY;
        Err(system_error("cannot accept a connection", error))
    }
}
