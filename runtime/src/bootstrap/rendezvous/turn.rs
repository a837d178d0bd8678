//! How a rank 0 gets the port, which the groups of a job take in turns.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use super::{
    address::Address,
    guest::{Guest, Visit},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        net::{Door, Gate, IN_USE_BY_RANKS, Reach, network_id},
        patience::{Patience, SLICE},
    },
};

/// How long another job may hold the port before that is an error.
pub const TURN: Duration = Duration::from_secs(5);

/// Where whoever has the port on this host is found.
pub fn holder(address: &Address) -> Result<Vec<SocketAddr>> {
    match address.reach() {
        Reach::Loopback => Ok(address.to_listen_on().to_vec()),
        Reach::Anywhere => {
            Door { network: network_id()?, port: address.port, ..Door::default() }.candidates()
        }
    }
}

/// Waits for as long as joining may take while another group of the job has the port, and for
/// [`TURN`] while anyone else does.
pub fn take_port(guest: &mut Guest<'_>, address: &Address) -> Result<Gate> {
    let (patience, mut rival) = (Patience::new(guest.settings), guest.clone());
    rival.claim.is_rival = true;
    rival.has_told_of_delay.set(true);
    let (mut since, mut holder_is) = (Instant::now(), None);
    loop {
        let error = match Gate::at(&address.to_listen_on(), guest.key) {
            Ok(gate) => return Ok(gate),
            Err(error) => error,
        };
        match patience.check(guest.start, 0, String::new) {
            Err(cancelled) if cancelled.kind() == ErrorKind::Aborted => return Err(cancelled),
            Ok(()) if since.elapsed() < TURN => {}
            _ => {
                let stranger =
                    "if the port is taken, rank 0 was started twice or another program has it";
                let hint = holder_is.as_deref().unwrap_or(stranger);
                return Err(Error::new(error.kind(), format_args!("{error}; {hint}")));
            }
        }
        if let Some(why) = &holder_is {
            guest.tell_of_delay(|| format!("port {} to listen at ({why})", address.port));
        }
        let visit = holder(address).and_then(|holder| rival.visit(&holder, None, &String::new));
        match visit {
            Ok(Visit::Deferred(why)) => {
                (since, holder_is) = (Instant::now(), Some(why));
                guest.claim.may_be_subgroup = true;
            }
            Ok(Visit::Unreachable(why)) if why.contains(IN_USE_BY_RANKS) => {
                (since, holder_is) = (Instant::now(), Some(IN_USE_BY_RANKS.into()));
            }
            _ => {}
        }
        thread::sleep(SLICE);
    }
}
