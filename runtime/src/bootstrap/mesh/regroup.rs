//! New meshes from the ranks of an old one.

use std::time::Instant;

use super::{
    Mesh,
    waiting::{Phase, SHRINK},
};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Peer,
        net::Gate,
        patience::Patience,
        rendezvous::{Joined, Reply},
        wire::{Reader, Writer, malformed},
    },
    config::Settings,
};

impl Mesh {
    /// Every rank calls this. Those of one colour form a mesh, ordered by key and then by rank.
    pub fn split(&self, color: Option<u32>, key: i32, settings: &Settings) -> Result<Option<Self>> {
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
        let peers = members.into_iter().map(|(.., peer)| peer).collect();
        Self::form(rank, Joined { gate, peers }, settings).map(Some)
    }

    /// The ranks that are not in `exclude` call this, also after a failure or an abort. The lowest
    /// of them leads. If another rank is lost meanwhile they all get an error and can try again.
    pub fn shrink(&self, exclude: &[usize], settings: &Settings) -> Result<Self> {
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
        let peers = if rank == 0 {
            self.lead(&members[1..], &roster, peer, &patience)?
        } else {
            let mut message = Writer::default();
            peer.write(message.bytes(&roster));
            self.post(members[0], SHRINK, &message.0, &patience)?;
            let reply =
                self.collect(&members[..1], SHRINK, &patience.extended(), Phase::Recovering)?;
            match Reply::decode(&reply[0])? {
                Reply::Everyone(peers) if peers.len() == members.len() => peers,
                Reply::Failure(error) => return Err(error),
                _ => return Err(malformed()),
            }
        };
        Self::form(rank, Joined { gate, peers }, settings)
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
