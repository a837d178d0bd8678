//! What ranks agree on when they join, and the choices that follow from it for each call.

use core::ops::Range;

pub use crate::placement::Reach;
use crate::{
    descriptor::{Bank, MAX_CHANNELS, MAX_PORTS, Wire, Work},
    layout::{ARENA_BYTES, Geometry, PAGE},
    placement::Placement,
    signature::Signature,
};

const KIB: u32 = 1 << 10;
const MIB: u64 = 1 << 20;

/// How a collective is spread over the ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    OneShot,
    TwoShot,
    Ring,
}

/// The thresholds and FIFO sizes for one kind of link. Sizes on the wire are what one rank sends
/// to all its peers in one step of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// One-shot is used up to this size on the wire.
    pub one_shot_bytes: u64,
    /// The same for two ranks, where it sends no more than two-shot.
    pub pair_one_shot_bytes: u64,
    /// The same for broadcast and reduce.
    pub rooted_one_shot_bytes: u64,
    /// Lines are used up to this size on the wire.
    pub lines_bytes: u64,
    /// The same for calls that the kernel for small messages can take.
    pub simple_lines_bytes: u64,
    /// Registered buffers are used in place from this size on the wire.
    pub in_place_bytes: u64,
    /// The same for the all-reduces that have kernels of their own.
    pub hot_in_place_bytes: u64,
    /// The same for those of two ranks that are one-shot, where each reads the other's input.
    pub pull_bytes: u64,
    /// From this size on the wire, a captured sum registers its buffers for its graph. Calls that
    /// have no quick attempt in place gain only from four times as much.
    pub graph_register_bytes: u64,
    /// The smallest tiles that are worth a channel of their own.
    pub line_tile: u32,
    pub bulk_tile: u32,
    /// A larger least tile for transfers, of which a rank may have many under way at once.
    pub transfer_tile: u32,
    /// The largest tile of a call that works in place.
    pub in_place_tile: u32,
    /// Bulk tiles shrink until one step of all ranks writes no more than this, so that it is read
    /// from the cache.
    pub flight_bytes: u64,
    /// The largest slots. The arena may make them smaller.
    pub line_slot: u32,
    pub bulk_slot: u32,
    pub slots: u32,
    pub channels: u32,
    /// No more of them carry bulk.
    pub bulk_channels: u32,
    /// Whether two-shot returns each sum in the slot that its part came in, which the folding core
    /// has just fetched. That halves the traffic between caches. Kernels and proxies cannot do it.
    pub answers_in_slot: bool,
}

impl Tuning {
    pub const fn of(reach: Reach) -> Self {
        match reach {
            Reach::Device => Self {
                one_shot_bytes: 384 << 10,
                pair_one_shot_bytes: MIB,
                rooted_one_shot_bytes: 8 * MIB,
                flight_bytes: 32 * MIB,
                in_place_tile: 16 * KIB,
                transfer_tile: 16 * KIB,
                lines_bytes: 64 << 10,
                simple_lines_bytes: 3 * MIB / 2,
                in_place_bytes: 3 * MIB / 4,
                hot_in_place_bytes: 64 << 10,
                pull_bytes: 384 << 10,
                graph_register_bytes: 384 << 10,
                line_tile: 256,
                bulk_tile: 2 * KIB,
                line_slot: 2 * KIB,
                bulk_slot: 128 * KIB,
                slots: 2,
                channels: MAX_CHANNELS as u32,
                bulk_channels: u32::MAX,
                answers_in_slot: false,
            },
            Reach::Cpu => Self {
                one_shot_bytes: 16 << 10,
                pair_one_shot_bytes: 4 << 10,
                rooted_one_shot_bytes: 256 << 10,
                flight_bytes: u64::MAX,
                in_place_tile: 256 * KIB,
                transfer_tile: 16 * KIB,
                lines_bytes: 0,
                simple_lines_bytes: 0,
                in_place_bytes: 16 << 10,
                hot_in_place_bytes: 16 << 10,
                pull_bytes: 16 << 10,
                graph_register_bytes: u64::MAX,
                line_tile: 256,
                bulk_tile: 16 * KIB,
                line_slot: 256,
                bulk_slot: 128 * KIB,
                slots: 8,
                channels: 2,
                bulk_channels: u32::MAX,
                answers_in_slot: true,
            },
            Reach::Host => Self {
                one_shot_bytes: 64 << 10,
                pair_one_shot_bytes: u64::MAX,
                rooted_one_shot_bytes: 64 << 10,
                flight_bytes: u64::MAX,
                in_place_tile: 64 * KIB,
                transfer_tile: 0,
                lines_bytes: 32 << 10,
                simple_lines_bytes: 32 << 10,
                in_place_bytes: u64::MAX,
                hot_in_place_bytes: u64::MAX,
                pull_bytes: u64::MAX,
                graph_register_bytes: u64::MAX,
                line_tile: 256,
                bulk_tile: 4 * KIB,
                line_slot: 2 * KIB,
                bulk_slot: 64 * KIB,
                slots: 2,
                channels: 64,
                bulk_channels: u32::MAX,
                answers_in_slot: false,
            },
            Reach::Network => Self {
                lines_bytes: 16 << 10,
                simple_lines_bytes: 16 << 10,
                line_tile: KIB,
                bulk_tile: 16 * KIB,
                bulk_slot: 128 * KIB,
                slots: 4,
                channels: 16,
                ..Self::of(Reach::Host)
            },
            Reach::CpuNetwork => Self {
                lines_bytes: 256,
                simple_lines_bytes: 256,
                line_tile: 256,
                bulk_tile: 128 * KIB,
                line_slot: 256,
                bulk_slot: 256 * KIB,
                channels: 2,
                ..Self::of(Reach::Network)
            },
        }
    }

