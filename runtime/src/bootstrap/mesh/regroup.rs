//! New meshes from the ranks of an old one. Errors name ranks by their numbers in the old one.

use std::{sync::Arc, time::Instant};

use super::{
    Departure, Mesh,
    vote::{Vote, tag_of},
    waiting::{Phase, SHRINK},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Health, Peer,
        net::Gate,
        patience::Patience,
        rendezvous::{Joined, Reply},
        wire::{Reader, Writer, malformed},
    },
    config::Settings,
};

impl Mesh {
    /// Every rank calls this. Those of one colour form a mesh, ordered by key and then by rank,
    /// and `build` on it.
    pub fn split<T>(
        &self,
        color: Option<u32>,
        key: i32,
        settings: &Settings,
        build: impl FnOnce(Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.health().check()?;
        let mut message = Writer::default();
        let mut gate = None;
        if let Some(color) = color {
            let (opened, peer) = self.open_gate(settings).map_err(|e| self.health().fail(e))?;
            peer.write(message.u32(color).u32(key as u32));
            gate = Some(opened);
        }
        let all = self.gather(&message.0, &Patience::new(settings))?;
        let Some(gate) = gate else { return Ok(None) };
        let mut members = Vec::new();
        for (rank, message) in all.iter().enumerate().filter(|(_, message)| !message.is_empty()) {
            let mut reader = Reader(message);
            if Some(reader.u32()?) == color {
                members.push((reader.u32()? as i32, rank, Peer::read(&mut reader)?));
            }
        }
        members.sort_by_key(|&(key, rank, _)| (key, rank));
        let rank =
            members.iter().position(|member| member.1 == self.rank()).ok_or_else(malformed)?;
        let (members, peers): (Vec<_>, _) = members.into_iter().map(|m| (m.1, m.2)).unzip();
        let built = Self::descend(&members, rank, Joined { gate, peers }, settings, build);
        self.conclude(built.map_err(|error| self.first_cause(&members, error))).map(Some)
    }

    /// The ranks that are not in `exclude` call this, also after a failure or an abort. The lowest
    /// of them leads. If another rank is lost meanwhile they all get an error and can try again.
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
        let (gate, peer) = self.open_gate(settings)?;
        let roster: Vec<u8> =
            members.iter().flat_map(|&rank| (rank as u32).to_le_bytes()).collect();
        let patience = Patience::new(settings).until_abort(self.health());
        let (tag, patience) = (tag_of(&peer), &patience);
        let vote = Vote { control: self, members: &members, place: rank, tag, patience };
        let peers = if rank == 0 {
            self.lead(&members[1..], &roster, peer, patience)?
        } else {
            let mut message = Writer::default();
            peer.write(message.bytes(&roster));
            self.post(members[0], SHRINK, &message.0, patience)?;
            let reply =
                self.collect(&members[..1], SHRINK, &patience.extended(), Phase::Recovering);
            let reply = reply.inspect_err(|error| vote.abstain(&Err(error.clone())))?;
            match Reply::decode(&reply[0])? {
                Reply::Everyone(peers) if peers.len() == members.len() => peers,
                Reply::Failure(error) => return Err(error),
                _ => return Err(malformed()),
            }
        };
        let tags: Vec<u64> = peers.iter().map(tag_of).collect();
        let built = Self::descend(&members, rank, Joined { gate, peers }, settings, build);
        let verdict = vote.hold(&tags, built.as_ref().map(drop).map_err(Error::clone));
        self.conclude(match built {
            // What went wrong in this very rank is told as it is.
            Err(error) if error.kind() != ErrorKind::Remote => Err(error),
            built => verdict.and(built),
        })
    }

    /// Forms the mesh of `members`, of which this is number `rank`, and builds on it.
    fn descend<T>(
        members: &[usize],
        rank: usize,
        joined: Joined,
        settings: &Settings,
        build: impl FnOnce(Self) -> Result<T>,
    ) -> Result<(T, Arc<Health>)> {
        let mesh = Self::start(rank, joined, settings)?;
        let health = Arc::clone(mesh.health());
        health.hush(true);
        let built = mesh.meet_neighbours().and_then(|()| build(mesh));
        built.map(|built| (built, health)).map_err(|error| error.renumbered(members))
    }

    fn conclude<T>(&self, built: Result<(T, Arc<Health>)>) -> Result<T> {
        let (built, health) = built.inspect_err(|error| self.health().print(error))?;
        health.hush(false);
        Ok(built)
    }

    /// A member that has given up looks lost in the new mesh. One that is lost has left this too.
    fn first_cause(&self, members: &[usize], error: Error) -> Error {
        let state = self.state();
        let is_lost = |rank: usize| matches!(state.news[rank].departure, Some(Departure::Lost(_)));
        let is_hearsay = error.kind() == ErrorKind::Remote && !error.rank().is_some_and(is_lost);
        match members.iter().find(|&&rank| is_hearsay && is_lost(rank)) {
            Some(&lost) => self.departure_error(lost, &state.news[lost]),
            None => error,
        }
    }

    /// Takes one message from each follower that is left and gives one back, whatever the outcome,
    /// so that none is left over for the next attempt.
    fn lead(
        &self,
        followers: &[usize],
        roster: &[u8],
        ours: Peer,
        patience: &Patience,
    ) -> Result<Vec<Peer>> {
        let shared = patience.counted_from(Instant::now());
        let hear = |follower: usize| {
            let message = self.collect(&[follower], SHRINK, &shared, Phase::Recovering)?;
            let mut reader = Reader(&message[0]);
            if reader.bytes()? != roster {
                let (one, other) = (self.name(self.rank()), self.name(follower));
                let message = format_args!("{one} and {other} exclude different ranks in shrink");
                return Err(Error::new(ErrorKind::Mismatch, message).blaming(follower));
            }
            Peer::read(&mut reader)
        };
        let heard: Vec<_> = followers.iter().map(|&follower| (follower, hear(follower))).collect();
        let answers = || heard.iter().map(|(_, peer)| peer.clone());
        // After two losses the lists may well differ. A loss tells the ranks what to add.
        let loss = answers().filter_map(Result::err).find(|e| e.kind() == ErrorKind::Remote);
        let outcome: Result<Vec<Peer>> =
            loss.map_or_else(|| [Ok(ours)].into_iter().chain(answers()).collect(), Err);
        let reply = outcome.clone().map_or_else(Reply::Failure, Reply::Everyone).encode();
        let silent = |e: &Error| matches!(e.kind(), ErrorKind::Timeout | ErrorKind::Aborted);
        for (follower, _) in heard.iter().filter(|(_, peer)| !peer.as_ref().is_err_and(silent)) {
            self.post(*follower, SHRINK, &reply, patience)?;
        }
        outcome
    }

    fn open_gate(&self, settings: &Settings) -> Result<(Gate, Peer)> {
        let gate = Gate::open(self.reach, self.key, settings)?;
        let peer = Peer::here(gate.door.clone(), settings)?;
        Ok((gate, peer))
    }
}
