//! How a dispatch or a combine is cut.
//!
//! A dispatch needs no exchange of counts ahead of it. Each job's first step tells each peer how
//! many rows it gets in all, and their cumsum is where each source's rows start.

pub use crate::experts::Layout;
use crate::{
    descriptor::{Field, KIND_LINES, Link, MAX_CELL, RUN_BYTES, Routed},
    signature::Signature,
    tuning::Agreement,
};

/// One rank's dispatch or combine. Its arguments have been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Routing {
    pub signature: Signature,
    pub tokens: u32,
    pub ids: u64,
    pub counts: u64,
    pub handle: u64,
    /// Their starts are the planner's to fill in.
    pub fields: [Field; 4],
}

impl Routing {
    /// The address and the size of each buffer that it writes.
    pub fn results(&self, ranks: u32) -> impl Iterator<Item = (u64, u64)> + use<> {
        let (ranks, capacity) =
            (u64::from(ranks), u64::from(Layout::from_count(self.signature.count).capacity));
        let dispatches = self.counts != 0;
        let rows = if dispatches { ranks * capacity } else { self.tokens.into() };
        let tables = [(self.counts, 4 * (ranks + 1)), (self.handle, 4 * ranks * (capacity + 1))];
        let fields = self.fields.map(|field| (field.output, rows * u64::from(field.bytes)));
        fields.into_iter().chain(tables.into_iter().filter(move |_| dispatches))
    }
}

impl Agreement {
    /// Writes all of `routed` but its executor. `link` gives one of [`Self::links`].
    pub fn route(
        &self,
        rank: u32,
        call: &Routing,
        link: impl Fn(usize) -> Link,
        routed: &mut Routed,
    ) {
        /// A combine finds its rows by the cells of its dispatch, whose rows may be shorter. So
        /// cells go by this length of row, and not by the real one.
        const USUAL_ROW_BYTES: u32 = 16 << 10;
        let Layout { capacity, top_k, experts, .. } = Layout::from_count(call.signature.count);
        let (bank, numbering) = (self.geometry.exchanges, self.geometry.collectives);
        let channels = bank.bulk_channels.min(self.tuning.bulk_channels).min(numbering.channels);
        let piece_of =
            |row: u32| row.div_ceil(channels).next_multiple_of(16).max(4 * self.tuning.line_tile);
        let usual_piece = piece_of(USUAL_ROW_BYTES);
        let longest = (bank.bulk_bytes / usual_piece).clamp(1, MAX_CELL);
        let even = capacity.div_ceil((channels * usual_piece / USUAL_ROW_BYTES).max(1));
        let cell = even.next_power_of_two().min(1 << longest.ilog2());

        let (mut fields, mut row_bytes) = (call.fields, 0);
        for field in &mut fields {
            field.start = row_bytes;
            row_bytes += field.bytes.next_multiple_of(16);
        }
        let piece_bytes = piece_of(row_bytes).min((bank.bulk_bytes / cell) & !15);
        let pieces = row_bytes.div_ceil(piece_bytes);
        let groups = (channels / pieces).clamp(1, capacity.div_ceil(cell));
        // A wave holds half a run of each of several rows.
        let lines = cell == 1
            && piece_bytes.min(row_bytes) <= bank.line_bytes.min(RUN_BYTES / 2)
            && self.uses_lines(
                &bank,
                u64::from(capacity) * u64::from(row_bytes),
                self.ranks - 1,
                true,
            );
        let Routing { signature, tokens, ids, counts, handle, .. } = *call;
        *routed = Routed {
            bank,
            count: signature.count,
            kind: signature.kind() | if lines { KIND_LINES } else { 0 },
            own: rank,
            ranks: self.ranks,
            tokens,
            capacity,
            top_k,
            experts,
            expert_inverse: (1u32 << 31).div_ceil(experts / self.ranks),
            cell,
            groups,
            pieces,
            channels: channels.min(groups * pieces),
            piece_bytes,
            row_bytes,
            ids,
            counts,
            handle,
            fields,
            ..*routed
        };
        (0..self.ranks as usize).for_each(|peer| routed.links[peer] = link(peer));
        routed.links[rank as usize].tracks += self.numbering_offset(&bank);
    }
}
