//! Algorithms, written once as steps that every executor runs.

mod one_shot;
mod ring;
mod shortcuts;
mod steps;
mod two_shot;

use core::ops::Range;

use self::steps::Plan;
use crate::{
    DataType, Operation, Operator,
    descriptor::{
        Bank, ChannelMask, Epilogue, KIND_LINES, PIECE_BYTES, SMALL_PORTS, Task, Transfer, Wire,
        Work,
    },
    layout::Geometry,
    signature::Signature,
    tuning::{Agreement, Algorithm, Cut, Tuning, even_tile, whole_rows},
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
    pub epilogue: Epilogue,
    pub scalar: u64,
    pub scalar_address: u64,
    /// No tile or chunk splits a run of this many elements. It divides the count, fits a bulk slot,
    /// and is the same on every rank.
    pub row: u32,
    /// As in [`Task`], for an operation with a chunk for each rank. The count is then a capacity.
    pub extents: u64,
}

impl Collective {
    /// A call with nothing but its two buffers.
    #[inline]
    pub fn new(signature: Signature, input: u64, output: u64) -> Self {
        let (epilogue, scalar, scalar_address, extents) = Default::default();
        Self { signature, input, output, epilogue, scalar, scalar_address, row: 1, extents }
    }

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
        let simple = self.ranks <= SMALL_PORTS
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
        let (ranks, shift) = (u64::from(self.ranks), data_type.size().ilog2());
        let (chunk, total) = match operation {
            AllGather | ReduceScatter | AllToAll | Gather | Scatter => (count, count * ranks),
            _ if shared => {
                let share = bytes.div_ceil(ranks).next_multiple_of(CHUNK_ALIGNMENT) >> shift;
                (share.next_multiple_of(call.row.into()), count)
            }
            _ => (count, count),
        };
        let stride = |extent: u32| if shared || extent > 1 { chunk } else { 0 };
        let (chunk_bytes, row_bytes) = (chunk << shift, call.row << shift);
        let fan_out = if algorithm == Algorithm::Ring { 1 } else { self.ranks - 1 };
        let through_root = operation.is_rooted() && algorithm == Algorithm::OneShot;
        let pairs = fan_out * if through_root { 1 } else { self.ranks };
        let wire = self.wire_for(&call.signature, algorithm);
        let slots = &Bank { bulk_bytes: bank.bulk_bytes / wire.growth(data_type), ..*bank };
        let lines =
            wire == Wire::Elements && row_bytes <= bank.line_bytes && lines(chunk_bytes, fan_out);
        let cut = self.cut(slots, chunk_bytes, row_bytes, pairs, lines);

        work.bank = *bank;
        work.task = Task {
            input: call.input,
            output: call.output,
            count,
            kind: kind(&call.signature, &cut),
            tile: cut.tile_bytes >> shift,
            chunk,
            total,
            input_stride: stride(inputs),
            output_stride: stride(outputs),
            epilogue: if operation == AllReduceBias { call.epilogue } else { Epilogue::default() },
            scalar: call.scalar,
            scalar_address: call.scalar_address,
            ranks: self.ranks,
            element_shift: shift,
            extents: call.extents,
        };
        work.output_bytes = call.output_bytes(rank, self.ranks);
        work.tiles = cut.tiles;
        work.channels = ChannelMask::first(cut.channels);

        let mut plan = Plan::new(self, rank, call.signature, work);
        match algorithm {
            Algorithm::OneShot => one_shot::plan(&mut plan),
            Algorithm::TwoShot => two_shot::plan(&mut plan),
            Algorithm::Ring => ring::plan(&mut plan, wire),
        }
        let Tuning { in_place_bytes, hot_in_place_bytes, .. } = self.tuning;
        let is_hot = operation == AllReduce && call.signature.is_hot();
        let least = if is_hot { hot_in_place_bytes } else { in_place_bytes };
        // An offer carries no premultiplier and no extents, and peers would write over a bias in
        // the output.
        if chunk_bytes.saturating_mul(fan_out.into()) < least
            || call.signature.operator == Operator::PreMulSum
            || call.extents != 0
            || (operation == AllReduceBias && call.epilogue.bias == call.output)
            || (operation == AllToAll && call.input == call.output)
        {
            work.in_place.repeat = 0;
        } else {
            let Tuning { bulk_tile, in_place_tile, .. } = self.tuning;
            let even = even_tile(chunk_bytes, cut.channels, bulk_tile, in_place_tile);
            work.in_place_tile = whole_rows(even, row_bytes, PIECE_BYTES) >> shift;
        }
    }

    /// A scan's chain runs in rank order, so unrounded sums give it the bits of any other plan.
    /// The ring that a user names rounds at each hop.
    fn wire_for(&self, call: &Signature, algorithm: Algorithm) -> Wire {
        let keeps_bits = algorithm == Algorithm::Ring
            && self.algorithm != Some(Algorithm::Ring)
            && call.operation.row().scans
            && Wire::Sums.growth(call.data_type) > 1;
        if keeps_bits { Wire::Sums } else { Wire::Elements }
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
        let cut = self.cut(bank, bytes, 1, self.ranks, self.uses_lines(bank, bytes, 1, false));
        let signature = Signature {
            sequence: 0,
            operation,
            data_type,
            operator: Operator::Sum,
            root: 0,
            count,
        };
        let Cut { tile_bytes, channels, .. } = cut;
        let kind = kind(&signature, &cut);
        Transfer { count, bytes, kind, tile_bytes, channels, ..Transfer::default() }
    }
}

fn kind(signature: &Signature, cut: &Cut) -> u32 {
    signature.kind() | if cut.lines { KIND_LINES } else { 0 }
}
