//! How a dispatch or a combine is cut.
//!
//! A dispatch needs no exchange of counts ahead of it. Each job's first step tells each peer how
//! many rows it gets in all, and their cumsum is where each source's rows start.

use core::ops::Range;

pub use crate::experts::Layout;
use crate::{
    descriptor::{
        Field, KIND_LINES, Link, MAX_CELL, MAX_SIMPLE_CAPACITY, RUN_BYTES, Routed, SMALL_PORTS,
    },
    signature::Signature,
    tuning::{Agreement, Reach},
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

/// What a wave holds of each rank's row at a time, if the rows travel as lines.
fn strip_bytes(ranks: u32) -> u32 {
    RUN_BYTES / ranks.next_power_of_two().clamp(2, SMALL_PORTS)
}

impl Field {
    fn is_aligned_to(&self, unit: u64) -> bool {
        (self.input | self.output | u64::from(self.bytes)).is_multiple_of(unit)
    }
}

impl Routed {
    pub fn jobs(&self) -> u32 {
        self.groups * self.pieces
    }

    /// Whether it has few ranks, one round, aligned buffers and no second strip of lines.
    pub fn is_simple(&self, wave: u32) -> bool {
        let strip = strip_bytes(self.ranks).max(8 * wave);
        let fits = match self.kind & KIND_LINES {
            0 => self.fields[0].is_aligned_to(16),
            _ => {
                self.piece_bytes.min(self.row_bytes) <= strip
                    && self.fields.iter().all(|field| field.is_aligned_to(8))
            }
        };
        self.ranks <= SMALL_PORTS
            && self.capacity <= MAX_SIMPLE_CAPACITY.min(self.groups * self.cell)
            && fits
    }

    /// Peers read what is lent in whole vectors.
    pub fn can_lend(&self) -> bool {
        self.may_lend != 0 && self.fields[0].is_aligned_to(16)
    }

    /// The values that peers may read.
    pub fn exposed(&self) -> Range<u64> {
        let rows = if self.counts != 0 { self.tokens } else { self.ranks * self.capacity };
        let Field { input, bytes, .. } = self.fields[0];
        input..input + u64::from(rows) * u64::from(bytes)
    }
}

impl Agreement {
    fn routed_channels(&self) -> u32 {
        let (bank, numbering) = (self.geometry.exchanges, self.geometry.collectives);
        bank.bulk_channels.min(self.tuning.bulk_channels).min(numbering.channels)
    }

    fn bulk_piece(&self, row_bytes: u32) -> u32 {
        let even = row_bytes.div_ceil(self.routed_channels()).next_multiple_of(16);
        even.max(4 * self.tuning.line_tile)
    }

    fn cell_tokens(&self, capacity: u32) -> u32 {
        /// A combine finds its rows by the cells of its dispatch, whose rows may be shorter. So
        /// cells go by this length of row, and not by the real one.
        const USUAL_ROW_BYTES: u32 = 16 << 10;
        let piece = self.bulk_piece(USUAL_ROW_BYTES);
        let longest = (self.geometry.exchanges.bulk_bytes / piece).clamp(1, MAX_CELL);
        let even = capacity.div_ceil((self.routed_channels() * piece / USUAL_ROW_BYTES).max(1));
        even.next_power_of_two().min(1 << longest.ilog2())
    }

    /// The pieces in which rows of single tokens travel as lines, if they do.
    fn line_piece(&self, capacity: u32, row_bytes: u32, could_lend: bool) -> Option<u32> {
        let (bank, strip) = (&self.geometry.exchanges, strip_bytes(self.ranks));
        let longest = self.bulk_piece(row_bytes).min(bank.bulk_bytes);
        // With shorter ones, it would take a second round.
        let shortest = row_bytes.div_ceil((self.routed_channels() / capacity).max(1));
        // The CPU stages half a run of each rank's row.
        let fits = longest.min(row_bytes) <= bank.line_bytes.min(RUN_BYTES / 2);
        let bytes = u64::from(capacity) * u64::from(row_bytes);
        let is_short = self.uses_lines(bank, bytes, self.ranks - 1, true);
        // Where fences are cheap, a loan ends sooner than a second strip.
        let loan_wins = could_lend && shortest > strip && self.fence_bytes == 0;
        (fits && is_short && !loan_wins).then(|| match self.placement.reach.is_network() {
            true => longest,
            false => longest.min(shortest.next_multiple_of(strip)),
        })
    }

    /// Writes all of `routed` but its executor and what it lends. `link` gives one of [`Self::links`].
    pub fn route(
        &self,
        rank: u32,
        call: &Routing,
        link: impl Fn(usize) -> Link,
        routed: &mut Routed,
    ) {
        let Layout { capacity, top_k, experts, .. } = Layout::from_count(call.signature.count);
        let (bank, channels) = (self.geometry.exchanges, self.routed_channels());
        let cell = self.cell_tokens(capacity);
        let (mut fields, mut row_bytes) = (call.fields, 0);
        for field in &mut fields {
            field.start = row_bytes;
            row_bytes += field.bytes.next_multiple_of(16);
        }
        let most_sent = u64::from((self.ranks - 1) * capacity) * u64::from(fields[0].bytes);
        let could_lend = self.placement.reach == Reach::Device
            && self.all_pairs()
            && most_sent >= self.tuning.pull_bytes;
        let line_piece = self.line_piece(capacity, row_bytes, could_lend).filter(|_| cell == 1);
        let piece_bytes = line_piece
            .unwrap_or_else(|| self.bulk_piece(row_bytes).min((bank.bulk_bytes / cell) & !15));
        let pieces = row_bytes.div_ceil(piece_bytes);
        let groups = (channels / pieces).clamp(1, capacity.div_ceil(cell));
        let Routing { signature, tokens, ids, counts, handle, .. } = *call;
        *routed = Routed {
            bank,
            count: signature.count,
            kind: signature.kind() | if line_piece.is_some() { KIND_LINES } else { 0 },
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
            may_lend: (could_lend && line_piece.is_none()).into(),
            lends: 0,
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
