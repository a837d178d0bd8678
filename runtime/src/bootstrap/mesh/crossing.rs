//! Connections between ranks on the two sides of a [`Hatch`](crate::bootstrap::net::Hatch).
//!
//! Only the outer rank can dial, so all such pairs connect when the mesh forms. Each can then ask
//! the other for a data connection.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{Control, Lookout};
use crate::{
    Result,
    bootstrap::{
        net::{DROPPED_OFF, DialError, Purpose, Socket, dial},
        patience::SLICE,
    },
};

/// Before its first connection, a rank that has died looks just like one that is slow.
const FIRST_CALL_LIMIT: Duration = Duration::from_secs(20);
/// How long a shortage of descriptors gets to pass.
const SHORTAGE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Inner,
    Outer,
}

/// Keeps the hatch open.
pub(super) struct Expecting<'a>(&'a Control);

impl Drop for Expecting<'_> {
    fn drop(&mut self) {
        self.0.state().expected_calls -= 1;
        self.0.waker.wake();
    }
}

impl Control {
    /// This rank's side, if `peer` is on the other.
    pub(super) fn side(&self, peer: usize) -> Option<Side> {
        let inner = self.hatch?.network;
        let [ours, theirs] = [self.rank(), peer].map(|rank| self.door(rank).network == inner);
        (ours != theirs).then_some(if ours { Side::Inner } else { Side::Outer })
    }

    /// Whether this rank dials the data connections to `peer`, or accepts them.
    pub fn dials(&self, peer: usize) -> bool {
        self.side(peer).map_or(self.rank() < peer, |side| side == Side::Outer)
    }

    pub(super) fn expect_calls(&self, peers: &[usize]) -> Option<Expecting<'_>> {
        peers.iter().any(|&peer| self.side(peer) == Some(Side::Inner)).then(|| {
            self.state().expected_calls += 1;
            self.waker.wake();
            Expecting(self)
        })
    }

    /// `None` if a control connection has come about in the meantime.
    pub(super) fn cross(
        &self,
        peer: usize,
        purpose: Purpose,
        proceed: &dyn Fn() -> Result<()>,
    ) -> Result<Option<Socket>, DialError> {
        let address = self.hatch.expect("the ranks are on two sides of it").address;
        let is_first = matches!(purpose, Purpose::Control { .. });
        let (start, mut lookout) = (Instant::now(), Lookout::default());
        let mut why = format!("it has not called at port {}", address.port());
        loop {
            proceed()?;
            let state = self.state();
            if is_first && state.is_settled(peer) {
                return Ok(None);
            } else if let Some(error) =
                state.starved.as_ref().filter(|_| start.elapsed() > SHORTAGE)
            {
                return Err(error.clone().into());
            } else if lookout.look(&state, peer) {
                return Err(DialError::NoRoute(format!("it {DROPPED_OFF}")));
            } else if state.news[peer].has_left() || is_first && start.elapsed() > FIRST_CALL_LIMIT
            {
                return Err(DialError::Unreachable(why));
            }
            if self.side(peer) == Some(Side::Inner) {
                drop(self.changed.wait_timeout(state, SLICE));
                continue;
            }
            drop(state);
            match dial(&[address], Some(self.door(peer).id), &self.key, purpose, proceed) {
                Err(DialError::Unreachable(what) | DialError::NoRoute(what)) => why = what,
                outcome => return outcome.map(Some),
            }
            thread::sleep((start.elapsed() / 256).min(SLICE));
        }
    }
}
