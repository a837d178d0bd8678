//! Which calls suit the kernels' shorter paths, and the form in which they take a plan.

use crate::descriptor::{
    Executor, MAX_STEPS, OPERATOR_PREMULTIPLIED, PHASE_FOLD, PHASE_GATHER, PHASE_OWN, PHASE_SEND,
    PIECE_BYTES, RUN_BYTES, SMALL_RANKS, STEP_EACH, STEP_KEEP, STEP_REDUCE, Step, Transfer,
    WHAT_LINES, WHAT_OPERATOR_SHIFT, Work,
};

impl Executor {
    /// Starts with the quick attempt if the call `fits` it, unless tracing: an attempt writes none.
    pub fn try_quick_if(&mut self, fits: bool) {
        self.quick = (fits && self.trace == 0).into();
    }
}

impl Work {
    /// Whether the buffers and all their chunks start and end at multiples of this.
    pub fn is_aligned_to(&self, bytes: u64) -> bool {
        let task = &self.task;
        (task.input | task.output | task.bias | task.chunk_bytes | task.total_bytes)
            .is_multiple_of(bytes)
    }

    /// The steps at their `PHASE_` places, if the plan is one send, one fold and one gather at
    /// most, over lines, with one tile for each channel, aligned to 4 bytes and not premultiplied.
    pub fn phases(&self) -> Option<[Step; MAX_STEPS]> {
        let task = &self.task;
        let fits = task.what & WHAT_LINES != 0
            && (2..=SMALL_RANKS).contains(&task.ranks)
            && self.in_place.repeat == 0
            && self.tiles == self.channels.count().into()
            && self.has_first_channels()
            && task.what >> WHAT_OPERATOR_SHIFT & 7 != OPERATOR_PREMULTIPLIED
            && self.is_aligned_to(4);
        if !fits {
            return None;
        }
        let own = 1 << self.own;
        let (mut phases, mut next) = ([Step::default(); MAX_STEPS], PHASE_SEND);
        for &step in &self.steps[..self.step_count.into()] {
            let (reads, writes) = (step.sources & !own != 0, step.dests & !own != 0);
            let phase = match (step.flags & STEP_REDUCE != 0, reads, writes) {
                _ if step.repeat > 1 || step.flags & STEP_KEEP != 0 => return None,
                (true, true, _) => PHASE_FOLD,
                (false, false, true) => PHASE_SEND,
                (false, true, false) => PHASE_GATHER,
                _ => return None,
            };
            if phase < next {
                return None;
            }
            let copies_own = match step.flags & STEP_EACH {
                0 => phase == PHASE_SEND && step.dests & own != 0,
                _ => (step.sources | step.dests) & own != 0,
            };
            phases[PHASE_OWN].repeat |= u32::from(copies_own);
            (phases[phase], next) = (step, phase + 1);
        }
        Some(phases)
    }

    /// Whether a plan whose steps are its [`Self::phases`] is a one-shot all-reduce or barrier with
    /// at most one word for each of this many lanes, which suits the quick attempt.
    pub fn is_quick_sum(&self, lanes: u32) -> bool {
        self.task.chunks == 1
            && self.reads == self.writes
            && self.steps[PHASE_GATHER].repeat == 0
            && self.task.tile_bytes <= 8 * lanes
    }

    /// Whether a sum that has made its offers suits the quick attempt in place.
    pub fn is_quick_in_place(&self) -> bool {
        self.in_place.repeat > 0
            && self.afterwards.repeat == 0
            && matches!(self.task.ranks, 2 | 4 | 8)
            && self.is_aligned_to(16)
            && self.task.chunk_bytes <= PIECE_BYTES.into()
            && self.has_first_channels()
    }

    fn has_first_channels(&self) -> bool {
        self.channels.nth(self.channels.count() - 1) < self.channels.count()
    }
}

impl Transfer {
    /// Whether each channel has one tile of lines, which a wave can hold and is aligned to 4
    /// bytes. That suits the quick attempt.
    pub fn is_quick(&self) -> bool {
        self.what & WHAT_LINES != 0
            && self.tile_bytes <= RUN_BYTES
            && self.bytes <= u64::from(self.channels * self.tile_bytes)
            && (self.input | self.output | self.bytes).is_multiple_of(4)
    }
}
