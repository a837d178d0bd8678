//! The form in which the kernel for small messages takes a plan.

use crate::descriptor::{
    MAX_STEPS, PHASE_FOLD, PHASE_GATHER, PHASE_OWN, PHASE_SEND, SMALL_RANKS, STEP_BIAS, STEP_EACH,
    STEP_FOLLOW, STEP_KEEP, STEP_REDUCE, Step, WHAT_LINES, Work,
};

impl Work {
    /// The steps at their `PHASE_` places, if the plan is one send, one fold and one gather at
    /// most, over lines, with one tile of whole aligned words for each channel.
    pub fn phases(&self) -> Option<[Step; MAX_STEPS]> {
        let task = &self.task;
        let places = task.input | task.output | task.bias | task.chunk_bytes | task.total_bytes;
        let fits = task.what & WHAT_LINES != 0
            && (2..=SMALL_RANKS).contains(&task.ranks)
            && self.in_place.repeat == 0
            && self.tiles == self.channels.count().into()
            && self.channels.nth(self.channels.count() - 1) < self.channels.count()
            && places.is_multiple_of(8);
        if !fits {
            return None;
        }
        let own = 1 << self.own;
        let (mut phases, mut next) = ([Step::default(); MAX_STEPS], PHASE_SEND);
        for mut step in self.steps[..self.step_count.into()].iter().copied() {
            if step.flags & STEP_FOLLOW != 0 {
                step = Step {
                    sources: self.reads,
                    dests: 0,
                    flags: STEP_EACH | STEP_BIAS,
                    chunk: 0,
                    repeat: 1,
                };
            }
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
}
