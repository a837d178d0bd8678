//! How a rank finds its meeting: at the door in a unique id, or by trying an address until rank 0
//! is there.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use super::{
    Claim, UniqueId,
    address::Address,
    claim::Stamp,
    desk::Desk,
    guest::{Guest, Joined, Visit, check_rank},
    id::Venue,
    meeting::Meeting,
    turn::{self, TURN},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        launcher::Origin,
        list,
        net::{Door, Key, Reach, key_file, random},
        patience::{OVERTIME, Patience, SLICE},
    },
    config::Settings,
    log,
};

pub fn by_id(id: &UniqueId, rank: usize, size: usize, settings: &Settings) -> Result<Joined> {
    check_rank(rank, size)?;
    let (door, key) = match (id.venue()?, &settings.rendezvous) {
        (Venue::Door(door, key), _) => (door, key),
        (Venue::Environment(stamp), Some(address)) => {
            return by_address(address, Some(stamp), rank, size, settings);
        }
        (Venue::Environment(_), None) => {
            return Err(Error::invalid("id was made with NCCL_COMM_ID set, but it is unset here"));
        }
    };
    let host = "the process that made the unique id (usually rank 0)";
    let (reach, claim, start) = (Reach::Anywhere, Claim::default(), Instant::now());
    let candidates = door.candidates()?;
    let addresses = list(candidates.iter().map(SocketAddr::to_string));
    let (place, has_told_of_delay) = (&format!("{host} listens at {addresses}"), false.into());
    let guest =
        Guest { rank, size, reach, key, claim, host, place, has_told_of_delay, start, settings };
    let why = match guest.visit(&candidates, Some(door.id), &|| format!("{host} at {addresses}"))? {
        Visit::Joined(joined) => return Ok(*joined),
        Visit::Unreachable(why) | Visit::Refused(why) | Visit::Deferred(why) => why,
        Visit::Locked(_) => "it no longer knows this id".into(),
    };
    let message = format_args!(
        "rank {rank} cannot reach {host}: {why}. It has ended, a firewall is in the way, another rank \
         has failed, or the id is used up: each id joins one communicator"
    );
    Err(Error::new(ErrorKind::Remote, message))
}

pub fn by_address(
    text: &str,
    stamp: Option<Stamp>,
    rank: usize,
    size: usize,
    settings: &Settings,
) -> Result<Joined> {
    check_rank(rank, size)?;
    let address = Address::parse(text)?;
    let chosen = settings.secret.as_deref().filter(|secret| !secret.is_empty());
    let key = match chosen {
        Some(secret) => Key::new(secret.as_bytes()),
        None if size == 1 => Key::new(&random::<16>()?),
        None => Key::new(&key_file::load()?),
    };
    let mut claim = Claim::new(Origin::detect(), chosen.is_some(), rank, size);
    if let Some(stamp) = &stamp {
        claim = claim.stamped(stamp)?;
    }
    let (host, reach) = (&format!("rank 0 (at {})", text.trim()), address.reach());
    let place = &match (rank, reach) {
        (0, Reach::Loopback) => {
            format!("it listens at {}, which no other host reaches", text.trim())
        }
        (0, Reach::Anywhere) => format!("it listens at {}, and on every interface", text.trim()),
        _ => format!("it has reached {host}"),
    };
    let (has_told_of_delay, start) = (false.into(), Instant::now());
    let mut guest =
        Guest { rank, size, reach, key, claim, host, place, has_told_of_delay, start, settings };
    if rank == 0 {
        return hold_meeting(&mut guest, &address);
    }
    // A group's rank 0 may not be on the host that `NCCL_COMM_ID` names, but it usually made the id.
    let home = stamp.map(|stamp| Door { port: address.port, ..stamp.home });
    let home = home.filter(|home| !home.addresses.is_empty() && guest.claim.was_handed_over);
    // A name may only come to exist when rank 0's container starts.
    let addresses = |round: usize| match &home {
        Some(home) if round.is_multiple_of(2) => home.candidates().map_err(|e| e.to_string()),
        _ => address.resolve().map_err(|error| error.to_string()),
    };
    let (mut round, mut warned, mut why) = (0, false, String::new());
    loop {
        why = match seek(&mut guest, &mut round, addresses) {
            Ok(Ok(joined)) => return Ok(joined),
            Ok(Err(why)) => format!("{host} turned away rank {rank}: {why}"),
            Err(error) if error.kind() == ErrorKind::Timeout && !why.is_empty() => {
                let told = Error::new(error.kind(), format_args!("{error}; before that, {why}"));
                return Err(told.blaming(error.rank().unwrap_or(0)));
            }
            Err(error) => return Err(error),
        };
        Patience::new(settings).check(guest.start, 0, || format!("its group's turn ({why})"))?;
        if guest.start.elapsed() >= TURN && !std::mem::replace(&mut warned, true) {
            guest.has_told_of_delay.set(true);
            log::warn!("{why}; it waits for its group's turn");
        }
        thread::sleep(2 * SLICE);
    }
}

