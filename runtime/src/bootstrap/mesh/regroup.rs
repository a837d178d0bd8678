//! New meshes from the ranks of an old one. Errors name ranks by their numbers in the old one.

use std::{sync::Arc, time::Instant};

use super::{Departure, Mesh, waiting::TURN};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Health, Peer,
        net::Gate,
        patience::{Patience, SLICE},
        rendezvous::Joined,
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

    /// Forms the mesh of `members`, of which this is number `rank`, and builds on it.
    pub(super) fn descend<T>(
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

    pub(super) fn conclude<T>(&self, built: Result<(T, Arc<Health>)>) -> Result<T> {
        let (built, health) = built.inspect_err(|error| self.health().print(error))?;
        health.hush(false);
        Ok(built)
    }

    /// A member that has given up looks lost in the new mesh. This one soon tells why it did.
    fn first_cause(&self, members: &[usize], error: Error) -> Error {
        let start = Instant::now();
        while error.kind() == ErrorKind::Remote && start.elapsed() < TURN {
            let state = self.state();
            let is_lost =
                |rank: usize| matches!(state.news[rank].departure, Some(Departure::Lost(_)));
            if error.rank().is_some_and(is_lost) {
                break;
            } else if let Err(cause) = self.health().check() {
                return cause;
            } else if let Some(&lost) = members.iter().find(|&&rank| is_lost(rank)) {
                return self.departure_error(lost, &state.news[lost]);
            }
            drop(self.changed.wait_timeout(state, SLICE));
        }
        error
    }

    pub(super) fn open_gate(&self, settings: &Settings) -> Result<(Gate, Peer)> {
        let mut gate = Gate::open(self.reach, self.key, settings)?;
        gate.hatch = self.hatch;
        let peer = Peer::here(gate.door.clone(), settings)?;
        Ok((gate, peer))
    }
}
