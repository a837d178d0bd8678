//! Algorithms, written once as steps that every executor runs.

mod one_shot;
mod phases;
mod ring;
mod two_shot;

use core::ops::Range;

use crate::{
    DataType, Operation, Operator,
    descriptor::{
        Bank, ChannelMask, SMALL_RANKS, STEP_BIAS, STEP_EACH, STEP_FINISH, STEP_PARTIAL,
        STEP_REDUCE, Step, Task, Transfer, WHAT_LINES, Work,
    },
    layout::Geometry,
    signature::Signature,
    tuning::{Agreement, Algorithm, Tiling, Tuning, even_tile},
};

/// Shares of a buffer start at multiples of this, to keep whole cache lines together.
const CHUNK_ALIGNMENT: u64 = 128;

/// One rank's call. Its arguments have been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    /// The sequence number is the executor's to fill in.
    pub signature: Signature,
    pub input: u64,
    pub output: u64,
    pub bias: u64,
    pub scalar: u64,
    pub scalar_address: u64,
}

impl Collective {
    /// The size of this rank's output.
    #[inline]
    pub fn output_bytes(&self, rank: u32, ranks: u32) -> u64 {
        let Signature { operation, data_type, count, root, .. } = self.signature;
        count * data_type.size() as u64 * u64::from(operation.extents(ranks, rank == root).1)
    }

    /// What peers read of this rank's input, and write of its output, in a call that works in
    /// place. Either may be empty.
    #[inline]
    pub fn exposed(&self, rank: u32, ranks: u32) -> [Range<u64>; 2] {
        use Operation::*;
        let Signature { operation, data_type, count, root, .. } = self.signature;
        let (inputs, outputs) = operation.extents(ranks, rank == root);
        let bytes = count * data_type.size() as u64;
        let range = |start: u64, extent: u32| start..start + u64::from(extent) * bytes;
        let (read, written) = (
            operation != AllGather,
            matches!(operation, AllReduce | AllReduceBias | AllGather | Reduce),
        );
        [
            range(self.input, if read { inputs } else { 0 }),
            range(self.output, if written { outputs } else { 0 }),
        ]
    }
}

impl Agreement {
    /// The rank behind each port: every rank, or past 16 the previous, this and the next one.
    pub fn ports(&self, rank: u32) -> impl Iterator<Item = u32> + use<> {
        let ranks = self.ranks;
        let (first, count) = if self.all_pairs() { (0, ranks) } else { (rank + ranks - 1, 3) };
        (first..first + count).map(move |rank| rank % ranks)
    }

    /// Whether this operation has a plan. The others are made of transfers.
    #[inline]
    pub fn plans(&self, operation: Operation) -> bool {
        match operation {
            Operation::AllToAll | Operation::Gather | Operation::Scatter => self.all_pairs(),
            Operation::AllToAllV | Operation::Send | Operation::Recv => false,
            _ => true,
        }
    }

