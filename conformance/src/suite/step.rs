//! One call of a case on one rank: where its buffers lie, what is in them and what must come out.

use super::places::{self, Places};
use crate::matrix::{Work, parts};
use crate::oracle::Reduction;
use crate::random::mix;
use std::ops::Range;
use wccl::{Operation, Operator};

/// Inputs repeat after this many elements, so large cases cost the oracle no more than small ones.
/// It is a prime, so that data misplaced by whole tiles does not line up.
pub const PERIOD: usize = 1021;
const GUARD_BYTES: usize = 512;
/// Elements left untouched between parts that are listed.
const GAP: usize = 3;

/// A rank's place in the communicator that runs the step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub rank: usize,
    pub size: usize,
}

/// A call with its buffers laid out. Offsets are in bytes from the start of the rank's arena.
#[derive(Clone, Debug)]
pub struct Step {
    pub work: Work,
    pub seat: Seat,
    /// Equal on all ranks of the communicator.
    pub seed: u64,
    pub send: usize,
    pub recv: usize,
    /// Or a norm's residual.
    pub bias: usize,
    pub weight: usize,
    pub scales: usize,
    pub scalar: usize,
    /// Of a dispatch or a combine, in place of those.
    pub places: Places,
    /// All of the above with their guards. It is the same on every rank.
    pub span: Range<usize>,
}

/// What a case's name does not say of a norm.
#[derive(Clone, Copy, Debug)]
pub struct NormChoices {
    pub has_residual: bool,
    pub quantises: bool,
    pub epsilon: f32,
    pub weight_offset: f32,
}

/// A run of output elements that come from a run of input elements.
pub struct Output {
    pub offset: usize,
    pub len: usize,
    /// The ranks whose inputs make it.
    pub from: Range<usize>,
    /// The index in their send buffers of its first element.
    pub first: usize,
}

/// What one rank sends another in an all-to-all-v, in elements.
pub struct Part {
    pub count: usize,
    pub send_index: usize,
    pub recv_index: usize,
}

impl Step {
    pub fn new(work: Work, seat: Seat, seed: u64, start: usize) -> Self {
        let mut end = start;
        // The next buffer, with elements of this size, takes so much room besides its guards.
        let mut reserve = |room: usize, size: usize| {
            let skew = 1 + mix(seed ^ end as u64, seat.rank as u64) as usize % 15;
            let offset = end + GUARD_BYTES + if work.misaligned { skew * size } else { 0 };
            end = (end + 2 * GUARD_BYTES + room).next_multiple_of(GUARD_BYTES);
            offset
        };
        let ([send, recv, bias, weight, scales, scalar], places) = if work.routes.is_some() {
            let places =
                places::lay_out(work, seat.size, |bytes, size| reserve(GUARD_BYTES + bytes, size));
            ([places[0], places[1], 0, 0, 0, 0], places)
        } else {
            let size = work.data_type.size();
            (Self::lay_out(work, seat, |elements| reserve((elements + 15) * size, size)), [0; _])
        };
        let span = start..end;
        Self { work, seat, seed, send, recv, bias, weight, scales, scalar, places, span }
    }

    /// Where the input, output, bias, weight, scales and scalar lie.
    fn lay_out(work: Work, seat: Seat, mut place: impl FnMut(usize) -> usize) -> [usize; 6] {
        let size = work.data_type.size();
        let (sent, received) = parts(work.operation, seat.size);
        let (send, recv) = if work.in_place {
            let whole = place(sent.max(received) * stride(work));
            let own = whole + part_start(work, seat.size, seat.rank) * size;
            let is_listed = stride(work) > work.count;
            let (sent, received) =
                if is_listed { parts(work.operation, 2) } else { (sent, received) };
            (if sent < received { own } else { whole }, if received < sent { own } else { whole })
        } else {
            (place(sent * stride(work)), place(received * stride(work)))
        };
        let bias = place(if has_addend(work) { work.count } else { 0 });
        // A scale is two elements at most, and is moved up to an aligned place.
        let [weight, scales] = match work.width {
            0 => [0; 2],
            width => [place(width), place(2 * work.count / width + 1).next_multiple_of(4)],
        };
        [send, recv, bias, weight, scales, place(1)]
    }

    /// One of `options`, chosen alike on all ranks.
    pub fn choice(&self, topic: u64, options: usize) -> usize {
        mix(!self.seed, topic) as usize % options
    }

    pub fn root(&self) -> usize {
        self.choice(0, self.seat.size)
    }

    pub fn norm(&self) -> NormChoices {
        NormChoices {
            has_residual: self.choice(1 << 20, 4) > 0,
            quantises: self.choice(2 << 20, 3) == 0,
            epsilon: [1e-6, 1e-5, 0.0][self.choice(3 << 20, 3)],
            weight_offset: self.choice(4 << 20, 2) as f32,
        }
    }

    /// The ranks that this one sends to and receives from. Sometimes that is itself.
    pub fn partners(&self) -> (usize, usize) {
        let Seat { rank, size } = self.seat;
        let shift = if self.choice(1, 8) == 0 { 0 } else { self.root().max(1) };
        ((rank + shift) % size, (rank + size - shift) % size)
    }

    /// Parts are empty, short or full, and lie out of rank order at both ends.
    pub fn part(&self, from: usize, to: usize) -> Part {
        let (most, size) = (self.work.count, self.seat.size);
        let pair = (1 << 63 | from << 32 | to << 1) as u64;
        let count = match self.choice(pair, 4) {
            _ if from == to => most,
            0 => 0,
            1 => self.choice(pair + 1, most + 1),
            _ => most,
        };
        let send_index = (from + to) % size * stride(self.work);
        Part { count, send_index, recv_index: (size - 1 - from) * stride(self.work) + 1 }
    }

