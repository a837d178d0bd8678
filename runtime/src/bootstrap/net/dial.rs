//! Connecting to a listener through whichever of its addresses really reaches it.
//!
//! The addresses are tried in order, each with a head start over the next. The first at which the
//! right listener greets wins, so the listener never lets in more than one. A fallback waits
//! longer for its turn, so that it does not win by luck.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::{
    Key, Poller, Purpose, Route, Socket,
    door::OF_A_RANK,
    handshake::{self, GREETING, MAC, Partial, Sender, other_version},
    is_shortage, key_file, out_of_ports,
};
use crate::{Error, ErrorKind, Result, bootstrap::patience::SLICE, error::system_error};

const HEAD_START: Duration = Duration::from_millis(100);
/// Before a fallback: enough for one lost packet to be sent again.
const LONG_HEAD_START: Duration = Duration::from_millis(1200);
/// How long silent addresses get, and how long once another has refused.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const LIMIT_AFTER_REFUSAL: Duration = Duration::from_millis(1200);
/// How long to keep coming back to a crowded listener that drops us.
const CROWD_LIMIT: Duration = Duration::from_secs(60);

/// What is said of a meeting's port where a rank answers in its place.
pub const IN_USE_BY_RANKS: &str = "ranks that have met are still connecting there";

pub enum DialError {
    /// What happened at each address.
    Unreachable(String),
    /// The same, where no host has answered, so that the network may be to blame.
    NoRoute(String),
    /// Of kind `Mismatch` if the listener has another secret or version.
    Failed(Error),
}

impl From<Error> for DialError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Returns an authenticated socket. `listener` is the id to expect, or else any meeting will do.
/// `proceed` is asked regularly whether to go on.
pub fn dial(
    candidates: &[impl Clone + Into<Route>],
    listener: Option<u64>,
    key: &Key,
    purpose: Purpose,
    proceed: &dyn Fn() -> Result<()>,
) -> Result<Socket, DialError> {
    let routes: Vec<Route> = candidates.iter().cloned().map(Into::into).collect();
    let start = Instant::now();
    while start.elapsed() < CROWD_LIMIT {
        let Attempt { route, socket, greeting } = race(&routes, listener, proceed)?;
        let request = key.request(&greeting.bytes, purpose)?;
        let (mut answer, mut poller) = (Partial::<MAC>::new(), Poller::default());
        let mut progress = socket.write(&request).map(|_| false);
        while progress == Ok(false) {
            proceed()?;
            poller.watch(&socket, false);
            poller.wait(SLICE);
            progress = answer.read(&socket);
        }
        if progress.is_err() {
            continue;
        }
        if key.is_answer(&greeting.bytes, &request, &answer.bytes) {
            route.warn_if_fallback();
            return Ok(socket);
        }
        let (address, advice) = (route.address, key_file::advice());
        let message = format_args!(
            "the listener at {address} has another secret: {advice}, and give each job a port of \
             its own"
        );
        return Err(Error::new(ErrorKind::Mismatch, message).into());
    }
    Err(DialError::Unreachable("it keeps dropping the connection".into()))
}

/// Whether `first` or one of `others` leads to an open port. Its owner need not be answering yet.
/// The others wait their turn, since a packet by the wrong card misleads the peer's ARP table.
pub fn knock(
    first: SocketAddr,
    others: &[Route],
    proceed: &dyn Fn() -> Result<()>,
) -> Result<bool> {
    let (mut sockets, mut others) = (Vec::from_iter(connect(&first.into())?), others.iter());
    let (start, mut poller) = (Instant::now(), Poller::default());
    while start.elapsed() < LONG_HEAD_START + HEAD_START {
        if sockets.is_empty() || start.elapsed() >= HEAD_START {
            others.try_for_each(|route| connect(route).map(|socket| sockets.extend(socket)))?;
        }
        if sockets.is_empty() {
            break;
        }
        proceed()?;
        sockets.iter().for_each(Socket::reset_on_close);
        sockets.iter().for_each(|socket| poller.watch(socket, true));
        poller.wait(SLICE);
        if sockets.iter().any(|socket| socket.remote().is_ok()) {
            return Ok(true);
        }
        sockets.retain(|socket| !poller.found(socket));
    }
    Ok(false)
}

struct Attempt<'a> {
    route: &'a Route,
    socket: Socket,
    greeting: Partial<GREETING>,
}