    /// Writes this rank's plan into `work`, all but its executor, links and offers.
    pub fn plan(&self, rank: u32, call: &Collective, work: &mut Work) {
        use Operation::*;
        let Signature { operation, data_type, count, root, .. } = call.signature;
        debug_assert!(self.plans(operation));
        let bytes = count * data_type.size() as u64;
        let bank = &self.geometry.collectives;
        let simple = self.ranks <= SMALL_RANKS
            && match operation {
                AllReduceBias => call.signature.is_hot() && bytes.is_multiple_of(8),
                _ => call.signature.operator != Operator::PreMulSum && bytes.is_multiple_of(4),
            };
        let lines = |bytes, fan_out| self.uses_lines(bank, bytes, fan_out, simple);
        let algorithm = match (operation, self.algorithm_for(bytes)) {
            _ if self.ranks == 1 => Algorithm::OneShot,
            (AllToAll | Gather | Scatter, _) => Algorithm::OneShot,
            (_, Algorithm::Ring) => Algorithm::Ring,
            (AllReduce | AllReduceBias, chosen) => chosen,
            (Broadcast | Reduce, _) if self.algorithm.is_none() => {
                self.rooted_algorithm(operation, bytes, lines)
            }
            (Reduce, chosen) if self.ranks > 2 => chosen,
            _ => Algorithm::OneShot,
        };
        let (inputs, outputs) = operation.extents(self.ranks, rank == root);
        let shared = match operation {
            AllReduce | AllReduceBias => algorithm != Algorithm::OneShot,
            Reduce => algorithm == Algorithm::TwoShot,
            _ => false,
        };
        let ranks = u64::from(self.ranks);
        let (chunks, chunk_bytes, total_bytes) = match operation {
            AllGather | ReduceScatter | AllToAll | Gather | Scatter => {
                (ranks, bytes, bytes * ranks)
            }
            _ if shared => (ranks, bytes.div_ceil(ranks).next_multiple_of(CHUNK_ALIGNMENT), bytes),
            _ => (1, bytes, bytes),
        };
        let stride = |extent: u32| if shared || extent > 1 { chunk_bytes } else { 0 };
        let fan_out = if algorithm == Algorithm::Ring { 1 } else { self.ranks - 1 };
        let through_root = operation.is_rooted() && algorithm == Algorithm::OneShot;
        let pairs = fan_out * if through_root { 1 } else { self.ranks };
        let tiling = self.tiling(bank, chunk_bytes, pairs, lines(chunk_bytes, fan_out));

        work.bank = self.geometry.collectives;
        work.task = Task {
            input: call.input,
            output: call.output,
            count,
            what: what(&call.signature, &tiling),
            tile_bytes: tiling.tile_bytes,
            chunk_bytes,
            total_bytes,
            input_stride: stride(inputs),
            output_stride: stride(outputs),
            bias: if operation == AllReduceBias { call.bias } else { 0 },
            scalar: call.scalar,
            scalar_address: call.scalar_address,
            ranks: self.ranks,
            chunks: chunks as u32,
        };
        work.output_bytes = call.output_bytes(rank, self.ranks);
        work.tiles = tiling.tiles;
        work.channels = ChannelMask::first(tiling.channels);

        let mut plan = Plan::new(self, rank, call.signature, work);
        match algorithm {
            Algorithm::OneShot => one_shot::plan(&mut plan),
            Algorithm::TwoShot => two_shot::plan(&mut plan),
            Algorithm::Ring => ring::plan(&mut plan),
        }
        let Tuning { in_place_bytes, hot_in_place_bytes, .. } = self.tuning;
        let is_hot = operation == AllReduce && call.signature.is_hot();
        let least = if is_hot { hot_in_place_bytes } else { in_place_bytes };
        // An offer carries no premultiplier, and peers would write over a bias in the output.
        if chunk_bytes.saturating_mul(fan_out.into()) < least
            || call.signature.operator == Operator::PreMulSum
            || (operation == AllReduceBias && call.bias == call.output)
            || (operation == AllToAll && call.input == call.output)
        {
            work.in_place.repeat = 0;
        } else {
            let Tuning { bulk_tile, in_place_tile, .. } = self.tuning;
            work.in_place_tile = even_tile(chunk_bytes, tiling.channels, bulk_tile, in_place_tile);
        }
    }

    /// Only the root's links carry a one-shot broadcast or reduce, so it pays for longer.
    fn rooted_algorithm(
        &self,
        operation: Operation,
        bytes: u64,
        lines: impl Fn(u64, u32) -> bool,
    ) -> Algorithm {
        let (peers, share) = (self.ranks - 1, bytes.div_ceil(self.ranks.into()));
        let short = bytes.saturating_mul(peers.into()) <= self.tuning.rooted_one_shot_bytes;
        match operation {
            _ if peers == 1 || lines(bytes, peers) => Algorithm::OneShot,
            // A chain moves the fewest bytes, but would not fold in rank order.
            Operation::Broadcast if !short => Algorithm::Ring,
            Operation::Reduce if !short || lines(share, peers) => Algorithm::TwoShot,
            _ => Algorithm::OneShot,
        }
    }

    /// One message of `operation`, which is `Send` at both ends of a plain transfer.
    pub fn transfer(&self, operation: Operation, data_type: DataType, count: u64) -> Transfer {
        let bytes = count * data_type.size() as u64;
        let Geometry { transfers, exchanges, .. } = self.geometry;
        let bank = &match operation {
            Operation::Send => transfers,
            // Cut as a send is, but to fit the bank that it takes.
            _ => Bank {
                channels: transfers.channels.min(exchanges.channels),
                line_bytes: transfers.line_bytes.min(exchanges.line_bytes),
                bulk_bytes: transfers.bulk_bytes.min(exchanges.bulk_bytes),
                bulk_channels: transfers.bulk_channels.min(exchanges.bulk_channels),
                ..transfers
            },
        };
        let tiling = self.tiling(bank, bytes, self.ranks, self.uses_lines(bank, bytes, 1, false));
        let signature = Signature {
            sequence: 0,
            operation,
            data_type,
            operator: Operator::Sum,
            root: 0,
            count,
        };
        let Tiling { tile_bytes, channels, .. } = tiling;
        let what = what(&signature, &tiling);
        Transfer { count, bytes, what, tile_bytes, channels, ..Transfer::default() }
    }
}

