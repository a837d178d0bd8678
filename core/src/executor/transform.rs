//! What a step does to the data of one tile, wherever the peers' part of it lies.

use super::{Machine, ports, scalar_at, staging, step::Channel};
use crate::{
    DataType, Operator,
    descriptor::{
        MAX_PORTS, Offer, STEP_BIAS, STEP_EACH, STEP_FINISH, STEP_PARTIAL, STEP_REDUCE, Step, Task,
        WHAT_OPERATOR_SHIFT, WHAT_TYPE_SHIFT,
    },
    fold::{Fold, Source},
};

/// Where one step reads and writes the ports of its peers.
pub(super) trait Places {
    fn source(&self, machine: &mut impl Machine, port: usize) -> u64;
    fn dest(&self, machine: &mut impl Machine, port: usize) -> u64;
}

/// The peers' own buffers, from these offsets on.
struct Offered<'a> {
    offers: &'a [Offer],
    input: u64,
    output: u64,
}

impl Places for Offered<'_> {
    fn source(&self, _: &mut impl Machine, port: usize) -> u64 {
        self.offers[port].input + self.input
    }

    fn dest(&self, _: &mut impl Machine, port: usize) -> u64 {
        self.offers[port].output + self.output
    }
}

/// One tile of the rank's output, in which each peer has written the chunk with its number.
struct Written<'a>(&'a Channel<'a>, u64);

impl Places for Written<'_> {
    fn source(&self, _: &mut impl Machine, port: usize) -> u64 {
        self.0.output(port as u32, self.1)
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
        let input = self.offset(self.task.input_stride, step.chunk, tile);
        let output = self.offset(self.task.output_stride, step.chunk, tile);
        self.transform(machine, step, tile, &Offered { offers, input, output });
    }

    /// Writes ones where [`Self::in_place`] has written this peer's output.
    #[cold]
    pub fn spoil(&self, machine: &mut impl Machine, step: Step, tile: u64, offer: Offer) {
        const RUN: u64 = 4096;
        let ones = staging(machine, 0);
        (0..RUN).step_by(8).for_each(|at| machine.store(ones + at, u64::MAX));
        let start = offer.output + self.offset(self.task.output_stride, step.chunk, tile);
        let bytes = self.bytes(step, self.own, tile);
        for at in (0..bytes).step_by(RUN as usize) {
            machine.copy(ones, start + at, (bytes - at).min(RUN) as usize);
        }
    }

    #[inline]
    fn offset(&self, stride: u64, chunk: u32, tile: u64) -> u64 {
        u64::from(chunk) * stride + tile * u64::from(self.task.tile_bytes)
    }

    #[inline]
    fn input(&self, chunk: u32, tile: u64) -> u64 {
        self.task.input + self.offset(self.task.input_stride, chunk, tile)
    }

    #[inline]
    fn output(&self, chunk: u32, tile: u64) -> u64 {
        self.task.output + self.offset(self.task.output_stride, chunk, tile)
    }

    /// How much of this tile a port moves.
    #[inline]
    pub fn bytes(&self, step: Step, port: usize, tile: u64) -> u64 {
        let Task { chunk_bytes, total_bytes, tile_bytes, .. } = *self.task;
        let chunk = if step.flags & STEP_EACH != 0 { port as u64 } else { step.chunk.into() };
        let in_chunk = total_bytes.saturating_sub(chunk * chunk_bytes).min(chunk_bytes);
        in_chunk.saturating_sub(tile * u64::from(tile_bytes)).min(tile_bytes.into())
    }

    #[inline]
    pub fn data_type(&self) -> DataType {
        DataType::from_code(self.task.what >> WHAT_TYPE_SHIFT & 15).expect("planned from a type")
    }

    #[inline(always)]
    pub fn transform(&self, machine: &mut impl Machine, step: Step, tile: u64, at: &impl Places) {
        if step.flags & STEP_REDUCE != 0 {
            return self.reduce(machine, step, tile, at);
        }
        if step.flags & STEP_BIAS != 0 {
            return self.gather_biased(machine, step.sources, tile, at);
        }
        let (own, each) = (1 << self.own, step.flags & STEP_EACH != 0);
        let moved = if each { step.sources | step.dests } else { step.dests };
        if moved & own != 0 {
            self.pass_on(machine, step, self.own, tile, at);
        }
        for port in ports(moved & !own) {
            self.pass_on(machine, step, port, tile, at);
        }
    }

    #[inline(never)]
    fn gather_biased(&self, machine: &mut impl Machine, sources: u16, tile: u64, at: &impl Places) {
        let (dests, flags) = (1 << self.own, STEP_REDUCE | STEP_PARTIAL | STEP_BIAS);
        for port in ports(sources) {
            let step = Step { sources: 1 << port, dests, flags, chunk: port as u32, repeat: 1 };
            self.reduce(machine, step, tile, at);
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
        let (source, chunk) = match step.flags & STEP_EACH != 0 {
            true => (port, port as u32),
            false => (step.sources.trailing_zeros() as usize, step.chunk),
        };
        let peers = !(1 << self.own);
        let (reads, writes) =
            (step.sources & peers & 1 << source != 0, step.dests & peers & 1 << port != 0);
        let from = if reads { at.source(machine, source) } else { self.input(chunk, tile) };
        let to = if writes { at.dest(machine, port) } else { self.output(chunk, tile) };
        match self.bytes(step, port, tile) as usize {
            bytes if bytes == 0 || from == to => {}
            bytes if writes && !reads => machine.send(from, to, bytes),
            bytes => machine.copy(from, to, bytes),
        }
    }

    #[inline(always)]
    fn reduce(&self, machine: &mut impl Machine, step: Step, tile: u64, at: &impl Places) {
        let (task, own) = (self.task, 1 << self.own);
        let has = |flag: u32| step.flags & flag != 0;
        let operator = Operator::from_code(task.what >> WHAT_OPERATOR_SHIFT & 7);
        let operator = operator.expect("planned from an operator");
        let mut sources = heapless::Vec::<_, MAX_PORTS>::new();
        for port in ports(step.sources) {
            let is_own = port == self.own;
            let scaled = operator == Operator::PreMulSum && (is_own || !has(STEP_PARTIAL));
            sources.extend([Source {
                address: if is_own {
                    self.input(step.chunk, tile)
                } else {
                    at.source(machine, port)
                },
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
            divisor: has(STEP_FINISH).then_some(task.ranks),
            copies: &copies,
            output: (step.dests & own != 0).then(|| self.output(step.chunk, tile)),
            bias: has(STEP_BIAS)
                .then(|| task.bias + self.offset(task.output_stride, step.chunk, tile)),
            bytes: self.bytes(step, self.own, tile) as usize,
        };
        if fold.bytes > 0 {
            machine.fold(&fold);
        }
    }
}