impl Attempt<'_> {
    /// Whether the listener has greeted. The inner error rules out this address alone.
    fn advance(&mut self, listener: Option<u64>) -> Result<Result<bool, Errno>> {
        let progress = self.greeting.read(&self.socket);
        let greeter = handshake::listener_of(self.greeting.so_far());
        Ok(match handshake::sender(self.greeting.so_far()) {
            // With a known id, the version was checked when the id was read.
            Sender::Version(version) if listener.is_none() => {
                let _ = self.socket.write(&handshake::header().0);
                let who = format!("the listener at {}", self.route.address);
                return Err(other_version(&who, version));
            }
            Sender::Plausible
                if listener.is_none() && greeter.is_some_and(|id| id & OF_A_RANK != 0) =>
            {
                Err(Errno::BUSY)
            }
            Sender::Plausible if listener.zip(greeter).is_none_or(|(a, b)| a == b) => progress,
            _ => Err(Errno::PROTO),
        })
    }
}

fn race<'a>(
    routes: &'a [Route],
    listener: Option<u64>,
    proceed: &dyn Fn() -> Result<()>,
) -> Result<Attempt<'a>, DialError> {
    let mut untried = routes.iter().peekable();
    let mut attempts: Vec<Attempt<'_>> = Vec::new();
    let mut failures: Vec<(SocketAddr, Errno)> = Vec::new();
    let mut poller = Poller::default();
    let (mut latest, mut tier) = (Instant::now(), 0);
    loop {
        proceed()?;
        // A stopped process is connected to, but does not greet until it runs again.
        let is_silent =
            |attempts: &[Attempt<'_>]| attempts.iter().all(|a| a.socket.remote().is_err());
        while let Some(route) = untried.next_if(|route| {
            let head_start = match route.tier == tier {
                true => HEAD_START,
                false if is_silent(&attempts) => LONG_HEAD_START,
                false => SILENCE_LIMIT,
            };
            attempts.is_empty() || latest.elapsed() >= head_start
        }) {
            tier = route.tier;
            match connect(route)? {
                Ok(socket) => {
                    attempts.push(Attempt { route, socket, greeting: Partial::new() });
                    latest = Instant::now();
                }
                Err(error) => failures.push((route.address, error)),
            }
        }
        let refused = failures.iter().any(|&(_, error)| error == Errno::CONNREFUSED);
        let overdue = latest.elapsed() > if refused { LIMIT_AFTER_REFUSAL } else { SILENCE_LIMIT };
        if attempts.is_empty() || overdue && untried.peek().is_none() && is_silent(&attempts) {
            failures
                .extend(attempts.iter().map(|attempt| (attempt.route.address, Errno::TIMEDOUT)));
            let answers =
                [Errno::CONNREFUSED, Errno::CONNRESET, Errno::PIPE, Errno::PROTO, Errno::BUSY];
            return Err(match failures.iter().any(|(_, error)| answers.contains(error)) {
                true => DialError::Unreachable(describe(&failures)),
                false => DialError::NoRoute(describe(&failures)),
            });
        }
        attempts.iter().for_each(|attempt| poller.watch(&attempt.socket, false));
        poller.wait(SLICE);
        let mut index = 0;
        while let Some(attempt) = attempts.get_mut(index) {
            match attempt.advance(listener)? {
                Ok(true) => return Ok(attempts.swap_remove(index)),
                Ok(false) => index += 1,
                Err(error) => {
                    attempt.socket.reset_on_close();
                    failures.push((attempts.remove(index).route.address, error));
                }
            }
        }
    }
}

/// The inner error rules out this address alone.
fn connect(route: &Route) -> Result<Result<Socket, Errno>> {
    let address = route.address;
    match Socket::connect(address, route.exit.as_ref()) {
        Err(error) if is_shortage(error) => Err(system_error("cannot open a socket", error)),
        // For IPv6 this also means that we have no address of that kind.
        Err(Errno::ADDRNOTAVAIL) if address.is_ipv4() && route.exit.is_none() => {
            Err(out_of_ports("cannot connect"))
        }
        // A port that nobody listens on yet can be picked as our own end, and connect to itself.
        Ok(socket) if socket.local() == Ok(address) => {
            socket.reset_on_close();
            Ok(Err(Errno::CONNREFUSED))
        }
        outcome => Ok(outcome.inspect(|socket| socket.watch_host(true))),
    }
}

fn describe(failures: &[(SocketAddr, Errno)]) -> String {
    if failures.is_empty() {
        return "it has no address that leads out of its own host".into();
    }
    let each = failures.iter().map(|&(address, error)| match error {
        Errno::PROTO => format!("{address}: something else listens there"),
        Errno::BUSY => format!("{address}: {IN_USE_BY_RANKS}"),
        Errno::PIPE => format!("{address}: connection closed"),
        _ => format!("{address}: {}", std::io::Error::from(error).kind()),
    });
    each.collect::<Vec<_>>().join(", ")
}
