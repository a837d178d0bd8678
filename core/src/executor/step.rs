//! One step on one tile: check that it can run, move the data, tell the peers.

use super::{Machine, Stall, join, load_flagged, ports, split, store_flagged};
use crate::{
    DataType, Operator,
    descriptor::{
        Bank, Link, MAX_PORTS, Offer, STEP_BIAS, STEP_EACH, STEP_FINISH, STEP_KEEP, STEP_PARTIAL,
        STEP_REDUCE, Step, Task, Track, WHAT_LINES, WHAT_OPERATOR_SHIFT, WHAT_TYPE_SHIFT,
    },
    fold::{Fold, Source},
    layout::{MAX_LINE_BYTES, step_after},
    signature,
};

/// One channel of one call.
pub(super) struct Channel<'a> {
    pub bank: &'a Bank,
    pub index: u32,
    pub links: &'a [Link],
    pub own: usize,
    pub task: &'a Task,
    pub sequence: u32,
}

/// Where a step reads and writes each port, and the port's premultiplier.
#[derive(Default)]
struct Places {
    from: [u64; MAX_PORTS],
    to: [u64; MAX_PORTS],
    scalars: [u64; MAX_PORTS],
}

impl Channel<'_> {
    #[inline]
    pub fn signature(&self) -> [u32; 4] {
        signature::words(self.sequence, self.task.what, self.task.count)
    }

    #[inline]
    pub fn stall(&self, port: usize, reading: bool) -> Stall {
        Stall { peer: self.links[port].rank as u32, reading, ours: self.signature(), theirs: None }
    }

    /// Fails if a peer's words name another call.
    #[inline]
    pub fn check(&self, port: usize, words: &[u32]) -> Result<(), Stall> {
        let theirs = [words[0], words[1], words[2], words[3] & 0xFFFF];
        match theirs == self.signature() {
            true => Ok(()),
            false => Err(Stall { theirs: Some(theirs), ..self.stall(port, true) }),
        }
    }

    #[inline]
    fn sent_at(&self, port: usize) -> u64 {
        self.links[port].tracks + self.bank.track(self.index)
    }

    #[inline]
    fn received_at(&self, port: usize) -> u64 {
        self.sent_at(port) + size_of::<Track>() as u64
    }

    /// The number of the next step from this port, and its header if that has come.
    #[inline]
    pub fn peek(&self, machine: &mut impl Machine, port: usize) -> (u32, Option<[u32; 6]>) {
        let step = step_after(machine.load(self.received_at(port)) as u32);
        let header = self.links[port].inbox + self.bank.header(self.index, step);
        (step, load_flagged(machine, header, step))
    }

    /// Runs the step over the FIFOs, or changes nothing.
    pub fn exchange(&self, machine: &mut impl Machine, step: Step, tile: u64) -> Result<(), Stall> {
        let (bank, peers) = (self.bank, !(1 << self.own));
        let (reads, writes) = (step.sources & peers, step.dests & peers);
        let lines = self.task.what & WHAT_LINES != 0;
        let scratch = machine.scratch();
        let staging = |index: usize| scratch + index as u64 * u64::from(MAX_LINE_BYTES);
        let mut places = Places::default();
        let mut sent = [0; MAX_PORTS];

        for port in ports(reads) {
            let (number, header) = self.peek(machine, port);
            let inbox = self.links[port].inbox;
            if lines && header.is_none() {
                // Brings the first line over along with the header.
                machine.load(inbox + bank.lines(self.index, number));
            }
            let header = header.ok_or_else(|| self.stall(port, true))?;
            self.check(port, &header)?;
            places.scalars[port] = join(header[4], header[5]);
            places.from[port] = inbox + bank.bulk(self.index, number);
            if lines {
                places.from[port] = staging(port);
                let (from, bytes) =
                    (inbox + bank.lines(self.index, number), self.bytes(step, port, tile));
                unpack(machine, from, staging(port), bytes, number)
                    .ok_or_else(|| self.stall(port, true))?;
            }
        }
        for port in ports(writes) {
            let link = &self.links[port];
            sent[port] = machine.load(self.sent_at(port)) as u32;
            // The peer's cache holds the credit, so it is fetched once for half of the slots.
            let half = bank.slots / 2;
            if sent[port] & (half - 1) == 0 {
                let credit = machine.load(link.inbox + bank.credit(self.index)) as u32;
                if sent[port].wrapping_sub(credit) > half {
                    return Err(self.stall(port, false));
                }
            }
            places.to[port] = match lines {
                true if step.flags & STEP_EACH != 0 => staging(port),
                true => staging(MAX_PORTS),
                false => link.outbox + bank.bulk(self.index, step_after(sent[port])),
            };
        }

        machine.acquire();
        let scalar = self.scalar(machine);
        places.scalars[self.own] = scalar;
        self.transform(machine, step, tile, &places);
        for port in ports(writes) {
            let number = step_after(sent[port]);
            let slot = self.links[port].outbox + bank.lines(self.index, number);
            if bank.scrubs(number) {
                (0..2 * bank.line_bytes)
                    .step_by(8)
                    .for_each(|at| machine.store(slot + u64::from(at), 0));
            }
            if lines {
                pack(machine, places.to[port], slot, self.bytes(step, port, tile), number);
            }
        }
        machine.release();

        let [sequence, what, count_low, count_high] = self.signature();
        let [scalar_low, scalar_high] = split(scalar);
        for port in ports(writes) {
            let number = step_after(sent[port]);
            let length = count_high | (self.bytes(step, port, tile).div_ceil(8) as u32) << 16;
            let header = [sequence, what, count_low, length, scalar_low, scalar_high];
            let at = self.links[port].outbox + bank.header(self.index, number);
            store_flagged(machine, at, number, header);
            count_step(machine, self.sent_at(port));
        }
        for port in ports(if step.flags & STEP_KEEP == 0 { reads } else { 0 }) {
            let received = count_step(machine, self.received_at(port));
            machine.store(self.links[port].outbox + bank.credit(self.index), received.into());
        }
        Ok(())
    }

    /// Runs the step on the peers' own buffers.
    pub fn in_place(&self, machine: &mut impl Machine, step: Step, tile: u64, offers: &[Offer]) {
        let mut places = Places::default();
        for (port, offer) in offers.iter().enumerate() {
            places.from[port] = offer.input + self.offset(self.task.input_stride, step.chunk, tile);
            places.to[port] = offer.output + self.offset(self.task.output_stride, step.chunk, tile);
        }
        self.transform(machine, step, tile, &places);
    }

    #[inline]
    fn offset(&self, stride: u64, chunk: u32, tile: u64) -> u64 {
        u64::from(chunk) * stride + tile * u64::from(self.task.tile_bytes)
    }

    /// How much of this tile a port moves.
    #[inline]
    fn bytes(&self, step: Step, port: usize, tile: u64) -> u64 {
        let Task { chunk_bytes, total_bytes, tile_bytes, .. } = *self.task;
        let chunk = if step.flags & STEP_EACH != 0 { port as u64 } else { step.chunk.into() };
        let in_chunk = total_bytes.saturating_sub(chunk * chunk_bytes).min(chunk_bytes);
        in_chunk.saturating_sub(tile * u64::from(tile_bytes)).min(tile_bytes.into())
    }

    #[inline]
    fn scalar(&self, machine: &mut impl Machine) -> u64 {
        if self.task.scalar_address == 0 {
            return self.task.scalar;
        }
        let scratch = machine.scratch() + self.own as u64 * u64::from(MAX_LINE_BYTES);
        machine.store(scratch, 0);
        copy(machine, self.task.scalar_address, scratch, self.data_type().size() as u64);
        machine.load(scratch)
    }

    #[inline]
    fn data_type(&self) -> DataType {
        DataType::from_code(self.task.what >> WHAT_TYPE_SHIFT & 15).expect("planned from a type")
    }

    #[inline]
    fn transform(&self, machine: &mut impl Machine, step: Step, tile: u64, places: &Places) {
        let task = self.task;
        let input = |chunk| task.input + self.offset(task.input_stride, chunk, tile);
        let output = |chunk| task.output + self.offset(task.output_stride, chunk, tile);
        let has = |flag: u32| step.flags & flag != 0;
        let peers = !(1 << self.own);
        if has(STEP_EACH) {
            for port in ports(step.sources | step.dests) {
                let (chunk, peer) = (port as u32, peers & 1 << port);
                let from = if step.sources & peer != 0 { places.from[port] } else { input(chunk) };
                let to = if step.dests & peer != 0 { places.to[port] } else { output(chunk) };
                copy(machine, from, to, self.bytes(step, port, tile));
            }
            return;
        }

        let bytes = self.bytes(step, self.own, tile) as usize;
        let operator = Operator::from_code(task.what >> WHAT_OPERATOR_SHIFT & 7);
        let operator = operator.expect("planned from an operator");
        let scaled = |port: usize| {
            has(STEP_REDUCE)
                && operator == Operator::PreMulSum
                && (port == self.own || !has(STEP_PARTIAL))
        };
        let sources: heapless::Vec<_, MAX_PORTS> = ports(step.sources)
            .map(|port| Source {
                address: if port == self.own { input(step.chunk) } else { places.from[port] },
                scalar: scaled(port).then_some(places.scalars[port]),
            })
            .collect();
        // Lines to all peers are packed from one staged copy.
        let mut copies = heapless::Vec::<_, MAX_PORTS>::new();
        for port in ports(step.dests & peers) {
            if copies.last() != Some(&places.to[port]) {
                copies.extend([places.to[port]]);
            }
        }
        let bias = task.bias + self.offset(task.output_stride, step.chunk, tile);
        let output = (step.dests & !peers != 0).then(|| output(step.chunk));
        let fold = Fold {
            data_type: self.data_type(),
            operator,
            sources: &sources,
            divisor: has(STEP_FINISH).then_some(task.ranks),
            copies: &copies,
            output: output.filter(|&output| has(STEP_REDUCE) || output != sources[0].address),
            bias: has(STEP_BIAS).then_some(bias),
            bytes,
        };
        if bytes > 0 {
            machine.fold(&fold);
        }
    }
}

