//! What an algorithm sees: ranks, sets of ports, and verbs that add steps.

use core::ops::Range;

use crate::{
    Operator,
    descriptor::{Course, Epilogue, Form, KIND_LINES, Link, Step, StepFlags, Wire, Work},
    signature::Signature,
    tuning::Agreement,
};

pub(super) const COPY: StepFlags = StepFlags::empty();
/// The last fold of a reduction.
pub(super) const COMPLETE: StepFlags =
    StepFlags::REDUCE.union(StepFlags::FINISH).union(StepFlags::EPILOGUE);
/// Passes on a peer's finished value, which the output gets through the epilogue.
pub(super) const DELIVER: StepFlags =
    StepFlags::REDUCE.union(StepFlags::PARTIAL).union(StepFlags::EPILOGUE);

pub(super) fn unless(ends: bool, ports: u16) -> u16 {
    if ends { 0 } else { ports }
}

pub(super) struct Plan<'a> {
    pub agreed: &'a Agreement,
    pub signature: Signature,
    pub rank: u32,
    pub ranks: u32,
    /// Of the ports that have been named.
    pub own: u16,
    pub all: u16,
    pub peers: u16,
    /// Of the steps to come, for what peers send and for what they are sent.
    pub incoming: Wire,
    pub outgoing: Wire,
    /// It takes the place of both.
    packing: Option<Wire>,
    work: &'a mut Work,
}

impl<'a> Plan<'a> {
    #[inline]
    pub fn new(
        agreed: &'a Agreement,
        rank: u32,
        signature: Signature,
        wire: Wire,
        work: &'a mut Work,
    ) -> Self {
        (work.reads, work.writes, work.step_count, work.form) = (0, 0, 0, Form::Phased);
        (work.phases, work.in_place, work.afterwards, work.course) = Default::default();
        let (ranks, (own, all, peers, incoming, outgoing)) = (agreed.ranks, Default::default());
        let packing = wire.is_packed().then_some(wire);
        Self { agreed, signature, rank, ranks, own, all, peers, incoming, outgoing, packing, work }
    }

    /// Gives these ranks a port each, in the order in which steps fold them. Each has the chunk of
    /// its number.
    #[inline]
    pub fn name(&mut self, ranks: impl Iterator<Item = u32>) {
        let mut ports = 0;
        for rank in ranks {
            self.work.links[ports] = Link { rank, chunk: rank, ..Link::default() };
            if rank == self.rank {
                (self.work.own, self.own) = (ports as u16, 1 << ports);
            }
            ports += 1;
        }
        (self.work.ports, self.all) = (ports as u32, u16::MAX >> (16 - ports));
        self.peers = self.all & !self.own;
    }

    /// The ports of those among these ranks that have one.
    #[inline]
    pub fn ports(&self, ranks: Range<u32>) -> u16 {
        let links = self.work.links[..self.work.ports as usize].iter().enumerate();
        links.map(|(port, link)| u16::from(ranks.contains(&link.rank)) << port).sum()
    }

    #[inline]
    pub fn port(&self, rank: u32) -> u16 {
        self.ports(rank..rank + 1)
    }

    /// Gives these ports the chunks that follow from their ranks.
    pub fn set_chunks(&mut self, ports: u16, chunk: impl Fn(u32) -> u32) {
        let links = self.work.links.iter_mut().enumerate();
        for (_, link) in links.filter(|(port, _)| ports >> port & 1 != 0) {
            link.chunk = chunk(link.rank);
        }
    }

    /// Makes the output this pass's input too.
    pub fn read_output(&mut self) {
        let task = &mut self.work.task;
        (task.input, task.input_stride) = (task.output, task.output_stride);
    }

    /// Ends a plan whose steps are more than phases, whichever verbs made them.
    pub fn run_as(&mut self, course: Course) {
        let work = &mut *self.work;
        let steps = &work.steps[..work.step_count.into()];
        let lags = steps.iter().any(|step| step.flags.contains(StepFlags::LATE));
        let rounds = work.tiles.div_ceil(work.channels.count().into()) * u64::from(course.laps);
        let lag = if lags { rounds.min(course.lag.into()) as u32 } else { 0 };
        (work.form, work.course) = (Form::Steps, Course { lag, ..course });
    }

    pub fn is_root(&self) -> bool {
        self.rank == self.signature.root
    }

    pub fn uses_lines(&self) -> bool {
        self.work.task.kind & KIND_LINES != 0
    }

    pub fn has_epilogue(&self) -> bool {
        self.work.task.epilogue != Epilogue::default()
    }

    /// The first phase: copies a chunk of the input to these ports.
    #[inline]
    pub fn send(&mut self, dests: u16, chunk: u32) {
        self.work.phases.send = self.add(1, self.own, dests, chunk, COPY);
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
        self.work.phases.gather = self.add(1, source, self.own, chunk, COPY);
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
        self.work.partners = self.peers.into();
    }

    /// In place, each of two ranks folds both inputs. With more, that would load the links too much.
    pub fn pull(&mut self) {
        // The peer reads the input while the output is written.
        if self.ranks == 2 && self.work.task.input != self.work.task.output {
            self.in_place(self.all, self.own, COMPLETE);
            self.work.in_place.chunk = 0;
        }
    }

    /// Lets the steps read one chunk in these ports' inputs and write it to those ports' outputs,
    /// when all their buffers are registered. Each of them must carry a chunk in the same way.
    pub fn visit(&mut self, sources: u16, dests: u16, chunk: u32) {
        self.work.in_place = Step { sources, dests, chunk, repeat: 1, ..Step::default() };
        self.work.partners = (sources & !self.own).into();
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
        if !self.has_epilogue() || (dests & self.own == 0 && !flags.contains(StepFlags::EACH)) {
            flags -= StepFlags::EPILOGUE;
        }
        if operator != Operator::Avg {
            flags -= StepFlags::FINISH;
        }
        let among = |ports: u16, wire| {
            if ports & !self.own != 0 { self.packing.unwrap_or(wire) } else { Wire::Elements }
        };
        let (incoming, outgoing) = (among(sources, self.incoming), among(dests, self.outgoing));
        let scaled = operator == Operator::PreMulSum
            && (sources == self.own || !flags.contains(StepFlags::PARTIAL));
        let changes = scaled
            || flags.intersects(StepFlags::EPILOGUE | StepFlags::FINISH)
            || (incoming, outgoing) != (Wire::Elements, Wire::Elements);
        if self.packing.is_some() && !flags.contains(StepFlags::EACH) {
            flags |= StepFlags::REDUCE;
        } else if sources.is_power_of_two() && !changes {
            flags -= StepFlags::REDUCE;
        }
        Step { sources, dests, flags, incoming, outgoing, chunk, repeat }
    }
}
