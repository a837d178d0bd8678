//! A collective, as one job for each of its channels.

use super::{
    Jobs, Machine, Progress, Stall, join, journal, load_flagged, ports, split, step::Channel,
    store_flagged,
};
use crate::descriptor::{
    MAX_PORTS, Offer, POSITION_DONE, POSITION_LEAVING, POSITION_OFFERED, POSITION_REPEAT, Task,
    Track, Work,
};

impl Work {
    #[inline]
    fn job(&self, machine: &mut impl Machine, job: u32) -> (Channel<'_>, Track, u64) {
        let (index, own) = (self.channels.nth(job), usize::from(self.own));
        let at = self.links[own].tracks + self.bank.track(index);
        let track = Track::load(machine, at);
        let Self { bank, links, task, .. } = self;
        (Channel { bank, index, links, own, task, sequence: track.calls }, track, at)
    }

    #[inline]
    fn tile(&self, job: u32, round: u32) -> u64 {
        u64::from(job) + u64::from(round) * u64::from(self.channels.count())
    }

    #[inline]
    fn run_step(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        let (index, repeats) = (track.position % POSITION_REPEAT, track.position / POSITION_REPEAT);
        let mut step = self.steps[index as usize];
        if repeats > 0 {
            step.chunk = (step.chunk + self.task.ranks - repeats) % self.task.ranks;
        }
        channel.exchange(machine, step, self.tile(job, track.round))?;
        if repeats + 1 < step.repeat {
            track.position += POSITION_REPEAT;
        } else if index + 1 < self.step_count.into() {
            track.position = index + 1;
        } else {
            track.round += 1;
            track.position =
                if self.tile(job, track.round) < self.tiles { 0 } else { POSITION_DONE };
        }
        Ok(())
    }

    #[inline(never)]
    fn offer(&self, machine: &mut impl Machine, channel: &Channel) {
        // Peers may touch the buffers as soon as they see this.
        machine.release();
        let [a, b, c, d] = channel.signature();
        for port in ports(self.writes) {
            let [e, f] = split(self.offers[port].input);
            let [g, h] = split(self.offers[port].output);
            let at = self.links[port].outbox + self.bank.offer(channel.index);
            store_flagged(machine, at, channel.sequence, [a, b, c, d, e, f, g, h]);
        }
    }

    fn take_back_offer(&self, machine: &mut impl Machine, channel: &Channel) {
        for port in ports(if self.in_place.repeat > 0 { self.writes } else { 0 }) {
            machine.store(self.links[port].outbox + self.bank.offer(channel.index), 0);
        }
    }

    /// For a call that is given up, before its output is spoiled. A peer that has not begun in the
    /// buffers will not, and one that has cannot succeed with what it finds there.
    pub fn withdraw(&self, machine: &mut impl Machine) {
        for job in 0..self.channels.count() {
            let (channel, track, _) = self.job(machine, job);
            self.take_back_offer(machine, &channel);
            for port in ports(if track.position == POSITION_LEAVING { self.writes } else { 0 }) {
                let done = self.links[port].outbox + self.bank.done(channel.index);
                machine.store(done, track.steps.wrapping_sub(1).into());
            }
        }
        machine.release();
    }

    /// Every peer's offer, or `None` once some peer has sent data instead.
    fn collect_offers(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
    ) -> Result<Option<[Offer; MAX_PORTS]>, Stall> {
        let mut offers = [Offer::default(); MAX_PORTS];
        let mut missing = None;
        for port in ports(self.reads) {
            let at = self.links[port].inbox + self.bank.offer(channel.index);
            if let Some(words) = load_flagged::<8>(machine, at, channel.sequence) {
                channel.check(port, &words)?;
                offers[port] =
                    Offer { input: join(words[4], words[5]), output: join(words[6], words[7]) };
            } else if channel.peek(machine, port).is_some() {
                return Ok(None);
            } else {
                missing = missing.or(Some(port));
            }
        }
        missing.map_or(Ok(Some(offers)), |port| Err(channel.stall(port, true)))
    }

    fn each_tile_in_place(&self, channel: &Channel, job: u32, mut run: impl FnMut(&Channel, u64)) {
        let task = &Task { tile_bytes: self.in_place_tile, ..self.task };
        let tiles = job.into()..task.chunk_bytes.div_ceil(task.tile_bytes.into());
        for tile in tiles.step_by(self.channels.count() as usize) {
            run(&Channel { task, ..*channel }, tile);
        }
    }

    #[inline(never)]
    fn settle_offers(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        let Some(offers) = self.collect_offers(machine, channel)? else {
            track.position = 0;
            return Ok(());
        };
        machine.acquire();
        self.each_tile_in_place(channel, job, |channel, tile| {
            channel.in_place(machine, self.in_place, tile, &offers)
        });
        machine.release();
        track.steps = track.steps.wrapping_add(1);
        for port in ports(self.writes) {
            machine
                .store(self.links[port].outbox + self.bank.done(channel.index), track.steps.into());
        }
        track.position = POSITION_LEAVING;
        Ok(())
    }

    #[inline(never)]
    fn leave(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        // What was read of a peer's buffer counts only if its word still stands afterwards.
        machine.acquire();
        for port in ports(self.reads) {
            if machine.load(self.links[port].inbox + self.bank.done(channel.index)) as u32
                != track.steps
            {
                return Err(channel.stall(port, true));
            }
        }
        machine.acquire();
        if self.afterwards.repeat > 0 {
            self.each_tile_in_place(channel, job, |channel, tile| {
                channel.afterwards(machine, self.afterwards, tile)
            });
        }
        track.position = POSITION_DONE;
        Ok(())
    }
}

impl Jobs for Work {
    #[inline]
    fn count(&self) -> u32 {
        self.channels.count()
    }

    #[inline]
    fn start(&self, machine: &mut impl Machine, job: u32) {
        let (channel, track, at) = self.job(machine, job);
        if job == 0 {
            journal(machine, self.executor.status, track.calls, self.task.what, self.task.count);
        }
        let offers = self.in_place.repeat > 0;
        if offers {
            self.offer(machine, &channel);
        }
        let position = if offers { POSITION_OFFERED } else { 0 };
        Track { position, round: 0, ..track }.store(machine, at);
    }

    // Inlined into a loop, it has every address of every path worked out ahead of the first step.
    #[inline(never)]
    fn advance(&self, machine: &mut impl Machine, job: u32) -> Result<Progress, Stall> {
        let (channel, mut track, at) = self.job(machine, job);
        match track.position {
            POSITION_DONE => return Ok(Progress::Idle),
            POSITION_OFFERED => self.settle_offers(machine, &channel, job, &mut track)?,
            POSITION_LEAVING => self.leave(machine, &channel, job, &mut track)?,
            _ => self.run_step(machine, &channel, job, &mut track)?,
        }
        let finished = track.position == POSITION_DONE;
        if finished {
            track.calls = track.calls.wrapping_add(1);
            // Every peer has decided by now. Left there, the offer would come true again when the
            // sequence number wraps.
            self.take_back_offer(machine, &channel);
        }
        track.store(machine, at);
        Ok(if finished { Progress::Finished } else { Progress::Moved })
    }
}
