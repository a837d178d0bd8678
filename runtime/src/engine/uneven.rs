//! A reduce-scatter whose parts differ in length, as plans.

use std::hash::{DefaultHasher, Hash, Hasher};

use wccl_core::{
    descriptor::{Extent, Extents},
    plan::Collective,
    signature::{MAX_COUNT, Signature},
};

use crate::{Operation, Parts};

/// One call, whose `extents` name the place in `table` where its own start, from 1.
pub(super) fn as_one(
    call: Collective,
    parts: Parts,
    rank: usize,
    table: &mut Vec<Extents>,
) -> Collective {
    let extents = table.len() as u64 + 1;
    table.extend(parts.counts.iter().zip(parts.offsets).map(|(&count, &start)| {
        let (count, start) = (count as u64, if count == 0 { 0 } else { start as u64 });
        Extents { input: Extent { start, count }, output: Extent { start: 0, count } }
    }));
    // Ranks that give other counts then make another call.
    let mut digest = DefaultHasher::new();
    parts.counts.hash(&mut digest);
    let name = Signature { count: digest.finish() & MAX_COUNT, ..call.signature };
    let count = parts.counts.iter().max().map_or(0, |&longest| longest as u64);
    let signature = Signature { operation: Operation::ReduceScatter, count, ..call.signature };
    Collective { signature, extents, uneven: Some((name, parts.counts[rank] as u64)), ..call }
}

/// A reduce to each rank, where no plan can name them all.
pub(super) fn as_reduces(call: Collective, parts: Parts) -> impl Iterator<Item = Collective> {
    (0..).zip(parts.counts.iter().zip(parts.offsets)).map(move |(root, (&count, &start))| {
        let signature =
            Signature { operation: Operation::Reduce, root, count: count as u64, ..call.signature };
        let start = if count == 0 { 0 } else { start * signature.data_type.size() };
        Collective { signature, input: call.input + start as u64, ..call }
    })
}