    /// A bank of at most `channels` channels in at most `budget` bytes.
    fn bank(&self, channels: u32, budget: u32) -> Bank {
        const CONTROL: u32 = 128;
        let smallest_slot = self.bulk_tile.min(4 * KIB) * 2;
        let channels = channels.min(budget / (self.slots * smallest_slot)).max(1);
        let share = (budget / (channels * self.slots)).saturating_sub(CONTROL);
        let fit = |most: u32, room: u32| most.min((1 << room.max(1).ilog2()).max(256));
        let line_bytes = fit(self.line_slot, share / 4);
        let bulk_bytes = fit(self.bulk_slot, share.saturating_sub(2 * line_bytes));
        Bank { channels, slots: self.slots, line_bytes, bulk_bytes, ..Bank::default() }
    }
}

/// Equal on every rank. Each choice is a pure function of this and of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agreement {
    pub ranks: u32,
    pub placement: Placement,
    /// That of the slowest link, and of the slowest within a node.
    pub tuning: Tuning,
    pub near_tuning: Tuning,
    pub geometry: Geometry,
    /// Set if the user chose one.
    pub algorithm: Option<Algorithm>,
    /// What a step of a long call moves at least, for its fences. 0 where they are cheap.
    pub fence_bytes: u32,
    /// The form in which long sums travel, if the user chose one and it pays, and from what size.
    pub packing: Option<(Wire, u64)>,
}

/// How a chunk is cut and sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub lines: bool,
    pub tile_bytes: u32,
    pub tiles: u64,
    pub channels: u32,
}

impl Agreement {
    /// For ranks of which the widest can drive `workers` channels at once.
    pub fn new(placement: Placement, workers: u32, algorithm: Option<Algorithm>) -> Self {
        Self::tuned(placement, workers, algorithm, Tuning::of(placement.reach))
    }

    pub fn tuned(
        placement: Placement,
        workers: u32,
        algorithm: Option<Algorithm>,
        tuning: Tuning,
    ) -> Self {
        let Placement { ranks, reach, largest, .. } = placement;
        let peers = (ranks - 1).max(1);
        let is_sparse = ranks as usize > MAX_PORTS;
        // Those of its node and of its rail, and the one that joins two nodes on the ring.
        let neighbours = if is_sparse { largest + 1 + u32::from(largest > 1) } else { peers };
        // A sixteenth is left for tracks and page padding.
        let sixteenth = ARENA_BYTES as u32 / 16 / if reach.is_network() { 2 } else { 1 };
        let channels = workers.clamp(1, tuning.channels);
        // A rank often sends and receives at once, with a worker for each.
        let share = 5 * sixteenth / peers / if is_sparse { 2 } else { 1 };
        let transfers = tuning.bank(channels.min(workers.div_ceil(2)), share);
        // A third bank costs each mailbox another page of headers.
        let headers = if is_sparse { peers * PAGE } else { 0 };
        let collectives =
            tuning.bank(channels, (10 * sixteenth).saturating_sub(headers) / neighbours);
        let mut geometry = Geometry::new(transfers, is_sparse.then_some(transfers), collectives);
        let near_tuning = Tuning::of(placement.near);
        // A link within a node needs no second mailbox, which leaves the room for this.
        if reach.is_network() && largest > 1 {
            let channels = workers.div_ceil(2).min(near_tuning.channels);
            let room = geometry.bytes() as u32 - 2 * PAGE;
            geometry = geometry.with_near(near_tuning.bank(channels, room));
        }
        Self {
            ranks,
            placement,
            tuning,
            near_tuning,
            geometry,
            algorithm,
            fence_bytes: 0,
            packing: None,
        }
    }

