//! A mesh of the ranks that are left. The lowest of them hears from the others and answers them,
//! whatever the outcome, so that all fail together and can try again.

use std::time::Instant;

use super::{
    Mesh,
    vote::{Vote, tag_of},
    waiting::{Phase, SHRINK},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Peer,
        patience::Patience,
        rendezvous::{Joined, Reply},
        wire::{Reader, Writer, malformed},
    },
    config::Settings,
};

impl Mesh {
    /// The ranks that are not in `exclude` call this, also after a failure or an abort.
    pub fn shrink<T>(
        &self,
        exclude: &[usize],
        settings: &Settings,
        build: impl FnOnce(Self) -> Result<T>,
    ) -> Result<T> {
        if self.health().is_inherited() {
            self.health().check()?;
        }
        if let Some(rank) = exclude.iter().find(|&&rank| rank >= self.size()) {
            let last = self.size() - 1;
            return Err(Error::invalid(format_args!(
                "exclude has rank {rank}: expected 0 to {last}"
            )));
        }
        let members: Vec<usize> = (0..self.size()).filter(|rank| !exclude.contains(rank)).collect();
        let rank = members.binary_search(&self.rank()).map_err(|_| {
            let ours = self.rank();
            Error::invalid(format_args!(
                "exclude has this rank, {ours}: only those that stay shrink"
            ))
        })?;
        let opened = self.open_gate(settings);
        let ours = opened.as_ref().map(|(_, peer)| peer.clone()).map_err(Error::clone);
        let roster: Vec<u8> =
            members.iter().flat_map(|&rank| (rank as u32).to_le_bytes()).collect();
        let patience = &Patience::new(settings).until_abort(self.health());
        let tag = ours.as_ref().map_or(0, tag_of);
        let vote = Vote { control: self, members: &members, place: rank, tag, patience };
        let peers = match rank {
            0 => self.lead(&members[1..], &roster, ours, patience)?,
            _ => self.follow(&vote, &roster, ours)?,
        };
        let (gate, _) = opened?;
        let tags: Vec<u64> = peers.iter().map(tag_of).collect();
        let built = Self::descend(&members, rank, Joined { gate, peers }, settings, build);
        let verdict = vote.hold(&tags, built.as_ref().map(drop).map_err(Error::clone));
        self.conclude(match built {
            // What went wrong in this very rank is told as it is.
            Err(error) if error.kind() != ErrorKind::Remote => Err(error),
            built => verdict.and(built),
        })
    }

    /// The tag of this attempt's two messages between a leader and a follower. One that an earlier
    /// attempt has left unread is never taken for a later one's.
    fn next_attempt(&self, other: usize) -> u64 {
        let attempts = &mut self.state().news[other].shrinks;
        *attempts += 1;
        SHRINK + *attempts
    }

    fn follow(&self, vote: &Vote<'_>, roster: &[u8], ours: Result<Peer>) -> Result<Vec<Peer>> {
        let (leader, mut message) = (vote.members[0], Writer::default());
        let tag = self.next_attempt(leader);
        match &ours {
            Ok(peer) => peer.write(message.bytes(roster)),
            Err(error) => {
                message.bytes(&[]).error(&self.as_others_see(self.rank(), error.clone()));
            }
        }
        let posted = self.post(leader, tag, &message.0, vote.patience);
        ours.and(posted)?;
        let reply = self.collect(&[leader], tag, &vote.patience.extended(), Phase::Recovering);
        let reply = reply.inspect_err(|error| vote.abstain(&Err(error.clone())))?;
        match Reply::decode(&reply[0])? {
            Reply::Everyone(peers) if peers.len() == vote.members.len() => Ok(peers),
            Reply::Failure(error) => Err(error),
            _ => Err(malformed()),
        }
    }

    fn lead(
        &self,
        followers: &[usize],
        roster: &[u8],
        ours: Result<Peer>,
        patience: &Patience,
    ) -> Result<Vec<Peer>> {
        let shared = patience.counted_from(Instant::now());
        let attempts =
            Vec::from_iter(followers.iter().map(|&rank| (rank, self.next_attempt(rank))));
        let hear = |&(follower, tag): &(usize, u64)| {
            let message = self.collect(&[follower], tag, &shared, Phase::Recovering)?;
            let mut reader = Reader(&message[0]);
            match reader.bytes()? {
                [] => Err(reader.error()?),
                theirs if theirs == roster => Peer::read(&mut reader),
                _ => {
                    let (one, other) = (self.name(self.rank()), self.name(follower));
                    let message =
                        format_args!("{one} and {other} exclude different ranks in shrink");
                    Err(Error::new(ErrorKind::Mismatch, message).blaming(follower))
                }
            }
        };
        let outcome = ours.and_then(|ours| {
            let heard = Vec::from_iter([Ok(ours)].into_iter().chain(attempts.iter().map(hear)));
            // After two losses the lists may well differ. A loss tells the ranks what to add.
            let mut errors = heard.iter().filter_map(|peer| peer.as_ref().err());
            match errors.find(|error| error.kind() == ErrorKind::Remote) {
                Some(loss) => Err(loss.clone()),
                None => heard.into_iter().collect(),
            }
        });
        let told = outcome.clone().map_err(|error| self.as_others_see(self.rank(), error));
        let reply = told.map_or_else(Reply::Failure, Reply::Everyone).encode();
        let last_word = Patience::for_last_word();
        for (follower, tag) in attempts {
            // One that cannot be told is found missing when the ranks connect.
            _ = self.post(follower, tag, &reply, &last_word);
        }
        outcome
    }
}
