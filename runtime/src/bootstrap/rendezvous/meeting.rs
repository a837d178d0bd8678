//! The ranks of one communicator, from the first arrival until all have the answer. Nothing here
//! blocks, so one thread can hold many meetings.

use std::time::{Duration, Instant};

use super::{
    CheckIn, Claim, Reply,
    claim::SHARE_ID,
    own_ids::{self, HOLD, HOLD_IN_DOUBT},
    roll::{Roll, rank_list},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        net::{Connection, Poller, Socket, how_it_ended},
        patience::{self, QUIET},
    },
    log,
};

/// How long ranks that are still starting get to arrive and hear of a fault, and of a death.
pub const GRACE: Duration = Duration::from_secs(3);
const GRACE_AFTER_DEATH: Duration = Duration::from_secs(1);
/// How long the guests get to take the answer.
const FAREWELL: Duration = Duration::from_secs(10);
/// How long a meeting that nobody joins keeps the port from another group. That one may be holding
/// up the very ranks that are missing here.
const SHIFT: Duration = Duration::from_secs(1);
pub const TICK: Duration = Duration::from_secs(1);

const OTHER_GROUP: &str = "another group of this job has its turn at the port";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unannounced,
    /// With its number on the roll.
    Arrived(usize),
    /// It has had our last word.
    Answered,
}

struct Guest {
    connection: Connection,
    standing: Standing,
    knows_host: bool,
    is_knocking: bool,
    /// When it is to hear who is missing, unless it has.
    news_due: Option<Instant>,
}

pub struct Meeting {
    claim: Claim,
    /// Whether its port is one that the user has chosen, and may have opened alone.
    pub offers_hatch: bool,
    guests: Vec<Guest>,
    roll: Roll,
    /// When the least patient rank gives up, and its limit.
    deadline: (Instant, Duration),
    first_arrival: Option<Instant>,
    last_arrival: Instant,
    /// Another group's rank 0 has asked for the port.
    has_rival: bool,
    /// What is wrong, and when to say so.
    fault: Option<(Error, Instant)>,
    /// The last caller that was turned away, who may be the rank that is missing.
    turned_away: Option<String>,
    warned_of_caller: bool,
    verdict: Option<(Reply, Instant)>,
}

impl Meeting {
    /// For ranks that fit `claim`. It fails if none comes within `limit`.
    pub fn new(claim: Claim, limit: Duration) -> Self {
        Self {
            claim,
            offers_hatch: false,
            guests: Vec::new(),
            roll: Roll::default(),
            deadline: (Instant::now() + limit, limit),
            first_arrival: None,
            last_arrival: Instant::now(),
            has_rival: false,
            fault: None,
            turned_away: None,
            warned_of_caller: false,
            verdict: None,
        }
    }

    /// Takes a connection that has proved the secret.
    pub fn enter(&mut self, socket: Socket) {
        let connection = Connection::new(socket);
        self.guests.push(Guest {
            connection,
            standing: Standing::Unannounced,
            knows_host: false,
            is_knocking: false,
            news_due: Some(Instant::now() + QUIET),
        });
    }

    /// Returns how long the poller may wait.
    pub fn watch(&self, poller: &mut Poller) -> Duration {
        self.guests.iter().for_each(|guest| guest.connection.watch(poller));
        let end = self.verdict.is_none().then(|| self.end());
        end.map_or(TICK, |end| end.saturating_duration_since(Instant::now()).min(TICK))
    }

    /// `may_be_ours` also has it printed at once, the first time.
    pub fn note_turned_away(&mut self, text: String, may_be_ours: bool) {
        if may_be_ours && !std::mem::replace(&mut self.warned_of_caller, true) {
            log::warn!("while waiting for ranks to join: {text}");
        }
        self.turned_away = Some(text);
    }

    /// Fails after `grace` at the latest, or as soon as all have come.
    pub fn fail(&mut self, error: Error, grace: Duration) {
        let latest = Instant::now() + grace;
        let end = self.fault.take().map_or(latest, |(_, end)| end.min(latest));
        self.fault = Some((self.roll.fault().unwrap_or(error), end));
    }