    /// Whether sends between two ranks have FIFOs and thresholds that ignore the network.
    #[inline]
    pub fn is_near(&self, one: usize, other: usize) -> bool {
        self.geometry.near.is_some()
            && one != other
            && self.placement.node(one as u32).contains(&(other as u32))
    }

    /// As such sends see it.
    pub(crate) fn within_node(&self) -> Self {
        let transfers = self.geometry.near.unwrap_or(self.geometry.transfers);
        let geometry = Geometry { transfers, ..self.geometry };
        Self { tuning: self.near_tuning, geometry, ..*self }
    }

    /// Whether plans can name every rank.
    pub fn all_pairs(&self) -> bool {
        self.ranks as usize <= MAX_PORTS
    }

    /// For an operation that has all three, on a buffer of this size.
    pub fn algorithm_for(&self, bytes: u64) -> Algorithm {
        let Tuning { one_shot_bytes, pair_one_shot_bytes, .. } = self.tuning;
        let most = if self.ranks == 2 { pair_one_shot_bytes } else { one_shot_bytes };
        match self.algorithm {
            _ if !self.all_pairs() => Algorithm::Ring,
            Some(chosen) => chosen,
            None if bytes.saturating_mul(u64::from(self.ranks - 1)) <= most => Algorithm::OneShot,
            None => Algorithm::TwoShot,
        }
    }

    /// For a chunk that goes to `fan_out` peers at once. A `simple` call is one that the kernel
    /// for small messages can take.
    pub fn uses_lines(&self, bank: &Bank, chunk_bytes: u64, fan_out: u32, simple: bool) -> bool {
        let most = if simple { self.tuning.simple_lines_bytes } else { self.tuning.lines_bytes };
        chunk_bytes.saturating_mul(fan_out.into()) <= most
            && chunk_bytes <= u64::from(bank.channels * bank.line_bytes)
    }

    /// For a call that can be done in place.
    pub fn registers_in_graphs(&self, call: &Signature, work: &Work) -> bool {
        let is_quick = call.operation.reduces() && call.is_hot() && work.is_quick_in_place();
        let least = self.tuning_in_place(work).graph_register_bytes;
        work.task.bytes(work.task.chunk).saturating_mul(work.partners.count_ones().into())
            >= least.saturating_mul(if is_quick { 1 } else { 4 })
    }

    /// That of the links to the plan's partners.
    #[inline]
    pub(crate) fn tuning_in_place(&self, work: &Work) -> &Tuning {
        if work.visits() { &self.near_tuning } else { &self.tuning }
    }

    /// The ranks that may work in this one's buffers. `None` if no rank has any.
    pub fn circle(&self, rank: u32) -> Option<Range<u32>> {
        let Placement { reach, near, largest, .. } = self.placement;
        match reach <= Reach::Cpu && self.all_pairs() {
            true => Some(0..self.ranks),
            false => (near <= Reach::Cpu && largest > 1).then(|| self.placement.node(rank)),
        }
    }

