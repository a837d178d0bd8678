//! Errors for ranks that made another call, or left.

use std::time::Duration;

use wccl_core::{
    signature::Signature,
    status::{Misrouting, StatusView},
};

use super::{
    bulletin::Bulletin,
    waits::{Waits, is_transfer},
};
use crate::{
    Error, ErrorKind,
    bootstrap::{Control, Departure, News},
};

/// How long what a rank sent before it left gets to arrive and be noticed.
const DELIVERY: Duration = Duration::from_millis(400);
/// The same after a close, where an error would more likely be a false one.
const DELIVERY_AFTER_CLOSE: Duration = Duration::from_secs(1);
/// The same where the rank is known to have finished this very call.
const DELIVERY_OF_FINISHED_CALL: Duration = Duration::from_secs(10);

/// Everything that this rank knows at one moment.
pub struct Scene<'a> {
    pub control: &'a Control,
    pub status: StatusView<'a>,
    pub news: &'a [News],
}

/// Whether no rank can finish it before all have begun.
fn waits_for_all(call: Signature) -> bool {
    !call.operation.is_rooted() && !call.operation.row().scans
}

/// How many collectives `call` comes after `other`, across the wrap.
fn lead(call: Signature, other: Signature) -> i32 {
    call.sequence.wrapping_sub(other.sequence) as i32
}

impl Scene<'_> {
    pub fn bulletin(&self, rank: usize) -> Option<Bulletin<'_>> {
        Bulletin::read(&self.news.get(rank)?.bulletin)
    }

    /// The earliest collective that differs between a peer's bulletin and our journal.
    pub fn other_calls(&self) -> Option<Error> {
        (0..self.news.len()).find_map(|peer| {
            let calls = self.bulletin(peer)?.calls();
            let pairs =
                calls.filter_map(|theirs| Some((self.status.collective(theirs.sequence)?, theirs)));
            let (ours, theirs) = pairs.filter(|(ours, theirs)| ours != theirs).last()?;
            Some(self.mismatch(ours, peer, theirs))
        })
    }

    /// The header that an executor stumbled on. If it belongs to a later call, or to one that
    /// equals ours, the calls that really differ are still to be heard of.
    pub fn other_header(&self, last_chance: bool) -> Option<Error> {
        self.status.obstacles().find_map(|obstacle| {
            let (ours, theirs) = (obstacle.ours, obstacle.theirs?);
            let peer = Some(obstacle.peer).filter(|&peer| peer < self.news.len())?;
            let journalled = self.status.collective(theirs.sequence).filter(|&call| call != theirs);
            let ours = match journalled {
                _ if is_transfer(ours) || ours.sequence == theirs.sequence => ours,
                // Only the first channel counts as the journal does.
                Some(call) if self.status.collective(ours.sequence) == Some(ours) => call,
                _ => Some(ours).filter(|_| last_chance)?,
            };
            Some(self.mismatch(ours, peer, theirs))
        })
    }

    pub fn misrouting(&self) -> Option<Error> {
        let (ours, misrouting) = (self.control.rank(), self.status.misrouting()?);
        let message = match misrouting {
            Misrouting::BadId { token, id, experts } => format!(
                "token {token} of rank {ours} has expert id {id}, but the ids are 0 to {}, and -1 for none",
                experts - 1
            ),
            Misrouting::OtherRows { token, rank } => format!(
                "combine: near token {token} of rank {ours}, rank {rank} sends back other rows than the ids \
                 call for: give a combine the ids and the handle of its dispatch"
            ),
        };
        Some(Error::invalid(message).blaming(ours))
    }

    fn mismatch(&self, ours: Signature, peer: usize, theirs: Signature) -> Error {
        let mut sides = [(self.control.rank(), ours), (peer, theirs)];
        sides.sort_by_key(|&(rank, _)| rank);
        let [first, second] =
            sides.map(|(rank, call)| format!("{} made {call}", self.control.name(rank)));
        let error =
            Error::new(ErrorKind::Mismatch, format_args!("ranks disagree: {first}, but {second}"));
        error.blaming(peer)
    }

    /// A rank that has left and that a stuck call needs. A loss comes before a close, which may
    /// have followed from it.
    pub fn departed(&self, waits: &Waits) -> Option<Error> {
        let left =
            self.news.iter().enumerate().filter_map(|(rank, news)| Some((rank, news.departure()?)));
        let needed = left.filter_map(|(rank, departure)| {
            Some((rank, departure, self.call_needing(rank, departure, waits)?))
        });
        let (rank, departure, call) =
            needed.min_by_key(|&(_, how, _)| !matches!(how, Departure::Lost(_)))?;
        Some(self.needs(rank, departure.phrase(), call))
    }

    pub fn needs(&self, rank: usize, phrase: &str, call: Signature) -> Error {
        let (name, ours) = (self.control.name(rank), self.control.rank());
        let message = format_args!("{name} {phrase}, and rank {ours} needs it for {call}");
        Error::new(ErrorKind::Remote, message).blaming(rank)
    }

    /// A rank may leave as soon as it has done its part. So it is missed only by a wait for it, or
    /// in a collective that it is known not to have finished.
    fn call_needing(&self, rank: usize, departure: &Departure, waits: &Waits) -> Option<Signature> {
        let (closed, lost) =
            (*departure == Departure::Closed, matches!(departure, Departure::Lost(_)));
        waits.stuck().find_map(|wait| {
            let (awaited, call) = (wait.obstacle.peer, self.current(wait.obstacle.ours));
            let delivery = if is_transfer(call) {
                (awaited == rank).then_some(if closed { DELIVERY_AFTER_CLOSE } else { DELIVERY })
            } else if awaited == rank {
                let finished = closed && !self.is_before(rank, call);
                Some(if finished { DELIVERY_OF_FINISHED_CALL } else { DELIVERY })
            } else {
                // The last word of a lost rank may be stale, and so may that of a stopped one.
                let is_current = self.news[awaited].unanswered_since.is_none();
                let unfinished = !lost && self.is_before(rank, call)
                    || waits_for_all(call) && is_current && self.is_before(awaited, call);
                unfinished.then_some(DELIVERY)
            };
            (wait.duration.min(waits.absence(rank)) >= delivery?).then_some(call)
        })
    }

    /// Whether `rank` has said that it has yet to begin this collective.
    pub fn is_before(&self, rank: usize, call: Signature) -> bool {
        let latest = self.bulletin(rank).map(|bulletin| bulletin.calls().next());
        latest.is_some_and(|latest| latest.is_none_or(|latest| lead(latest, call) < 0))
    }

    /// A worker's call, numbered as in the journal.
    pub fn current(&self, call: Signature) -> Signature {
        // No journal entry equals a send or a receive.
        let same = |last: &Signature| Signature { sequence: call.sequence, ..*last } == call;
        self.status.last_collective().filter(same).unwrap_or(call)
    }
}
