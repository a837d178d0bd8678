//! The one thread and port at which the ranks of all of a process's unique ids meet. It is there
//! only while an id is waiting.

use std::{
    collections::HashMap,
    process,
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use super::{
    Claim,
    meeting::{GRACE, Meeting, TICK},
};
use crate::{
    Result,
    bootstrap::{
        net::{Door, Gate, Key, Poller, Purpose, Reach, generation, network_id},
        spawn,
    },
    config::Settings,
    log,
    sync::lock,
};

/// How often expired ids are thrown out.
const SWEEP: Duration = Duration::from_secs(60);

/// A forked child and each network namespace get their own, so none takes a lock that a thread of
/// its parent held.
struct Lobby {
    owner: (u32, u64, u64),
    open: Mutex<Option<Open>>,
    next: OnceLock<Box<Lobby>>,
}

struct Open {
    door: Door,
    /// Each id that has no answer yet, by its key's label, with its expiry.
    ids: HashMap<u64, (Key, Instant)>,
}

fn ours() -> Result<&'static Lobby> {
    static FIRST: OnceLock<Box<Lobby>> = OnceLock::new();
    let owner = (process::id(), generation(), network_id()?);
    let mut link = &FIRST;
    loop {
        let lobby = link.get_or_init(|| {
            Box::new(Lobby { owner, open: Mutex::new(None), next: OnceLock::new() })
        });
        if lobby.owner == owner {
            return Ok(lobby);
        }
        link = &lobby.next;
    }
}

/// Lets ranks that prove `key` meet once, at the door returned, if the first comes in time.
pub fn expect(key: Key, shelf_life: Duration, settings: &Settings) -> Result<Door> {
    let lobby = ours()?;
    let mut guard = lock(&lobby.open);
    let open = match &mut *guard {
        Some(open) => open,
        closed => {
            let gate = Gate::at_any_port(Reach::Anywhere, key, settings)?;
            let door = gate.door.clone();
            spawn("wccl-meeting", move || run(lobby, gate))?;
            closed.insert(Open { door, ids: HashMap::new() })
        }
    };
    open.ids.insert(key.label(), (key, Instant::now() + shelf_life));
    Ok(open.door.clone())
}

fn run(lobby: &Lobby, mut gate: Gate) {
    let mut meetings: HashMap<u64, Meeting> = HashMap::new();
    let (mut poller, mut swept, mut starved_since) = (Poller::default(), Instant::now(), None);
    loop {
        let limit = meetings.values().map(|meeting| meeting.watch(&mut poller)).min();
        let limit = gate.watch(&mut poller, limit.unwrap_or(TICK));
        poller.wait(limit);
        let mut guard = lock(&lobby.open);
        let Some(Open { ids, .. }) = &mut *guard else { return };
        let id_for = |purpose| match purpose {
            Purpose::CheckIn { label } => {
                ids.get(&label).map(|&(key, expiry)| (label, key, expiry))
            }
            _ => None,
        };
        let admitted = gate.admit_with(
            |purpose| id_for(purpose).map(|(_, key, _)| key),
            |purpose, socket| {
                let Some((label, _, expiry)) = id_for(purpose) else { return };
                let limit = expiry.saturating_duration_since(Instant::now()).max(SWEEP);
                meetings
                    .entry(label)
                    .or_insert_with(|| Meeting::new(Claim::default(), limit))
                    .enter(socket);
            },
        );
        for (label, meeting) in &mut meetings {
            if let Some(error) = admitted.as_ref().err().filter(|_| meeting.is_gathering()) {
                log::warn!("at the meeting point: {error}");
                meeting.fail(error.clone(), Duration::ZERO);
            }
            if let Some(verdict) = meeting.advance() {
                ids.remove(label);
                meeting.conclude(verdict);
            }
        }
        meetings.retain(|_, meeting| !meeting.is_over() && !meeting.is_deserted());
        if swept.elapsed() >= SWEEP {
            swept = Instant::now();
            ids.retain(|label, &mut (_, expiry)| swept < expiry || meetings.contains_key(label));
        }
        // Closing the port is the only way to tell ranks that cannot be let in.
        starved_since = admitted.as_ref().err().map(|_| starved_since.unwrap_or_else(Instant::now));
        if let Err(error) = &admitted
            && starved_since.is_some_and(|since| since.elapsed() >= GRACE)
        {
            log::warn!("at the meeting point: {error}");
            ids.clear();
        }
        if ids.is_empty() && meetings.is_empty() {
            *guard = None;
            return;
        }
    }
}