fn copy(machine: &mut impl Machine, from: u64, to: u64, bytes: u64) {
    if from != to && bytes > 0 {
        machine.fold(&Fold {
            data_type: DataType::U8,
            operator: Operator::Sum,
            sources: &[Source { address: from, scalar: None }],
            divisor: None,
            copies: &[],
            output: Some(to),
            bias: None,
            bytes: bytes as usize,
        });
    }
}

fn pack(machine: &mut impl Machine, from: u64, lines: u64, bytes: u64, step: u32) {
    for at in (0..bytes).step_by(8) {
        let values = split(machine.load(from + at));
        store_flagged(machine, lines + 2 * at, step, values);
    }
}

fn unpack(machine: &mut impl Machine, lines: u64, to: u64, bytes: u64, step: u32) -> Option<()> {
    for at in (0..bytes).step_by(8) {
        let [low, high] = load_flagged(machine, lines + 2 * at, step)?;
        machine.store(to + at, join(low, high));
    }
    Some(())
}

/// Adds one to the steps of the track at this address, and returns them.
#[inline]
fn count_step(machine: &mut impl Machine, track: u64) -> u32 {
    let [steps, calls] = split(machine.load(track));
    let steps = steps.wrapping_add(1);
    machine.store(track, join(steps, calls));
    steps
}
