//! What a step does to the data of one tile, wherever the peers' part of it lies.

use super::{Channel, Machine, epilogue, ports, scalar_at, spare, staging};
use crate::{
    DataType, Operator,
    descriptor::{MAX_PORTS, Offer, Step, StepFlags},
    fold::{Fold, Source},
    signature::{data_type_of, operator_of},
};

/// Where one step reads and writes the ports of its peers.
pub(super) trait Places {
    fn source(&self, machine: &mut impl Machine, port: usize) -> u64;
    fn dest(&self, machine: &mut impl Machine, port: usize) -> u64;
}

/// The peers' own buffers, from these offsets on.
pub(super) struct Offered<'a> {
    pub offers: &'a [Offer],
    pub input: u64,
    pub output: u64,
}

impl Places for Offered<'_> {
    fn source(&self, _: &mut impl Machine, port: usize) -> u64 {
        self.offers[port].input + self.input
    }

    fn dest(&self, _: &mut impl Machine, port: usize) -> u64 {
        self.offers[port].output + self.output
    }
}

/// One tile of the rank's output, in which each peer has written its chunk.
struct Written<'a>(&'a Channel<'a>, u64);

impl Places for Written<'_> {
    fn source(&self, machine: &mut impl Machine, port: usize) -> u64 {
        let Self(channel, index) = *self;
        channel.task.output
            + channel.tile_of(machine, channel.links[port].chunk, false, index).output
    }

    fn dest(&self, machine: &mut impl Machine, port: usize) -> u64 {
        self.source(machine, port)
    }
}

impl Channel<'_> {
    /// Runs the step on what the peers have written to the output.
    pub fn afterwards(&self, machine: &mut impl Machine, step: Step, tile: u64) {
        self.transform(machine, step, tile, &Written(self, tile));
    }

    /// Runs the step on the peers' own buffers.
    pub fn in_place(&self, machine: &mut impl Machine, step: Step, tile: u64, offers: &[Offer]) {
        let own = self.tile_of(machine, step.chunk, true, tile);
        self.transform(
            machine,
            step,
            tile,
            &Offered { offers, input: own.input, output: own.output },
        );
    }

    /// Writes ones where [`Self::in_place`] has written this peer's output.
    #[cold]
    pub fn spoil(&self, machine: &mut impl Machine, step: Step, tile: u64, offer: Offer) {
        const RUN: u64 = 4096;
        let ones = staging(machine, 0);
        (0..RUN).step_by(8).for_each(|at| machine.store(ones + at, u64::MAX));
        let tile = self.tile_of(machine, step.chunk, true, tile);
        for at in (0..tile.bytes).step_by(RUN as usize) {
            machine.copy(
                ones,
                offer.output + tile.output + at,
                (tile.bytes - at).min(RUN) as usize,
            );
        }
    }

    #[inline]
    pub fn data_type(&self) -> DataType {
        data_type_of(self.task.kind).expect("planned from a type")
    }

    #[inline(always)]
    pub fn transform(&self, machine: &mut impl Machine, step: Step, tile: u64, at: &impl Places) {
        if step.flags.contains(StepFlags::REDUCE) {
            return self.reduce(machine, step, tile, at);
        }
        if step.flags.contains(StepFlags::EPILOGUE)
            || step.incoming.is_packed()
            || step.outgoing.is_packed()
        {
            return self.fold_each(machine, step, tile, at);
        }
        let (own, each) = (1 << self.own, step.flags.contains(StepFlags::EACH));
        let moved = if each { step.sources | step.dests } else { step.dests };
        if moved & own != 0 {
            self.pass_on(machine, step, self.own, tile, at);
        }
        for port in ports(moved & !own) {
            self.pass_on(machine, step, port, tile, at);
        }
    }

    /// A step that scatters to peers or gathers from them, with a fold for each.
    #[inline(never)]
    fn fold_each(&self, machine: &mut impl Machine, step: Step, tile: u64, at: &impl Places) {
        let flags = StepFlags::REDUCE | StepFlags::PARTIAL | step.flags & StepFlags::EPILOGUE;
        for port in ports(step.sources | step.dests) {
            let (peer, own, chunk) = (1 << port, 1 << self.own, self.links[port].chunk);
            let (sources, dests) = if step.sources == 0 { (own, peer) } else { (peer, own) };
            // A lap may have dropped the chunk.
            if self.tile(machine, step, port, tile).bytes > 0 {
                self.reduce(machine, Step { sources, dests, flags, chunk, ..step }, tile, at);
            }
        }
    }

    /// One port's copy, in a step that folds nothing.
    #[inline(always)]
    fn pass_on(
        &self,
        machine: &mut impl Machine,
        step: Step,
        port: usize,
        tile: u64,
        at: &impl Places,
    ) {
        let each = step.flags.contains(StepFlags::EACH);
        let source = if each { port } else { step.sources.trailing_zeros() as usize };
        let (peers, tile) = (!(1 << self.own), self.tile(machine, step, port, tile));
        let (reads, writes) =
            (step.sources & peers & 1 << source != 0, step.dests & peers & 1 << port != 0);
        let from = if reads { at.source(machine, source) } else { self.task.input + tile.input };
        let to = if writes { at.dest(machine, port) } else { self.task.output + tile.output };
        match tile.bytes as usize {
            bytes if bytes == 0 || from == to => {}
            bytes if writes && !reads => machine.send(from, to, bytes),
            bytes => machine.copy(from, to, bytes),
        }
    }

    #[inline(always)]
    fn reduce(&self, machine: &mut impl Machine, step: Step, tile: u64, at: &impl Places) {
        let (task, own, tile) =
            (self.task, 1 << self.own, self.tile(machine, step, self.own, tile));
        let has = |flag| step.flags.contains(flag);
        let operator = operator_of(task.kind).expect("planned from an operator");
        let mut sources = heapless::Vec::<_, MAX_PORTS>::new();
        for port in ports(step.sources) {
            let is_own = port == self.own;
            let is_partial =
                has(StepFlags::PARTIAL) && ports(step.sources & !own).next() == Some(port);
            let scaled = operator == Operator::PreMulSum && !is_partial;
            sources.extend([Source {
                address: if is_own { task.input + tile.input } else { at.source(machine, port) },
                scalar: scaled.then(|| machine.load(scalar_at(machine, port))),
            }]);
        }
        // Lines to all peers are packed from one staged copy.
        let mut copies = heapless::Vec::<_, MAX_PORTS>::new();
        for port in ports(step.dests & !own) {
            let dest = at.dest(machine, port);
            if copies.last() != Some(&dest) {
                copies.extend([dest]);
            }
        }
        let fold = Fold {
            data_type: self.data_type(),
            operator,
            sources: &sources,
            divisor: has(StepFlags::FINISH).then_some(task.ranks),
            copies: &copies,
            output: (step.dests & own != 0).then_some(task.output + tile.output),
            own_source: ports(step.sources).position(|port| port == self.own),
            incoming: step.incoming,
            outgoing: step.outgoing,
            bytes: tile.bytes as usize,
        };
        if has(StepFlags::EPILOGUE) {
            epilogue::fold_biased(machine, &fold, task.epilogue.bias + tile.output, spare(machine));
        } else if fold.bytes > 0 {
            machine.fold(&fold);
        }
    }
}
