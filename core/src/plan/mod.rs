//! Algorithms, written once as steps that every executor runs.

mod call;
mod chain;
mod choice;
mod crews;
mod one_shot;
mod rails;
mod relay;
mod ring;
mod shortcuts;
mod star;
mod steps;
mod two_shot;

pub use self::call::Collective;
use self::{
    choice::{Choice, Scheme},
    steps::Plan,
};
use crate::{
    DataType, Operation, Operator,
    descriptor::{
        Bank, ChannelMask, Epilogue, Form, KIND_LINES, Link, Norm, PIECE_BYTES, Task, Transfer,
        Work,
    },
    layout::Geometry,
    signature::Signature,
    tuning::{Agreement, Cut, Tuning, even_tile, whole_rows},
};

impl Agreement {
    /// Whether this operation has a plan. The others are made of transfers or of other
    /// operations, or are routed.
    #[inline]
    pub fn plans(&self, operation: Operation) -> bool {
        match operation {
            Operation::AllToAll | Operation::Gather | Operation::Scatter => self.all_pairs(),
            Operation::AllToAllV | Operation::AllGatherV | Operation::ReduceScatterV => false,
            _ => !(operation.row().has_peer | operation.row().routes),
        }
    }

    /// How many launches the rank makes of a call that has a plan.
    #[inline]
    pub fn passes(&self, rank: u32, call: &Collective) -> u32 {
        let has_one = self.all_pairs() && self.placement.remote_links == 0;
        if has_one { 1 } else { self.passes_of(rank, call, self.choose(call).scheme) }
    }

    fn passes_of(&self, rank: u32, call: &Collective, scheme: Scheme) -> u32 {
        match (scheme, call.signature.operation) {
            (Scheme::Star, _) => star::passes(&self.placement, rank),
            (Scheme::Relay, Operation::AllGather) => relay::gathering_passes(self, rank),
            _ => 1,
        }
    }

    /// Writes one pass of this rank's plan into `work`, all but its executor and offers. `link`
    /// gives one of [`Self::links`].
    pub fn plan(
        &self,
        rank: u32,
        call: &Collective,
        link: impl FnMut(usize) -> Link,
        work: &mut Work,
    ) {
        self.write_steps(rank, call, work);
        let (ports, mut link) = (&mut work.links[..work.ports as usize], link);
        for port in ports {
            *port = Link { chunk: port.chunk, ..link(port.rank as usize) };
        }
        work.links[usize::from(work.own)].tracks += self.numbering_offset(&work.bank);
    }

    /// Whichever bank carries a call, the rank's own tracks of the collectives' bank number it.
    pub(crate) fn numbering_offset(&self, bank: &Bank) -> u64 {
        (self.geometry.collectives.tracks_offset - bank.tracks_offset).into()
    }

    fn write_steps(&self, rank: u32, call: &Collective, work: &mut Work) {
        use Operation::*;
        let Signature { operation, data_type, count, root, .. } = call.signature;
        debug_assert!(self.plans(operation));
        let Choice { scheme, wire, bank, shares, chunk, cut } = self.choose(call);
        let (inputs, outputs) = operation.extents(self.ranks, rank == root);
        let total = match operation {
            AllGather | ReduceScatter | AllToAll | Gather | Scatter => {
                count * u64::from(self.ranks)
            }
            _ => count,
        };
        let stride = |extent: u32| if shares > 1 || extent > 1 { chunk } else { 0 };
        let shift = data_type.size().ilog2();
        let (chunk_bytes, row_bytes) = (chunk << shift, call.row << shift);

        work.bank = *bank;
        work.task = Task {
            input: call.input,
            output: call.output,
            count: call.name().count,
            kind: kind(call.name(), &cut),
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
        work.continues = (call.pass + 1 < self.passes_of(rank, call, scheme)).into();
        work.norm = if work.continues == 0 { call.norm } else { Norm::default() };

        let mut plan = Plan::new(self, rank, call.signature, wire, work);
        match scheme {
            Scheme::OneShot => one_shot::plan(&mut plan),
            Scheme::TwoShot => two_shot::plan(&mut plan),
            Scheme::Ring => ring::plan(&mut plan, wire),
            Scheme::Chain => chain::plan(&mut plan, wire, shares),
            Scheme::Relay if operation == AllGather => relay::all_gather(&mut plan, call.pass),
            Scheme::Relay => relay::broadcast(&mut plan, shares),
            Scheme::Star => star::plan(&mut plan, wire, call.pass),
        }
        let tuning = self.tuning_in_place(work);
        let is_hot = matches!(operation, AllReduce | AllReduceNorm) && call.signature.is_hot();
        let least = match work.form {
            Form::Swap if is_hot => tuning.pull_bytes,
            Form::Phased if is_hot => tuning.hot_in_place_bytes,
            _ => tuning.in_place_bytes,
        };
        // An offer carries no premultiplier and no extents, and peers would write over a bias in
        // the output.
        if chunk_bytes.saturating_mul(work.partners.count_ones().into()) < least
            || call.signature.operator == Operator::PreMulSum
            || call.extents != 0
            || wire.is_packed()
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

    /// The bank of the sends between two ranks.
    #[inline]
    pub fn transfer_bank(&self, rank: u32, peer: u32) -> &Bank {
        let near =
            self.geometry.near.as_ref().filter(|_| self.is_near(rank as usize, peer as usize));
        near.unwrap_or(&self.geometry.transfers)
    }

    /// One message of `operation`, which is `Send` at both ends of a plain transfer.
    pub fn transfer(
        &self,
        [rank, peer]: [u32; 2],
        operation: Operation,
        data_type: DataType,
        count: u64,
    ) -> Transfer {
        match operation == Operation::Send && self.is_near(rank as usize, peer as usize) {
            true => self.within_node().cut_transfer(operation, data_type, count),
            false => self.cut_transfer(operation, data_type, count),
        }
    }

    fn cut_transfer(&self, operation: Operation, data_type: DataType, count: u64) -> Transfer {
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