    /// Hears the guests. Returns the answer once there is one, for [`Self::conclude`].
    pub fn advance(&mut self) -> Option<Reply> {
        let changed = self.listen();
        if self.verdict.is_some() {
            return None;
        }
        if changed {
            self.dismiss_other_groups();
            self.introduce_host();
            match self.roll.fault() {
                Some(error) if error.kind() == ErrorKind::Remote => {
                    self.fail(error, GRACE_AFTER_DEATH)
                }
                Some(error) => self.fail(error, GRACE),
                None => {}
            }
        }
        let (is_full, is_over) = (self.roll.is_full(), Instant::now() >= self.end());
        match &self.fault {
            Some((error, _)) if is_over || is_full => return Some(Reply::Failure(error.clone())),
            None if is_full => {
                let verdict = self.judge_ids(is_over)?;
                let waits =
                    matches!(verdict, Reply::Everyone(_)) && !is_over && self.awaits_knocks();
                return (!waits).then_some(verdict);
            }
            None if is_over => return Some(Reply::Failure(self.timeout())),
            None if self.should_give_way() => return Some(Reply::Later(OTHER_GROUP.into())),
            _ => {}
        }
        self.name_the_missing();
        None
    }

    fn name_the_missing(&mut self) {
        let now = Instant::now();
        let is_due = |guest: &&mut Guest| guest.news_due.is_some_and(|due| due <= now);
        if self.arrived().any(|guest| is_due(&guest)) {
            let text = format!("still waiting after {QUIET:?} for {}", self.awaited());
            let message = Reply::Warning(text).encode();
            for guest in self.arrived().filter(is_due) {
                guest.connection.send(&[&message]);
                guest.news_due = None;
            }
        }
    }

    /// The answer to a full roll, unless it is to be held for longer.
    fn judge_ids(&self, is_over: bool) -> Option<Reply> {
        let arrivals = self.roll.by_rank();
        if let Some(pair) = own_ids::unvouched(&arrivals) {
            let in_doubt = self.has_rival || own_ids::suggest_groups(&arrivals);
            let hold = if in_doubt { HOLD_IN_DOUBT } else { HOLD };
            if !is_over && self.last_arrival.elapsed() < hold {
                return None;
            } else if in_doubt {
                return Some(Reply::Failure(own_ids::refusal(pair)));
            }
        }
        Some(Reply::Everyone(self.roll.peers()))
    }

    /// Has a rank of each of two hosts try the door of the other, to find a firewall.
    fn awaits_knocks(&mut self) -> bool {
        let Some(pair) = self.roll.two_hosts().filter(|_| self.offers_hatch) else { return false };
        let [(near, near_rank), (far, far_rank)] = pair;
        let far_guest = self.guests.iter().find(|guest| guest.standing == Standing::Arrived(far));
        let ends = far_guest.map(|guest| &guest.connection.socket).map(|s| (s.local(), s.remote()));
        if let Some((Ok(here), Ok(there))) = ends {
            for (number, other, address) in [(near, far_rank, there), (far, near_rank, here)] {
                let is_due =
                    |g: &&mut Guest| g.standing == Standing::Arrived(number) && !g.is_knocking;
                for guest in self.guests.iter_mut().filter(is_due) {
                    let knock = Reply::Knock(other.peer.door.clone(), address.ip().to_canonical());
                    guest.connection.send(&[&knock.encode()]);
                    guest.is_knocking = true;
                }
            }
        }
        pair.iter().any(|(_, arrival)| arrival.got_through.is_none())
    }

    fn dismiss_other_groups(&mut self) {
        let id = self.claim.id;
        if id == 0 || self.claim.was_handed_over || !own_ids::is_shared(id, &self.roll.by_rank()) {
            return;
        }
        self.claim.was_handed_over = true;
        self.roll.keep_only(id);
        for guest in &mut self.guests {
            if matches!(guest.standing, Standing::Arrived(arrival) if !self.roll.has(arrival)) {
                guest.connection.send(&[&Reply::Later(different_ids()).encode()]);
                guest.standing = Standing::Answered;
            }
        }
    }

    /// Rank 0 must be there to hear it.
    fn should_give_way(&self) -> bool {
        self.has_rival
            && self.last_arrival.elapsed() >= SHIFT
            && self.roll.by_rank().first().is_some_and(|first| first.rank == 0)
    }

    /// To be called once no more can enter, so that a rank that goes on to its next communicator
    /// never finds this one.
    pub fn conclude(&mut self, verdict: Reply) {
        let message = verdict.encode();
        let was_passed = self.roll.by_rank().iter().any(|arrival| arrival.claim.was_handed_over);
        let is_barred = self.roll.by_rank().iter().any(|it| it.got_through == Some(false));
        let notes = [was_passed.then_some(Reply::Passed), is_barred.then_some(Reply::Hatch)];
        for guest in self.arrived() {
            notes.iter().flatten().for_each(|note| guest.connection.send(&[&note.encode()]));
            guest.connection.send(&[&message]);
            guest.standing = Standing::Answered;
        }
        self.verdict = Some((verdict, Instant::now()));
    }

    pub fn is_gathering(&self) -> bool {
        self.verdict.is_none()
    }