fn what(signature: &Signature, tiling: &Tiling) -> u32 {
    signature.what() | if tiling.lines { WHAT_LINES } else { 0 }
}

/// What an algorithm sees: ranks, sets of ports, and a list of steps to add to.
struct Plan<'a> {
    signature: Signature,
    rank: u32,
    ranks: u32,
    own: u16,
    previous: u16,
    next: u16,
    /// With `peers` and `root`, only for plans that name every rank.
    all: u16,
    peers: u16,
    root: u16,
    answers: bool,
    work: &'a mut Work,
}

impl<'a> Plan<'a> {
    #[inline]
    fn new(agreed: &Agreement, rank: u32, signature: Signature, work: &'a mut Work) -> Self {
        let ranks = agreed.ranks;
        let (port, ports) = if agreed.all_pairs() { (rank, ranks) } else { (1, 3) };
        let (own, all) = (1 << port, u16::MAX >> (16 - ports));
        work.own = port as u16;
        (work.reads, work.writes, work.step_count) = (0, 0, 0);
        (work.in_place, work.afterwards) = Default::default();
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
            work,
        }
    }

    fn is_root(&self) -> bool {
        self.rank == self.signature.root
    }

    /// The rank, and so the chunk, this many places back on the ring.
    fn behind(&self, places: u32) -> u32 {
        (self.rank + self.ranks - places % self.ranks) % self.ranks
    }

    #[inline]
    fn step(&mut self, sources: u16, dests: u16, chunk: u32, flags: u32) {
        self.repeat(1, sources, dests, chunk, flags);
    }

    /// Sends each port the chunk with its number.
    fn scatter(&mut self, dests: u16) {
        self.step(0, dests, 0, STEP_EACH);
    }

    /// Receives from each port the chunk with its number.
    fn gather(&mut self, sources: u16) {
        self.step(sources, 0, 0, STEP_EACH);
    }

    #[inline]
    fn repeat(&mut self, repeat: u32, sources: u16, dests: u16, chunk: u32, flags: u32) {
        let idle = if flags & STEP_EACH != 0 { sources | dests == 0 } else { dests == 0 };
        if repeat == 0 || idle {
            return;
        }
        let step = self.simplified(Step { sources, dests, flags, chunk, repeat });
        let work = &mut *self.work;
        work.steps[usize::from(work.step_count)] = step;
        work.step_count += 1;
        work.reads |= sources & !self.own;
        work.writes |= dests & !self.own;
    }

    /// The step that replaces the others when every rank's buffers are registered.
    fn in_place(&mut self, sources: u16, dests: u16, flags: u32) {
        let repeat = u32::from(self.ranks > 1);
        self.work.in_place =
            self.simplified(Step { sources, dests, flags, chunk: self.rank, repeat });
    }

    /// The step that follows it, on the chunks that these ports have written to the output.
    fn afterwards(&mut self, sources: u16, flags: u32) {
        self.work.afterwards =
            Step { sources, dests: 0, flags: STEP_EACH | flags, chunk: 0, repeat: 1 };
    }

    /// Drops the flags that mean nothing in this call, so that a fold of one source is a copy.
    #[inline]
    fn simplified(&self, mut step: Step) -> Step {
        let Signature { operation, operator, .. } = self.signature;
        if operation != Operation::AllReduceBias {
            step.flags &= !STEP_BIAS;
        }
        if operator != Operator::Avg {
            step.flags &= !STEP_FINISH;
        }
        let scaled = operator == Operator::PreMulSum
            && (step.sources == self.own || step.flags & STEP_PARTIAL == 0);
        if step.sources.is_power_of_two() && !scaled && step.flags & (STEP_BIAS | STEP_FINISH) == 0
        {
            step.flags &= !STEP_REDUCE;
        }
        step
    }
}

/// The last fold of a reduction.
const COMPLETE: u32 = STEP_REDUCE | STEP_FINISH | STEP_BIAS;
/// Passes on a finished value, of which the output gets a biased copy.
const DELIVER: u32 = STEP_REDUCE | STEP_PARTIAL | STEP_BIAS;
