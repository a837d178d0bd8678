//! What an algorithm sees: ranks, sets of ports, and verbs that add steps.

use crate::{
    Operator,
    descriptor::{Epilogue, Form, Step, StepFlags, Wire, Work},
    signature::Signature,
    tuning::Agreement,
};

/// The last fold of a reduction.
pub(super) const COMPLETE: StepFlags =
    StepFlags::REDUCE.union(StepFlags::FINISH).union(StepFlags::EPILOGUE);

pub(super) struct Plan<'a> {
    pub signature: Signature,
    pub rank: u32,
    pub ranks: u32,
    pub own: u16,
    pub previous: u16,
    pub next: u16,
    /// With `peers` and `root`, only for plans that name every rank.
    pub all: u16,
    pub peers: u16,
    pub root: u16,
    pub answers: bool,
    /// Of the steps to come, for what peers send and for what they are sent.
    pub incoming: Wire,
    pub outgoing: Wire,
    work: &'a mut Work,
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(agreed: &Agreement, rank: u32, signature: Signature, work: &'a mut Work) -> Self {
        let ranks = agreed.ranks;
        let (port, ports) = if agreed.all_pairs() { (rank, ranks) } else { (1, 3) };
        let (own, all) = (1 << port, u16::MAX >> (16 - ports));
        (work.own, work.ports, work.form) = (port as u16, ports, Form::Phased);
        (work.reads, work.writes, work.step_count) = (0, 0, 0);
        (work.phases, work.in_place, work.afterwards) = Default::default();
        Self {
            signature,
            rank,
            ranks,
            own,
            previous: 1 << (if port == 0 { ports } else { port } - 1),
            next: 1 << (if port + 1 == ports { 0 } else { port + 1 }),
            all,
            peers: all & !own,
            root: 1 << (signature.root % 16),
            answers: agreed.tuning.answers_in_slot,
            incoming: Wire::Elements,
            outgoing: Wire::Elements,
            work,
        }
    }

    pub fn is_root(&self) -> bool {
        self.rank == self.signature.root
    }

    /// The rank, and so the chunk, this many places back on the ring.
    pub fn behind(&self, places: u32) -> u32 {
        (self.rank + self.ranks - places % self.ranks) % self.ranks
    }

    pub fn has_epilogue(&self) -> bool {
        self.work.task.epilogue != Epilogue::default()
    }

    /// The first phase: copies a chunk of the input to these ports.
    #[inline]
    pub fn send(&mut self, dests: u16, chunk: u32) {
        self.work.phases.send = self.add(1, self.own, dests, chunk, StepFlags::empty());
    }

    /// The same, with its own chunk for each port.
    #[inline]
    pub fn scatter(&mut self, dests: u16) {
        self.work.phases.send = self.add(1, 0, dests, 0, StepFlags::EACH);
    }

    /// The second phase.
    #[inline]
    pub fn fold(&mut self, sources: u16, dests: u16, chunk: u32, flags: StepFlags) {
        let step = self.add(1, sources, dests, chunk, flags);
        if sources & self.peers == 0 {
            self.work.form = Form::Steps;
        } else if step.flags.contains(StepFlags::REDUCE) {
            self.work.phases.fold = step;
        } else {
            self.work.phases.gather = step;
        }
    }

    /// The third phase: copies a chunk from one port to the output.
    #[inline]
    pub fn receive(&mut self, source: u16, chunk: u32) {
        self.work.phases.gather = self.add(1, source, self.own, chunk, StepFlags::empty());
    }

    /// The same, with its own chunk from each port.
    #[inline]
    pub fn gather(&mut self, sources: u16, flags: StepFlags) {
        self.work.phases.gather = self.add(1, sources, 0, 0, StepFlags::EACH | flags);
    }

    /// A whole plan: every rank sends its input to every other, and folds them all.
    #[inline]
    pub fn swap(&mut self) {
        self.work.form = Form::Swap;
        self.send(self.peers, 0);
        self.fold(self.all, self.own, 0, COMPLETE);
    }

    /// A step of a plan that has no phases.
    #[inline]
    pub fn step(&mut self, sources: u16, dests: u16, chunk: u32, flags: StepFlags) {
        self.repeat(1, sources, dests, chunk, flags);
    }

    #[inline]
    pub fn repeat(&mut self, repeat: u32, sources: u16, dests: u16, chunk: u32, flags: StepFlags) {
        self.work.form = Form::Steps;
        self.add(repeat, sources, dests, chunk, flags);
    }

    /// The step that replaces the others when every rank's buffers are registered.
    pub fn in_place(&mut self, sources: u16, dests: u16, flags: StepFlags) {
        self.work.in_place = self.make((self.ranks > 1).into(), sources, dests, self.rank, flags);
    }

    /// The step that follows it, on the chunks that these ports have written to the output.
    pub fn afterwards(&mut self, sources: u16, flags: StepFlags) {
        self.work.afterwards = self.make(1, sources, 0, 0, StepFlags::EACH | flags);
    }

    /// A step that would move nothing is left out, and does not repeat.
    #[inline]
    fn add(&mut self, repeat: u32, sources: u16, dests: u16, chunk: u32, flags: StepFlags) -> Step {
        let idle = if flags.contains(StepFlags::EACH) { sources | dests == 0 } else { dests == 0 };
        if repeat == 0 || idle {
            return Step::default();
        }
        let step = self.make(repeat, sources, dests, chunk, flags);
        let work = &mut *self.work;
        work.steps[usize::from(work.step_count)] = step;
        work.step_count += 1;
        work.reads |= sources & !self.own;
        work.writes |= dests & !self.own;
        step
    }

    /// Drops the flags that mean nothing in this call, so that a fold of one source is a copy.
    #[inline]
    fn make(
        &self,
        repeat: u32,
        sources: u16,
        dests: u16,
        chunk: u32,
        mut flags: StepFlags,
    ) -> Step {
        let operator = self.signature.operator;
        if !self.has_epilogue() {
            flags -= StepFlags::EPILOGUE;
        }
        if operator != Operator::Avg {
            flags -= StepFlags::FINISH;
        }
        let among = |ports: u16, wire| if ports & !self.own != 0 { wire } else { Wire::Elements };
        let (incoming, outgoing) = (among(sources, self.incoming), among(dests, self.outgoing));
        let scaled = operator == Operator::PreMulSum
            && (sources == self.own || !flags.contains(StepFlags::PARTIAL));
        let changes = scaled
            || flags.intersects(StepFlags::EPILOGUE | StepFlags::FINISH)
            || (incoming, outgoing) != (Wire::Elements, Wire::Elements);
        if sources.is_power_of_two() && !changes {
            flags -= StepFlags::REDUCE;
        }
        Step { sources, dests, flags, incoming, outgoing, chunk, repeat }
    }
}
