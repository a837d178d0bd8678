//! Makes a shrink succeed on all the ranks that outlive it, or on none.
//!
//! Otherwise some would go on with the new communicator while the rest tried again on the old one.
//! Each member tells the first how its own part went, and the first tells all the verdict. In case
//! it dies halfway, the next few members repeat what they have heard, and the last word counts.

use std::time::Instant;

use super::{Control, waiting::Phase};
use crate::{
    ErrorKind, Result,
    bootstrap::{
        Peer,
        patience::Patience,
        wire::{Reader, Writer},
    },
};

/// The members agree unless all of this many die within the moment that they take.
const SPEAKERS: usize = 3;

pub(super) struct Vote<'a> {
    pub control: &'a Control,
    /// Their ranks in the old mesh, over which they talk.
    pub members: &'a [usize],
    /// This rank's place among them.
    pub place: usize,
    /// Of this rank's messages.
    pub tag: u64,
    pub patience: &'a Patience,
}

/// Each attempt has a new door, so nothing that an earlier one left behind is mistaken for its own.
pub(super) fn tag_of(member: &Peer) -> u64 {
    member.door.id | 1 << 63
}

impl Vote<'_> {
    /// The verdict, given how it went here. `tags` are the members'.
    pub fn hold(&self, tags: &[u64], ours: Result<()>) -> Result<()> {
        let mut verdict = match self.place {
            0 => self.count(tags, ours),
            _ => {
                self.tell(&self.members[..1], &ours);
                self.hear(0, tags, &self.patience.extended()).flatten()
            }
        };
        for speaker in 1..self.place.min(SPEAKERS) {
            match self.hear(speaker, tags, &self.patience.extended()) {
                Ok(repeated) => verdict = repeated,
                Err(error) if error.kind() == ErrorKind::Remote => {}
                Err(error) => verdict = verdict.and(Err(error)),
            }
        }
        self.repeat(&verdict);
        verdict
    }

    /// For a member that gives up before it knows the others' tags, since they may know its own.
    pub fn abstain(&self, failure: &Result<()>) {
        self.tell(&self.members[..1], failure);
        self.repeat(failure);
    }

    fn count(&self, tags: &[u64], ours: Result<()>) -> Result<()> {
        let shared = self.patience.counted_from(Instant::now());
        let mut votes = vec![ours];
        for place in 1..self.members.len() {
            votes.push(self.hear(place, tags, &shared)?);
        }
        // A member that gave up looks lost to those that missed why, but has voted.
        let gave_up = |rank| self.members.binary_search(&rank).is_ok_and(|at| votes[at].is_err());
        let failures = self.members.iter().zip(&votes);
        let failures = failures.filter_map(|(&voter, vote)| Some((voter, vote.as_ref().err()?)));
        let cause = failures.min_by_key(|&(voter, error)| {
            error.kind() == ErrorKind::Remote
                && error.rank().is_some_and(|r| r != voter && gave_up(r))
        });
        cause.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// The outer error is this rank's own: the member is lost, or time is up.
    fn hear(&self, place: usize, tags: &[u64], patience: &Patience) -> Result<Result<()>> {
        let member = &self.members[place..=place];
        let message = self.control.collect(member, tags[place], patience, Phase::Recovering)?;
        Ok(if message[0].is_empty() { Ok(()) } else { Err(Reader(&message[0]).error()?) })
    }

    fn repeat(&self, verdict: &Result<()>) {
        if self.place < SPEAKERS {
            self.tell(&self.members[self.place + 1..], verdict);
        }
    }

    fn tell(&self, members: &[usize], outcome: &Result<()>) {
        let (control, mut message) = (self.control, Writer::default());
        if let Err(error) = outcome {
            message.error(&control.as_others_see(control.rank(), error.clone()));
        }
        let last_word = Patience::for_last_word();
        let patience = if outcome.is_ok() { self.patience } else { &last_word };
        for &member in members {
            // Whoever misses it waits for us, and so learns why.
            _ = control.post(member, self.tag, &message.0, patience);
        }
    }
}
