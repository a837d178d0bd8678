//! Seeing to it that what calls have reported as sent arrives, however the rank then ends.
//!
//! Some programs end with no warning, as Go's do, and then only the kernel goes on for them. So a
//! CPU call and `synchronize` wait until their data has left this host. Closing and `exit` wait
//! until it has arrived, and so can tell if it does not.

use std::{
    process,
    sync::{
        Arc, Mutex, OnceLock, Weak,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{Proxy, Traffic, Way, connection::Connection};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{DROPPED_OFF, Departure, LATE, Lookout, timeout},
    log,
    sync::lock,
};

/// How long a failed rank goes on delivering. Its peers wait no longer than that for it.
const LAST_DELIVERY: Duration = Duration::from_millis(400);
/// How long word that a peer has left may trail the end of its data connection.
const HEARING: Duration = Duration::from_millis(400);
/// How long peers that have all our data get to take our goodbye.
const FAREWELL: Duration = Duration::from_millis(500);
const NAP: Duration = Duration::from_micros(200);

impl Proxy {
    fn all(&self) -> impl Iterator<Item = &Arc<Connection>> {
        self.peers.iter().filter_map(OnceLock::get).flat_map(|peer| &peer.connections)
    }

    fn live(&self) -> impl Iterator<Item = &Connection> {
        self.all().map(Arc::as_ref).filter(|connection| !connection.has_ended())
    }

    fn round(&self) -> usize {
        self.roster.round() + self.crew.stand_in()
    }

    /// Whether what was written for `peer` before `since` has left this host.
    pub fn has_left(&self, peer: usize, traffic: Traffic, since: Instant) -> bool {
        self.expect_traffic(peer);
        let mut connections = self.peers[peer].get().into_iter().flat_map(|peer| &peer.connections);
        connections.all(|connection| connection.has_delivered(traffic, Way::Left, since))
    }

    /// Waits until all that is written has come this far, or its receiver has left. After a failure
    /// it waits briefly.
    pub fn deliver(&self, way: Way) -> Result<()> {
        let start = Instant::now();
        let outcomes = self.all().map(|connection| self.deliver_on(connection, way, start));
        // Each peer gets its data, whichever others cannot.
        outcomes.reduce(Result::and).unwrap_or(Ok(()))
    }

    fn deliver_on(&self, connection: &Connection, way: Way, start: Instant) -> Result<()> {
        let (control, peer) = (&self.control, connection.peer);
        let (mut lookout, mut warned) = (Lookout::default(), false);
        let (mut traffic, mut moved_at) = (None, start);
        let lost = |phrase: &str| {
            let name = control.name(peer);
            let message = format_args!("{name} {phrase}, and lacks data that was reported as sent");
            Err(Error::new(ErrorKind::Remote, message).blaming(peer))
        };
        loop {
            let all = [Traffic::Sends, Traffic::Collectives];
            if all.into_iter().all(|traffic| connection.has_delivered(traffic, way, start)) {
                return Ok(());
            }
            if control.health().check().is_err() && start.elapsed() > LAST_DELIVERY {
                return Ok(());
            }
            let now = Some(connection.socket.traffic());
            if std::mem::replace(&mut traffic, now) != now {
                moved_at = Instant::now();
            }
            let idle = moved_at.elapsed();
            if connection.has_ended() {
                let (has_left, how) = control
                    .with_news(|news| (news[peer].has_left(), news[peer].departure().cloned()));
                if has_left {
                    return Ok(());
                } else if idle > HEARING {
                    return lost(how.as_ref().map_or("was lost", Departure::phrase));
                }
            }
            if control.has_dropped_off(peer, &mut lookout) {
                return lost(DROPPED_OFF);
            }
            let awaited =
                || format!("{} to take data that was reported as sent", control.name(peer));
            if let Some(limit) = self.limit.filter(|&limit| idle > limit) {
                return Err(timeout(limit, &awaited()).blaming(peer));
            }
            if idle > LATE && !std::mem::replace(&mut warned, true) {
                log::warn!(
                    "on rank {}: still waiting after {LATE:?} for {}",
                    control.rank(),
                    awaited()
                );
            }
            self.expect_traffic(peer);
            if self.round() == 0 {
                self.nap(NAP.max(idle / 8).min(HEARING / 8));
            }
        }
    }

    /// Delivers what is left, says goodbye, and gives the peers a moment to hang up. The threads
    /// must have stopped.
    pub fn close(&self) -> Result<()> {
        // The peer's hanging up comes sooner than its kernel's delayed word.
        self.part();
        let delivered = self.deliver(Way::Arrived);
        let start = Instant::now();
        while self.live().next().is_some() && start.elapsed() < FAREWELL {
            if self.part() + self.round() == 0 {
                self.nap(NAP);
            }
            if self.control.health().check().is_err() && start.elapsed() > FAREWELL / 5 {
                break;
            }
        }
        delivered
    }

    /// Returns how many bytes left.
    fn part(&self) -> usize {
        let part = |connection: &Connection| {
            let before = connection.flush();
            connection.say_goodbye();
            before + connection.flush()
        };
        self.live().map(part).sum()
    }

    /// It closes nothing, since the program's own handlers may yet make calls.
    pub fn deliver_at_exit(self: &Arc<Self>) {
        static PROXIES: Mutex<Vec<Weak<Proxy>>> = Mutex::new(Vec::new());
        /// The process that registered the handler. A forked child may have copied a held lock.
        static OWNER: AtomicU32 = AtomicU32::new(0);

        extern "C" fn at_exit() {
            if OWNER.load(Relaxed) != process::id() {
                return;
            }
            let proxies: Vec<_> = lock(&PROXIES).iter().filter_map(Weak::upgrade).collect();
            for proxy in &proxies {
                let health = proxy.control.health();
                let is_open = !health.is_inherited() && !proxy.stopping.load(Relaxed);
                if is_open && let Err(error) = proxy.deliver(Way::Arrived) {
                    health.print(&error);
                }
            }
            // Dropping the last of one would call a GPU runtime that may have shut down.
            std::mem::forget(proxies);
        }

        let mut proxies = lock(&PROXIES);
        proxies.retain(|proxy| proxy.strong_count() > 0);
        proxies.push(Arc::downgrade(self));
        if OWNER.swap(process::id(), Relaxed) != process::id() {
            // SAFETY: the handler is a function of this library, which runs it when unloaded too.
            unsafe { libc::atexit(at_exit) };
        }
    }
}
