//! Which plan a call takes, and how its data is cut. Every rank comes to the same answer.

use super::Collective;
use crate::{
    Operation::*,
    Operator,
    descriptor::{Bank, MAX_CREW, PACKED_GROUP, QUICK_SUM_BYTES, SMALL_PORTS, Wire},
    signature::Signature,
    tuning::{Agreement, Algorithm, Cut},
};

/// Shares of a buffer start at multiples of this, to keep whole cache lines together.
const CHUNK_ALIGNMENT: u64 = 128;

/// Each is a module's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    OneShot,
    TwoShot,
    Ring,
    Chain,
    Relay,
    Star,
}

pub(super) struct Choice<'a> {
    pub scheme: Scheme,
    /// The form of folds that are passed on unfinished or, if it is packed, of all that is sent.
    pub wire: Wire,
    pub bank: &'a Bank,
    /// Into how many shares a buffer that has no chunk for each rank is cut.
    pub shares: u32,
    /// In elements.
    pub chunk: u64,
    pub cut: Cut,
}

impl Agreement {
    pub(super) fn choose(&self, call: &Collective) -> Choice<'_> {
        let signature = &call.signature;
        if call.uneven.is_some() {
            return self.lay_out(call, Scheme::OneShot);
        }
        if self.packing_of(call).is_some() {
            return self.lay_out(call, self.packed_scheme(signature));
        }
        let scheme = match self.direct_scheme(signature) {
            direct if !self.minds_nodes(signature, direct) => direct,
            _ if signature.operation.row().scans => Scheme::Ring,
            _ if !matches!(signature.operation, AllGather | Broadcast) => Scheme::Chain,
            _ if self.placement.rails > 1 => Scheme::Relay,
            _ => Scheme::Ring,
        };
        let star = if scheme == Scheme::Chain { self.star(call) } else { None };
        star.unwrap_or_else(|| self.lay_out(call, scheme))
    }

    /// The packed form that a call travels in, if any.
    fn packing_of(&self, call: &Collective) -> Option<Wire> {
        let ((wire, least), call) =
            (self.packing.filter(|_| call.uneven.is_none())?, &call.signature);
        let parts = match call.operation {
            AllReduce | AllReduceBias | AllReduceNorm => 1,
            ReduceScatter => self.ranks.into(),
            _ => return None,
        };
        (call.is_hot() && bytes(call).saturating_mul(parts) >= least).then_some(wire)
    }

    /// Each time that a sum is packed changes its bits, so this goes by nothing that was measured.
    fn packed_scheme(&self, call: &Signature) -> Scheme {
        let has_nodes = self.placement.remote_links > 0 && self.placement.largest > 1;
        match self.algorithm {
            Some(Algorithm::Ring) => Scheme::Ring,
            _ if !self.all_pairs() => Scheme::Chain,
            None if has_nodes => Scheme::Chain,
            _ if call.operation == ReduceScatter => Scheme::OneShot,
            Some(Algorithm::OneShot) => Scheme::OneShot,
            None if self.ranks == 2 => Scheme::OneShot,
            _ => Scheme::TwoShot,
        }
    }

    /// The best of the plans to which all links are alike.
    fn direct_scheme(&self, call: &Signature) -> Scheme {
        let (operation, bytes) = (call.operation, bytes(call));
        match (operation, self.algorithm_for(bytes)) {
            _ if self.ranks == 1 => Scheme::OneShot,
            (AllToAll | Gather | Scatter, _) => Scheme::OneShot,
            (_, Algorithm::Ring) => Scheme::Ring,
            (AllReduce | AllReduceBias | AllReduceNorm, Algorithm::TwoShot) => Scheme::TwoShot,
            (Broadcast | Reduce, _) if self.algorithm.is_none() => self.rooted_scheme(call),
            (Reduce, Algorithm::TwoShot) if self.ranks > 2 => Scheme::TwoShot,
            _ => Scheme::OneShot,
        }
    }

    /// Only the root's links carry a one-shot broadcast or reduce, so it pays for longer.
    fn rooted_scheme(&self, call: &Signature) -> Scheme {
        let (peers, bytes) = (self.ranks - 1, bytes(call));
        let bank = &self.geometry.collectives;
        let lines = |bytes| self.uses_lines(bank, bytes, peers, self.is_simple(call));
        let short = bytes.saturating_mul(peers.into()) <= self.tuning.rooted_one_shot_bytes;
        match call.operation {
            _ if peers == 1 || lines(bytes) => Scheme::OneShot,
            // The ring moves the fewest bytes, but would not fold in rank order.
            Broadcast if !short => Scheme::Ring,
            Reduce if !short || lines(bytes.div_ceil(self.ranks.into())) => Scheme::TwoShot,
            _ => Scheme::OneShot,
        }
    }

    /// Whether the call goes from node to node. Up to 16 ranks it does if the bytes that this spares
    /// the busiest host are worth the extra crossings of the network.
    fn minds_nodes(&self, call: &Signature, direct: Scheme) -> bool {
        let (ranks, hosts) = (u64::from(self.ranks), u64::from(self.placement.runs));
        let links = u64::from(self.placement.remote_links);
        if !self.all_pairs() {
            return self.algorithm != Some(Algorithm::Ring);
        }
        if links == 0 || self.algorithm.is_some() {
            return false;
        }
        let onward = u64::from(self.wire_of_folds(call).growth(call.data_type));
        let (both_ways, bytes) = (onward + u64::from(hosts > 2), bytes(call));
        // What leaves that host by the direct plan and by the other, and their crossings in a row.
        let (sent, crossings) = match (call.operation, direct) {
            (AllReduce | AllReduceBias | AllReduceNorm | Reduce, Scheme::TwoShot) => {
                let ways = if call.operation == Reduce { 1 } else { 2 };
                let parts = bytes.saturating_mul(ways * links) / ranks;
                ([parts, bytes.saturating_mul(both_ways)], [2, 2 * (hosts - 1)])
            }
            (ReduceScatter, _) => {
                let chunks = [links, ranks * both_ways];
                (chunks.map(|it| bytes.saturating_mul(it)), [1, 2 * (hosts - 1)])
            }
            // The pass within the node counts as a crossing.
            (AllGather, _) => {
                let chunks = [links, ranks - u64::from(self.placement.rails)];
                (chunks.map(|it| bytes.saturating_mul(it)), [1, hosts])
            }
            (Scan | ExclusiveScan, _) => {
                ([links, onward].map(|it| bytes.saturating_mul(it)), [1, hosts])
            }
            _ => return call.operation == Broadcast && direct == Scheme::Ring,
        };
        // One-shot sends about this much more than it must, to save one crossing.
        let crossing_bytes = self.tuning.one_shot_bytes;
        sent[0].saturating_sub(sent[1]) > (crossings[1] - crossings[0]) * crossing_bytes
    }

    /// For an all-reduce whose chain would cross the network more than twice, if it is short.
    fn star(&self, call: &Collective) -> Option<Choice<'_>> {
        let (signature, bank) = (&call.signature, &self.geometry.exchanges);
        let (ranks, hosts) = (u64::from(self.ranks), u64::from(self.placement.runs));
        let row_bytes = call.row * signature.data_type.accumulator_size() as u32;
        let suits =
            matches!(signature.operation, AllReduce | AllReduceBias | AllReduceNorm | Barrier)
                && self.placement.has_hub
                && bytes(signature).saturating_mul(ranks) <= 2 * hosts * self.tuning.one_shot_bytes
                && row_bytes <= bank.bulk_bytes;
        // The whole fold waits in a FIFO from one pass to the next.
        let fits = |it: &Choice| it.cut.tiles <= (it.cut.channels * bank.slots / 2).into();
        suits.then(|| self.lay_out(call, Scheme::Star)).filter(fits)
    }

    fn lay_out(&self, call: &Collective, scheme: Scheme) -> Choice<'_> {
        let signature = &call.signature;
        let Signature { operation, data_type, count, .. } = *signature;
        let (bytes, shift) = (bytes(signature), data_type.size().ilog2());
        let shares = match (operation, scheme) {
            (AllGather | ReduceScatter, _) => 1,
            (_, Scheme::TwoShot) | (AllReduce | AllReduceBias | AllReduceNorm, Scheme::Ring) => {
                self.ranks
            }
            // Each rail costs a message at every crossing.
            (_, Scheme::Chain | Scheme::Relay) => (bytes / u64::from(self.tuning.bulk_tile))
                .clamp(1, self.placement.rails.into())
                as u32,
            _ => 1,
        };
        let share = bytes.div_ceil(shares.into()).next_multiple_of(CHUNK_ALIGNMENT) >> shift;
        let chunk = if shares > 1 { share.next_multiple_of(call.row.into()) } else { count };
        let (fan_out, pairs) = match scheme {
            Scheme::OneShot if operation.is_rooted() => (self.ranks - 1, self.ranks - 1),
            Scheme::OneShot | Scheme::TwoShot => (self.ranks - 1, (self.ranks - 1) * self.ranks),
            Scheme::Ring => (1, self.ranks),
            _ => (self.placement.largest, self.ranks),
        };
        let wire = match scheme {
            _ if let Some(packed) = self.packing_of(call) => packed,
            Scheme::Chain | Scheme::Star => self.wire_of_folds(signature),
            // The ring that a user names rounds at each hop.
            Scheme::Ring if self.algorithm != Some(Algorithm::Ring) => {
                self.wire_of_folds(signature)
            }
            _ => Wire::Elements,
        };

        let (numbering, geometry) = (&self.geometry.collectives, &self.geometry);
        let bank = if scheme == Scheme::Star { &geometry.exchanges } else { numbering };
        let slots = &Bank {
            channels: bank.channels.min(numbering.channels),
            bulk_channels: bank.bulk_channels.min(numbering.channels),
            bulk_bytes: bank.bulk_bytes / wire.growth(data_type),
            ..*bank
        };
        if wire.is_packed() {
            let groups = bank.bulk_bytes / wire.packed_bytes(PACKED_GROUP.into()) as u32;
            let slots = &Bank { bulk_bytes: (groups * PACKED_GROUP) << shift, ..*slots };
            let cut = self.cut(slots, chunk << shift, PACKED_GROUP << shift, pairs, false);
            return Choice { scheme, wire, bank, shares, chunk, cut };
        }
        let (chunk_bytes, row_bytes) = (chunk << shift, call.row << shift);
        let simple = matches!(scheme, Scheme::OneShot | Scheme::TwoShot | Scheme::Ring)
            && call.extents == 0
            && self.is_simple(signature);
        // Lines that nobody reads could land after the slot's next ones.
        let drops_chunks = (scheme, operation) == (Scheme::Chain, ReduceScatter);
        let lines = wire == Wire::Elements
            && !drops_chunks
            && row_bytes <= bank.line_bytes
            && self.uses_lines(slots, chunk_bytes, fan_out, simple);
        let mut cut = self.cut(slots, chunk_bytes, row_bytes, pairs, lines);
        if scheme == Scheme::OneShot
            && lines
            && let Some(granule) = self.granule(call, cut.tile_bytes, bank.line_bytes)
        {
            cut = self.cut(slots, chunk_bytes, granule, pairs, lines);
        }
        Choice { scheme, wire, bank, shares, chunk, cut }
    }

    /// What the tiles of a short sum are better made of, up to `most` bytes. Among few ranks, fewer
    /// warps with longer tiles are faster, and a norm's tiles are to be its crews' spans.
    fn granule(&self, call: &Collective, tile_bytes: u32, most: u32) -> Option<u32> {
        let signature = &call.signature;
        let longest_quick = QUICK_SUM_BYTES.min(most);
        if signature.operation != AllReduceNorm {
            let suits = self.ranks == 2 && call.row == 1 && signature.operation == AllReduce;
            let has_words = signature.is_hot() && bytes(signature).is_multiple_of(8);
            return (suits && has_words && tile_bytes < longest_quick).then_some(longest_quick);
        }
        let normed = normed_bytes(signature);
        let least = tile_bytes.max(normed.div_ceil(MAX_CREW)).next_power_of_two();
        let spans = [if self.ranks <= 4 { least.max(longest_quick) } else { least }, least];
        spans.into_iter().find(|&span| normed.is_multiple_of(span) && span <= most)
    }

    /// Whether the kernel for small messages can take the call.
    fn is_simple(&self, call: &Signature) -> bool {
        self.ranks <= SMALL_PORTS
            && match call.operation {
                AllReduceBias => call.is_hot() && bytes(call).is_multiple_of(8),
                AllReduceNorm => normed_bytes(call).is_multiple_of(16),
                _ => call.operator != Operator::PreMulSum && bytes(call).is_multiple_of(4),
            }
    }

    /// The shortest form in which an unfinished fold keeps its bits.
    fn wire_of_folds(&self, call: &Signature) -> Wire {
        let rounds = call.operation.reduces()
            && !matches!(call.operator, Operator::Min | Operator::Max)
            && Wire::Sums.growth(call.data_type) > 1;
        if rounds { Wire::Sums } else { Wire::Elements }
    }
}

fn bytes(call: &Signature) -> u64 {
    call.count * call.data_type.size() as u64
}

/// Of one row of a norm.
fn normed_bytes(call: &Signature) -> u32 {
    call.width() * call.data_type.size() as u32
}