    /// The count and the offset of a rank's part, where all ranks list the same.
    pub fn listed_part(&self, rank: usize) -> [usize; 2] {
        [self.part(rank, self.seat.size).count, part_start(self.work, self.seat.size, rank)]
    }

    /// A rank's factor. A graph keeps the one it was captured with, so rounds do not change it.
    pub fn scalar_of(&self, rank: usize) -> u64 {
        self.work.values.scalar(self.work.data_type, mix(self.seed, !(rank as u64)))
    }

    /// Element `index` of a rank's send buffer, or of a bias if `buffer` is beyond the ranks.
    pub fn input(&self, round: u64, buffer: usize, index: usize) -> u64 {
        let Work { values, data_type, operator, .. } = self.work;
        let position = round << 56 | (buffer * PERIOD + index % PERIOD) as u64;
        values.draw(data_type, operator.unwrap_or(Operator::Sum), self.seed ^ position)
    }

    /// The inputs of one element of an output. `values` is scratch space.
    pub fn reduction<'a>(
        &self,
        round: u64,
        output: &Output,
        index: usize,
        scalars: &'a [u64],
        values: &'a mut Vec<u64>,
    ) -> Reduction<'a> {
        values.clear();
        values
            .extend(output.from.clone().map(|rank| self.input(round, rank, output.first + index)));
        let has_bias = self.work.operation == Operation::AllReduceBias;
        let bias = has_bias.then(|| self.input(round, self.seat.size + self.seat.rank, index));
        let operator = self.work.operator.unwrap_or(Operator::Sum);
        Reduction { data_type: self.work.data_type, operator, values, scalars, bias }
    }

    /// Writes noise over the whole span, and then the inputs.
    pub fn fill(&self, round: u64, arena: &mut [u8]) {
        let (Seat { rank, size: ranks }, size) = (self.seat, self.work.data_type.size());
        let noise = mix(self.seed, round << 32 | rank as u64);
        repeat(&mut arena[self.span.clone()], 8, 61, |index| mix(noise, index as u64));
        if self.work.routes.is_some() {
            return self.fill_routed(round, arena);
        }
        let mut write = |offset: usize, len: usize, element: &dyn Fn(usize) -> u64| {
            repeat(&mut arena[offset..][..len * size], size, PERIOD, element);
        };
        let sent = parts(self.work.operation, ranks).0 * stride(self.work);
        let sent =
            if self.work.operation == Operation::AllGatherV { self.work.count } else { sent };
        write(self.send, sent, &|index| self.input(round, rank, index));
        write(self.weight, self.work.width, &|index| self.input(round, 2 * ranks, index));
        if has_addend(self.work) {
            write(self.bias, self.work.count, &|index| self.input(round, ranks + rank, index));
        }
        write(self.scalar, 1, &|_| self.scalar_of(rank));
    }

    /// All that the call may write on this rank, in the order of their offsets.
    pub fn outputs(&self) -> Vec<Output> {
        use Operation::*;
        let (Seat { rank, size }, count, root) = (self.seat, self.work.count, self.root());
        let at = |index: usize, len, from, first| Output {
            offset: self.recv + index * self.work.data_type.size(),
            len,
            from,
            first,
        };
        let whole = |from, first| vec![at(0, count, from, first)];
        let from_each = |first| (0..size).map(|p| at(p * count, count, p..p + 1, first)).collect();
        match self.work.operation {
            Reduce | Gather if rank != root => Vec::new(),
            AllReduce | AllReduceBias | AllReduceNorm | Reduce => whole(0..size, 0),
            ReduceScatter => whole(0..size, rank * count),
            Scan => whole(0..rank + 1, 0),
            ExclusiveScan => whole(0..rank, 0),
            Broadcast => whole(root..root + 1, 0),
            Scatter => whole(root..root + 1, rank * count),
            Send | Recv => whole(self.partners().1..self.partners().1 + 1, 0),
            AllGather | Gather => from_each(0),
            AllToAll => from_each(rank * count),
            AllToAllV => Vec::from_iter((0..size).rev().map(|peer| {
                let part = self.part(peer, rank);
                at(part.recv_index, part.count, peer..peer + 1, part.send_index)
            })),
            AllGatherV => Vec::from_iter((0..size).rev().map(|peer| {
                let [count, start] = self.listed_part(peer);
                at(start, count, peer..peer + 1, 0)
            })),
            ReduceScatterV => {
                let [count, start] = self.listed_part(rank);
                vec![at(0, count, 0..size, start)]
            }
            Barrier | Dispatch | Combine => Vec::new(),
            other => unreachable!("the suite lacks {other}"),
        }
    }
}

fn has_addend(work: Work) -> bool {
    matches!(work.operation, Operation::AllReduceBias | Operation::AllReduceNorm)
}

/// Elements from one peer's part of a buffer to the next.
fn stride(work: Work) -> usize {
    use Operation::*;
    work.count
        + if matches!(work.operation, AllToAllV | AllGatherV | ReduceScatterV) { GAP } else { 0 }
}

/// Parts that are listed lie out of rank order.
fn part_start(work: Work, ranks: usize, rank: usize) -> usize {
    if stride(work) > work.count {
        (ranks - 1 - rank) * stride(work) + 1
    } else {
        rank * work.count
    }
}

/// Fills `bytes` with elements of `size` bytes that repeat after `period`.
pub fn repeat(bytes: &mut [u8], size: usize, period: usize, element: impl Fn(usize) -> u64) {
    let mut done = bytes.len().min(period * size);
    for (index, slot) in bytes[..done].chunks_exact_mut(size).enumerate() {
        slot.copy_from_slice(&element(index).to_le_bytes()[..size]);
    }
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
