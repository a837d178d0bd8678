//! What has to wait for a peer. A wait ends when the peer leaves, or time is up.

use std::{
    sync::PoisonError,
    time::{Duration, Instant},
};

use super::{
    Control, Lookout,
    crossing::Side,
    state::{ALL_PAIRS, State},
};
use crate::{
    Compression, Error, ErrorKind, Result,
    bootstrap::{
        list,
        net::{DROPPED_OFF, DataSocket},
        patience::{LATE, Patience, SLICE},
    },
    config::Settings,
    log,
};

/// The mesh's own tags lie above those of its users.
const ALL_GATHER: u64 = 1 << 32;
/// And those after it.
pub(super) const SHRINK: u64 = ALL_GATHER + 1;
/// How long a peer gets to dial before we dial it, which shows whether it is still there.
pub(super) const TURN: Duration = Duration::from_millis(250);

/// Whether a wait is part of the communicator's life, or of the recovery after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Working,
    Recovering,
}

impl Control {
    /// The next message from `peer` with this tag.
    #[cfg(test)]
    pub fn receive(&self, peer: usize, tag: u32) -> Result<Vec<u8>> {
        Ok(self.collect(&[peer], tag.into(), &self.patience(), Phase::Working)?.remove(0))
    }

    /// The connection that `peer` made with [`Self::dial`].
    pub fn accept(&self, peer: usize, tag: u32) -> Result<DataSocket> {
        let (mut socket, _expecting) = (None, self.expect_calls(&[peer]));
        self.wait_for(&[peer], &self.patience(), Phase::Working, |state, _| {
            let at = state.callers.iter().position(|caller| (caller.0, caller.1) == (peer, tag));
            socket = at.map(|at| state.callers.remove(at).2);
            socket.is_some()
        })?;
        socket.expect("the wait ended with a socket").into_stream().map(DataSocket::new)
    }

    /// Every rank's bytes, by rank. All ranks call this in the same order.
    pub fn all_gather(&self, ours: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.gather(ours, &self.patience())
    }

    /// The same as a step of joining another mesh, with that one's time limit and switch.
    pub fn all_gather_to_join(&self, ours: &[u8], settings: &Settings) -> Result<Vec<Vec<u8>>> {
        self.gather(ours, &Patience::new(settings))
    }

    /// Makes the settings that ranks must share equal, or reports the difference. A rank that has
    /// left the algorithm unset takes it from the others.
    pub fn agree(&self, settings: &mut Settings) -> Result<()> {
        // Nobody loses precision for another rank's setting, so one that is unset counts too.
        let compress = settings.compress.unwrap_or(Compression::Off);
        let ours = format!("{} {compress}", settings.algorithm.map_or("", |a| a.name()));
        let all = self.all_gather(ours.as_bytes())?;
        let all = Vec::from_iter(all.iter().map(|words| String::from_utf8_lossy(words)));
        let agreed = |variable: &str, place: usize| {
            let words = all.iter().map(|words| words.split(' ').nth(place).unwrap_or_default());
            let mut set = words.enumerate().filter(|(_, word)| !word.is_empty());
            let Some((first, word)) = set.next() else { return Ok(None) };
            let Some((second, other)) = set.find(|&(_, other)| other != word) else {
                return Ok(Some(word));
            };
            let (one, another) = (self.name(first), self.name(second));
            let message = format_args!("{variable} is {word} on {one} but {other} on {another}");
            Err(self.health().fail(Error::new(ErrorKind::Mismatch, message).blaming(second)))
        };
        settings.algorithm = agreed("WCCL_ALGO", 0)?.map(str::parse).transpose()?;
        agreed("WCCL_COMPRESS", 1).map(drop)
    }

    pub(super) fn gather(&self, ours: &[u8], patience: &Patience) -> Result<Vec<Vec<u8>>> {
        let (rank, size) = (self.rank(), self.size());
        if size <= ALL_PAIRS {
            let others: Vec<usize> = (0..size).filter(|&peer| peer != rank).collect();
            others.iter().try_for_each(|&peer| self.post(peer, ALL_GATHER, ours, patience))?;
            let mut all = self.collect(&others, ALL_GATHER, patience, Phase::Working)?;
            all.insert(rank, ours.to_vec());
            return Ok(all);
        }
        let behind = |steps: usize| (rank + size - steps) % size;
        let mut all = vec![Vec::new(); size];
        all[rank] = ours.to_vec();
        for step in 1..size {
            self.post((rank + 1) % size, ALL_GATHER, &all[behind(step - 1)], patience)?;
            let mut next = self.collect(&[behind(1)], ALL_GATHER, patience, Phase::Working)?;
            all[behind(step)] = next.remove(0);
        }
        Ok(all)
    }

