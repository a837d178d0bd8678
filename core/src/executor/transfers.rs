//! Sends and receives, as one job for each channel of each route.

use super::{Channel, Jobs, Machine, Progress, Stall, step::Slots};
use crate::descriptor::{
    Bank, POSITION_DONE, ROUTE_RECEIVE, ROUTE_SEND, Route, Step, Task, Track, Transfer,
};

/// What a [`crate::descriptor::Batch`] holds, wherever it lies.
#[derive(Clone, Copy, Debug)]
pub struct Transfers<'a> {
    pub bank: &'a Bank,
    pub routes: &'a [Route],
    pub transfers: &'a [Transfer],
    /// The most that any route uses.
    pub channels: u32,
}

/// A transfer's one step names two ports.
const PEER: u16 = 1;
const OWN: u16 = 2;

impl Transfers<'_> {
    /// The job's route, its channel, and the address of its track.
    fn job(&self, job: u32) -> (&Route, u32, u64) {
        let routes = self.routes.len() as u32;
        let (route, channel) = (&self.routes[(job % routes) as usize], job / routes);
        let incoming = if route.direction == ROUTE_RECEIVE { size_of::<Track>() as u64 } else { 0 };
        (route, channel, route.link.tracks + self.bank.track(channel) + incoming)
    }

    /// The route's first transfer from `first` on that uses this channel.
    fn next(&self, route: &Route, channel: u32, first: u32) -> u32 {
        let uses = |index: &u32| channel < self.transfers[*index as usize].channels;
        (first..route.end).find(uses).unwrap_or(POSITION_DONE)
    }
}

impl Jobs for Transfers<'_> {
    fn count(&self) -> u32 {
        self.routes.len() as u32 * self.channels
    }

    fn start(&self, machine: &mut impl Machine, job: u32) {
        let (route, channel, at) = self.job(job);
        let position = self.next(route, channel, route.first);
        Track { position, round: 0, ..Track::load(machine, at) }.store(machine, at);
    }

    fn advance(&self, machine: &mut impl Machine, job: u32) -> Result<Progress, Stall> {
        let (route, index, at) = self.job(job);
        let Track { calls, position, round, .. } = Track::load(machine, at);
        if position == POSITION_DONE {
            return Ok(Progress::Idle);
        }
        let Transfer { input, output, count, bytes, kind, tile_bytes, channels, .. } =
            self.transfers[position as usize];
        // Its elements are bytes.
        let (tile, chunk, total) = (tile_bytes, bytes, bytes);
        let task = Task { input, output, count, kind, tile, chunk, total, ..Task::default() };
        let (sources, dests) = match route.direction {
            ROUTE_SEND => (OWN, PEER),
            ROUTE_RECEIVE => (PEER, OWN),
            _ => (OWN, OWN),
        };
        let links = &[route.link];
        let channel = Channel {
            bank: self.bank,
            index,
            links,
            own: 1,
            task: &task,
            sequence: calls,
            lap: None,
        };
        let tile = u64::from(index) + u64::from(round) * u64::from(channels);
        let step = Step { sources, dests, ..Step::default() };
        channel.exchange(machine, step, tile, &Slots { channel: &channel, flags: step.flags })?;

        let mut track = Track { round: round + 1, ..Track::load(machine, at) };
        if (tile + u64::from(channels)) * u64::from(tile_bytes) >= bytes {
            let position = self.next(route, index, position + 1);
            track = Track { calls: calls.wrapping_add(1), position, round: 0, ..track };
        }
        track.store(machine, at);
        Ok(if track.position == POSITION_DONE { Progress::Finished } else { Progress::Moved })
    }
}
