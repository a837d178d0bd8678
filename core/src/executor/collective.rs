//! A collective, as one job for each of its channels.

use super::{Channel, Jobs, Machine, Progress, Stall, journal, step::Slots};
use crate::descriptor::{
    Course, POSITION_DONE, POSITION_LEAVING, POSITION_OFFERED, POSITION_REPEAT, POSITION_VISITING,
    Step, StepFlags, Track, Work,
};

impl Work {
    #[inline]
    pub(super) fn job(&self, machine: &mut impl Machine, job: u32) -> (Channel<'_>, Track, u64) {
        let (index, own) = (self.channels.nth(job), usize::from(self.own));
        let at = self.links[own].tracks + self.bank.track(index);
        let track = Track::load(machine, at);
        let Self { bank, links, task, .. } = self;
        (Channel { bank, index, links, own, task, sequence: track.calls, lap: None }, track, at)
    }

    #[inline]
    pub(super) fn tile(&self, job: u32, round: u32) -> u64 {
        u64::from(job) + u64::from(round) * u64::from(self.channels.count())
    }

    /// The tile and the lap of a step with these flags in this round, if it has any.
    #[inline]
    fn place(&self, job: u32, round: u32, flags: StepFlags) -> Option<(u64, u32)> {
        let Course { lag, laps, .. } = self.course;
        let turn = round.checked_sub(if flags.contains(StepFlags::LATE) { lag } else { 0 })?;
        let (round, lap) = if laps > 1 { (turn / laps, turn % laps) } else { (turn, 0) };
        Some((self.tile(job, round), lap)).filter(|&(tile, _)| tile < self.tiles)
    }

    /// Has `run` do the job's next step, on the tile with some index, and counts it.
    #[inline]
    pub(super) fn run_step(
        &self,
        channel: &Channel,
        job: u32,
        track: &mut Track,
        run: impl FnOnce(&Channel, Step, u64) -> Result<(), Stall>,
    ) -> Result<(), Stall> {
        let (index, repeats) = (track.position % POSITION_REPEAT, track.position / POSITION_REPEAT);
        let mut step = self.steps[index as usize];
        if repeats > 0 {
            step.chunk = (step.chunk + self.task.ranks - repeats) % self.task.ranks;
        }
        if let Some((tile, lap)) = self.place(job, track.round, step.flags) {
            let Course { laps, lap_chunks, kept_chunk, .. } = self.course;
            let lap = (laps > 1).then_some([lap * lap_chunks, kept_chunk]);
            if lap.is_some_and(|[moved, kept]| step.chunk + moved != kept) {
                step.dests &= !(1 << self.own);
            }
            run(&Channel { lap, ..*channel }, step, tile)?;
        }
        if repeats + 1 < step.repeat {
            track.position += POSITION_REPEAT;
        } else if index + 1 < self.step_count.into() {
            track.position = index + 1;
        } else {
            track.round += 1;
            let is_early = track.round < self.course.lag;
            let goes_on = is_early || self.place(job, track.round, StepFlags::LATE).is_some();
            track.position = if goes_on { 0 } else { POSITION_DONE };
        }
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
            journal(machine, self.executor.status, track.calls, self.task.kind, self.task.count);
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
            POSITION_OFFERED => self.work_in_place(machine, &channel, job, &mut track)?,
            POSITION_LEAVING => self.leave(machine, &channel, job, &mut track)?,
            POSITION_VISITING.. => self.visit(machine, &channel, job, &mut track)?,
            _ => self.run_step(&channel, job, &mut track, |channel, step, tile| {
                channel.exchange(machine, step, tile, &Slots { channel, flags: step.flags })
            })?,
        }
        let finished = track.position == POSITION_DONE;
        if finished {
            track.calls = track.calls.wrapping_add(1 - self.continues);
            // Every peer has decided by now. Left there, the offer would come true again when the
            // sequence number wraps.
            self.take_back_offer(machine, &channel);
        }
        track.store(machine, at);
        Ok(if finished { Progress::Finished } else { Progress::Moved })
    }
}