    /// One message from each of `peers`.
    pub(super) fn collect(
        &self,
        peers: &[usize],
        tag: u64,
        patience: &Patience,
        phase: Phase,
    ) -> Result<Vec<Vec<u8>>> {
        let mut messages = vec![Vec::new(); peers.len()];
        self.wait_for(peers, patience, phase, |state, index| {
            let mail = state.take_mail(|mail| (mail.peer, mail.tag) == (peers[index], tag));
            mail.map(|mail| messages[index] = mail.bytes).is_some()
        })?;
        Ok(messages)
    }

    /// Each rank dials its lower neighbours and waits for its higher ones, except across a hatch.
    pub(super) fn meet_neighbours(&self) -> Result<()> {
        let (rank, size, patience) = (self.rank(), self.size(), self.patience());
        let near = |peer: usize| rank.abs_diff(peer).min(size - rank.abs_diff(peer)) <= 2;
        let is_needed = |peer| size <= ALL_PAIRS || near(peer) || self.side(peer).is_some();
        let neighbours = Vec::from_iter((0..size).filter(|&peer| peer != rank && is_needed(peer)));
        let _expecting = self.expect_calls(&neighbours);
        let dials = |peer| self.side(peer).map_or(peer < rank, |side| side == Side::Outer);
        for &peer in neighbours.iter().filter(|&&peer| dials(peer)) {
            self.ensure_link(peer, &patience)?;
        }
        // One that is gone is an error only at the next wait, when all the others can hear of it.
        self.wait_for(&neighbours, &patience, Phase::Working, |state, index| {
            state.is_settled(neighbours[index])
        })
    }

    /// `None` once the mesh is closed.
    pub(super) fn next_request(&self, tag: u32) -> Option<(usize, Vec<u8>)> {
        let mut state = self.state();
        while state.left_at.is_none() {
            if let Some(mail) = state.take_mail(|mail| mail.tag == u64::from(tag)) {
                return Some((mail.peer, mail.bytes));
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        None
    }

    /// Waits until `arrived` has been true for each index into `peers`.
    fn wait_for(
        &self,
        peers: &[usize],
        patience: &Patience,
        phase: Phase,
        mut arrived: impl FnMut(&mut State, usize) -> bool,
    ) -> Result<()> {
        let mut pending: Vec<usize> = (0..peers.len()).collect();
        let (start, mut warned) = (Instant::now(), false);
        let mut lookouts = vec![Lookout::default(); peers.len()];
        let mut state = self.state();
        let error = loop {
            pending.retain(|&index| !arrived(&mut state, index));
            let Some(first) = pending.first().map(|&index| peers[index]) else { return Ok(()) };
            let awaited = || pending.iter().map(|&index| peers[index]);
            let names = || list(awaited().map(|peer| self.name(peer)));
            let hope = self.check_hope(&state, awaited(), phase, start);
            if let Err(error) = hope.and_then(|()| patience.check(start, first, names)) {
                break error;
            }
            let mut watched = pending.iter().filter(|_| start.elapsed() >= TURN);
            if let Some(&index) = watched.find(|&&at| lookouts[at].look(&state, peers[at])) {
                break self.left_early(peers[index], DROPPED_OFF);
            }
            if !warned && start.elapsed() >= LATE {
                warned = true;
                log::warn!("on rank {}: still waiting after {LATE:?} for {}", self.rank(), names());
            }
            match awaited().find(|&peer| start.elapsed() >= TURN && !state.is_settled(peer)) {
                Some(stranger) => {
                    drop(state);
                    self.ensure_link(stranger, patience)?;
                    state = self.state();
                }
                None => {
                    let woken = self.changed.wait_timeout(state, SLICE);
                    state = woken.unwrap_or_else(PoisonError::into_inner).0;
                }
            }
        };
        drop(state);
        Err(if phase == Phase::Working { self.health().fail(error) } else { error })
    }

    fn check_hope(
        &self,
        state: &State,
        mut awaited: impl Iterator<Item = usize>,
        phase: Phase,
        start: Instant,
    ) -> Result<()> {
        self.check_open(state)?;
        if phase == Phase::Working {
            self.health().check()?;
            state.reported.clone().map_or(Ok(()), Err)?;
        }
        // Word from a third rank can overtake a peer's own last message, and a shortage can pass.
        let is_sure = start.elapsed() >= TURN;
        if let Some(error) = state.starved.as_ref().filter(|_| is_sure) {
            return Err(error.clone());
        }
        let hopeless = |&peer: &usize| {
            let news = &state.news[peer];
            news.gone || phase == Phase::Working && news.departure.is_some() && is_sure
        };
        match awaited.find(hopeless) {
            Some(peer) => Err(self.departure_error(peer, &state.news[peer])),
            None => Ok(()),
        }
    }
}
