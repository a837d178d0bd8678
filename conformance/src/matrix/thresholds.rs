//! The sizes at which wccl changes what it does.

use wccl_core::placement::{Placement, Reach};
use wccl_core::tuning::{Agreement, Tuning};

/// In bytes of one call's count, for this kind of link.
pub fn thresholds(reach: Reach, ranks: usize) -> Vec<usize> {
    let tuning = Tuning::of(reach);
    let (size, peers) = (ranks as u64, (ranks as u64 - 1).max(1));
    let one_shot = if ranks == 2 { tuning.pair_one_shot_bytes } else { tuning.one_shot_bytes };
    let mut sizes = vec![one_shot / peers];
    for on_wire in [
        tuning.lines_bytes,
        tuning.simple_lines_bytes,
        tuning.in_place_bytes,
        tuning.hot_in_place_bytes,
        tuning.pull_bytes,
        tuning.rooted_one_shot_bytes,
    ] {
        // A buffer goes to one peer, or whole to each, or a share of it to each.
        sizes.extend([on_wire, on_wire / peers, (on_wire / peers).saturating_mul(size)]);
    }
    sizes.extend([tuning.line_tile, tuning.bulk_tile].map(u64::from));
    let geometry =
        Agreement::new(Placement::uniform(ranks as u32, reach), tuning.channels, None).geometry;
    for bank in [geometry.transfers, geometry.collectives] {
        // One slot, one slot of every channel, and the whole of the FIFOs.
        for slot in [bank.line_bytes, bank.bulk_bytes].map(u64::from) {
            sizes.extend([slot, slot * u64::from(bank.channels)]);
        }
        sizes.push(u64::from(bank.bulk_bytes) * u64::from(bank.channels * bank.slots));
    }
    sizes.retain(|&bytes| (1..1 << 32).contains(&bytes));
    sizes.sort_unstable();
    sizes.dedup();
    sizes.into_iter().map(|bytes| bytes as usize).collect()
}