    /// Whether nobody has come to stay.
    pub fn is_deserted(&self) -> bool {
        self.guests.is_empty() && self.roll.is_empty()
    }

    pub fn is_over(&self) -> bool {
        let Some((_, since)) = &self.verdict else { return false };
        self.guests.iter().all(|guest| match guest.standing {
            Standing::Unannounced => since.elapsed() >= TICK,
            _ => !guest.connection.is_backed_up() || since.elapsed() >= FAREWELL,
        })
    }

    fn end(&self) -> Instant {
        self.fault.as_ref().map_or(self.deadline.0, |&(_, end)| end.min(self.deadline.0))
    }

    fn arrived(&mut self) -> impl Iterator<Item = &mut Guest> {
        self.guests.iter_mut().filter(|guest| matches!(guest.standing, Standing::Arrived(_)))
    }

    /// Whether the roll may have changed.
    fn listen(&mut self) -> bool {
        let (mut guests, mut changed) = (std::mem::take(&mut self.guests), false);
        guests.retain_mut(|Guest { connection, standing, .. }| {
            let mut reply = None;
            let outcome = connection.exchange(|message| {
                changed = true;
                self.hear(message, standing).map(|answer| reply = reply.take().or(answer))
            });
            if let Some(reply) = reply {
                connection.send(&[&reply]);
            }
            if let (Err(error), Standing::Arrived(arrival)) = (outcome, *standing) {
                self.roll.depart(arrival, format!("{} while joining", how_it_ended(error)));
                changed = true;
            }
            outcome.is_ok()
        });
        self.guests = guests;
        changed
    }

    /// Returns what to answer at once.
    fn hear(&mut self, message: &[u8], standing: &mut Standing) -> Result<Option<Vec<u8>>> {
        let check_in = CheckIn::decode(message)?;
        let (failure, got_through) = (check_in.failure.clone(), check_in.got_through);
        if *standing == Standing::Unannounced {
            if let Some(reply) = self.turn_away(&check_in) {
                *standing = Standing::Answered;
                return Ok(Some(reply));
            }
            let now = Instant::now();
            let end = now.checked_add(check_in.remaining).unwrap_or(self.deadline.0);
            if self.first_arrival.is_none() || end < self.deadline.0 {
                self.deadline = (end, check_in.limit);
            }
            self.first_arrival.get_or_insert(now);
            self.last_arrival = now;
            *standing = Standing::Arrived(self.roll.arrive(check_in));
        }
        let Standing::Arrived(arrival) = *standing else { return Ok(None) };
        if !failure.is_empty() {
            self.roll.depart(arrival, format!("gave up while joining: {failure}"));
        } else if let Some(got_through) = got_through {
            self.roll.note_knock(arrival, got_through);
        }
        Ok(None)
    }

    fn turn_away(&mut self, check_in: &CheckIn) -> Option<Vec<u8>> {
        let (claim, name) = (&check_in.claim, check_in.peer.name(check_in.rank));
        if let Some(why) = self.claim.other_job(claim) {
            self.note_turned_away(format!("rank 0 turned away {name}: {why}"), true);
            return Some(Reply::Refusal(why).encode());
        }
        if claim.is_rival && claim.id == self.claim.id {
            return Some(Reply::Refusal("it has a rank 0".into()).encode());
        } else if claim.is_rival {
            self.has_rival = true;
            return Some(Reply::Later(OTHER_GROUP.into()).encode());
        } else if self.claim.excludes(claim) {
            self.note_turned_away(format!("rank 0 turned away {name}: {}", different_ids()), false);
            return Some(Reply::Later(different_ids()).encode());
        }
        Some(match &self.verdict.as_ref()?.0 {
            verdict @ (Reply::Failure(_) | Reply::Later(_)) => verdict.encode(),
            _ => Reply::Refusal("all ranks have joined already".into()).encode(),
        })
    }

    fn introduce_host(&mut self) {
        let Some((rank, name)) = self.roll.host() else { return };
        let message = Reply::Host(rank, name).encode();
        for guest in self.arrived().filter(|guest| !guest.knows_host) {
            guest.connection.send(&[&message]);
            guest.knows_host = true;
        }
    }

    fn awaited(&self) -> String {
        let note = self.turned_away.as_ref().map_or(String::new(), |text| format!(" ({text})"));
        format!("{} to join{note}", rank_list(&self.roll.missing()))
    }

    fn timeout(&self) -> Error {
        let error = patience::timeout(self.deadline.1, &self.awaited());
        self.roll.missing().first().map_or(error.clone(), |&rank| error.blaming(rank))
    }
}

fn different_ids() -> String {
    format!("they have different unique ids{SHARE_ID}")
}