    /// Cuts a chunk into whole rows, for a call in which this many `pairs` of ranks pass a tile in
    /// one step.
    pub(crate) fn cut(
        &self,
        bank: &Bank,
        chunk_bytes: u64,
        row_bytes: u32,
        pairs: u32,
        lines: bool,
    ) -> Cut {
        let Tuning { line_tile, bulk_tile, flight_bytes, .. } = self.tuning;
        let channels =
            if lines { bank.channels } else { bank.bulk_channels.min(self.tuning.bulk_channels) };
        let (least, most) = if lines {
            (line_tile, bank.line_bytes)
        } else if self.fence_bytes > 0 {
            let peers = (pairs / self.ranks).max(1);
            let worth = self.fence_bytes.div_ceil(peers).next_power_of_two();
            let is_long = chunk_bytes >= u64::from(channels * worth);
            (if is_long { worth.max(bulk_tile) } else { bulk_tile }, bank.bulk_bytes)
        } else {
            let share = flight_bytes / (u64::from(bank.channels) * u64::from(pairs.max(1)));
            (
                bulk_tile,
                (1u64 << share.max(bulk_tile.into()).ilog2()).min(bank.bulk_bytes.into()) as u32,
            )
        };
        let is_transfer = bank.control_offset == self.geometry.transfers.control_offset;
        let least = if is_transfer { least.max(self.tuning.transfer_tile) } else { least };
        let slot = if lines { bank.line_bytes } else { bank.bulk_bytes };
        let tile_bytes = whole_rows(even_tile(chunk_bytes, channels, least, most), row_bytes, slot);
        let tiles = if chunk_bytes <= tile_bytes.into() {
            1
        } else {
            chunk_bytes.div_ceil(tile_bytes.into())
        };
        Cut { lines, tile_bytes, tiles, channels: tiles.min(channels.into()) as u32 }
    }
}

/// The tile within these bounds that gives every channel as much of a chunk, in the fewest rounds.
pub fn even_tile(chunk_bytes: u64, channels: u32, least: u32, most: u32) -> u32 {
    let (least, channels) = (least.min(most), u64::from(channels));
    if chunk_bytes <= channels * u64::from(least) {
        return least;
    }
    let rounds = chunk_bytes.div_ceil(channels * u64::from(most));
    let even = chunk_bytes.div_ceil(channels * rounds) as u32;
    even.next_multiple_of(least.min(512)).clamp(least, most)
}

/// The fewest rows that cover a tile, or else as many as fit the slot.
#[inline]
pub(crate) fn whole_rows(tile_bytes: u32, row_bytes: u32, slot_bytes: u32) -> u32 {
    assert!(row_bytes <= slot_bytes, "a row of {row_bytes} bytes is longer than a slot");
    let covering = tile_bytes.next_multiple_of(row_bytes);
    if covering <= slot_bytes { covering } else { covering - row_bytes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quick_sums_register_a_mebibyte_for_their_graph() {
        use crate::{DataType, Operation::*, Operator, plan::Collective};
        let agreed = Agreement::new(Placement::uniform(4, Reach::Device), 256, None);
        let registers = |(operation, data_type, count)| {
            let operator = Operator::Sum;
            let call = Signature { sequence: 0, operation, data_type, operator, root: 0, count };
            let mut work = Work::default();
            agreed.plan(0, &Collective::new(call, 0, 1 << 30), |_| Default::default(), &mut work);
            agreed.registers_in_graphs(&call, &work)
        };
        let calls = [
            (AllReduce, DataType::F32, 1 << 18),
            (AllReduce, DataType::I32, 1 << 18),
            (AllGather, DataType::F32, 1 << 16),
            (AllGather, DataType::F32, 1 << 17),
        ];
        assert_eq!(calls.map(registers), [true, false, false, true]);
    }

    #[test]
    fn mailboxes_and_tracks_fit_the_arena() {
        use Reach::*;
        let kinds =
            [(Device, Device), (Cpu, Cpu), (Host, Host), (Device, Network), (Cpu, CpuNetwork)];
        for ((near, far), host) in kinds.into_iter().flat_map(|it| [1, 2, 8, 14].map(|n| (it, n))) {
            for ranks in (2..=40).chain([256, 1024]) {
                let between =
                    |one: u32, other: u32| if one / host == other / host { near } else { far };
                let placement = Placement::new(ranks, between(0, ranks - 1), between);
                for (workers, rank) in [(1, 0), (7, 1), (64, 0), (448, host % ranks), (1024, 0)] {
                    let (agreed, owner) = (Agreement::new(placement, workers, None), rank as usize);
                    let copies =
                        |peer: usize| 1 + usize::from(between(rank, peer as u32).is_network());
                    let inboxes = agreed.inboxes(owner, |_| true);
                    let mailboxes: usize =
                        inboxes.map(|(peer, part)| copies(peer) * part.len()).sum();
                    assert!(mailboxes + agreed.track_bytes(owner) <= ARENA_BYTES, "{agreed:?}");
                }
            }
        }
    }
}