fn hold_meeting(guest: &mut Guest<'_>, address: &Address) -> Result<Joined> {
    let candidates = turn::holder(address)?;
    loop {
        let gate = turn::take_port(guest, address)?;
        let limit = guest.settings.join_timeout() + OVERTIME;
        let desk = Desk::open(gate, Meeting::new(guest.claim.clone(), limit))?;
        let outcome = seek(guest, &mut 0, |_| Ok(candidates.clone()));
        desk.close(outcome.as_ref().err());
        if let Ok(joined) = outcome? {
            return Ok(joined);
        }
        // Long enough for the rank 0 that asked for the port to take it.
        thread::sleep(6 * SLICE);
    }
}

/// Visits the addresses of each round until a rank 0 is at one. The inner error says why it is
/// not this group's turn.
fn seek(
    guest: &mut Guest<'_>,
    round: &mut usize,
    addresses: impl Fn(usize) -> Result<Vec<SocketAddr>, String>,
) -> Result<Result<Joined, String>> {
    let Guest { rank, host, start, .. } = *guest;
    let mut silence = String::from("no answer");
    // The latest, with the times of the first and the last of an unbroken series.
    let mut refusal: Option<(Error, Instant, Instant)> = None;
    loop {
        let awaited = || match &refusal {
            Some((error, ..)) => format!("{host} to join ({error})"),
            None => format!("{host} to join ({silence})"),
        };
        guest.tell_of_delay(awaited);
        let visit = match addresses(*round) {
            Ok(candidates) => guest.visit(&candidates, None, &awaited)?,
            Err(why) => Visit::Unreachable(why),
        };
        *round += 1;
        let may_go_on = Patience::new(guest.settings).check(start, 0, awaited);
        let objection = match visit {
            Visit::Joined(joined) => return Ok(Ok(*joined)),
            Visit::Deferred(why) => {
                guest.claim.may_be_subgroup = true;
                return Ok(Err(why));
            }
            Visit::Unreachable(why) => {
                silence = why;
                None
            }
            Visit::Locked(error) => Some(error.to_string()),
            Visit::Refused(why) => Some(format!("{host} turned away rank {rank}: {why}")),
        };
        if let Some(text) = objection {
            let (error, now) = (Error::new(ErrorKind::Mismatch, text), Instant::now());
            let series = refusal.take().filter(|(.., last)| now - *last < TURN);
            let first = series.map_or(now, |(_, first, _)| first);
            if now - first >= TURN
                || may_go_on.as_ref().is_err_and(|e| e.kind() == ErrorKind::Timeout)
            {
                return Err(error);
            }
            refusal = Some((error, first, now));
        }
        may_go_on?;
        let shortest = if refusal.is_some() { SLICE } else { Duration::from_micros(500) };
        thread::sleep((start.elapsed() / 8).clamp(shortest, 4 * SLICE));
    }
}
