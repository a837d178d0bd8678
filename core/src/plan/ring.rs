//! Data moves only from each rank to the next, so a rank needs two links however many there are.
//!
//! An all-reduce of S bytes takes 2 × N − 1 steps and sends 2 × (N − 1) / N × S from each rank.
//! Broadcast, reduce and the scans pass S along a chain. Partial sums are rounded at each hop,
//! unless they travel as `Wire::Sums`.

use super::steps::{COMPLETE, COPY, DELIVER, Plan, unless};
use crate::{
    Operation,
    descriptor::{StepFlags, Wire},
};

const ADD: StepFlags = StepFlags::REDUCE.union(StepFlags::PARTIAL);

/// A scan passes its partial sums as `wire`.
pub(super) fn plan(plan: &mut Plan, wire: Wire) {
    let Plan { rank, ranks, .. } = *plan;
    plan.name([behind(plan, 1), rank, behind(plan, ranks - 1)].into_iter().take(ranks as usize));
    let (own, root, [previous, next]) = (plan.own, plan.signature.root, neighbours(plan));
    let (from, to) = (unless(rank == 0, previous), unless(rank + 1 == ranks, next));
    // The first hop carries one rank's own elements.
    plan.incoming = if rank > 1 { wire } else { Wire::Elements };
    plan.outgoing = if rank > 0 { wire } else { Wire::Elements };
    match plan.signature.operation {
        Operation::AllReduce
        | Operation::AllReduceBias
        | Operation::AllReduceNorm
        | Operation::Barrier => {
            reduce_scatter(plan, own | next);
            pass_around(plan);
        }
        Operation::ReduceScatter => reduce_scatter(plan, own),
        Operation::AllGather => {
            plan.step(own, own | next, rank, COPY);
            pass_around(plan);
        }
        Operation::Broadcast => {
            let source = if plan.is_root() { own } else { previous };
            plan.step(source, own | unless((rank + 1) % ranks == root, next), 0, COPY);
        }
        Operation::Reduce if plan.is_root() => plan.step(previous | own, own, 0, ADD | COMPLETE),
        Operation::Reduce => {
            plan.step(unless(behind(plan, 1) == root, previous) | own, next, 0, ADD)
        }
        Operation::Scan => plan.step(from | own, own | to, 0, ADD),
        Operation::ExclusiveScan => {
            // Sent first, since the output may replace the input.
            plan.step(from | own, to, 0, ADD | StepFlags::KEEP);
            plan.step(from, own, 0, ADD);
        }
        other => unreachable!("{other} has no ring plan"),
    }
}

/// The rank, and so the chunk, this many places back on the ring.
fn behind(plan: &Plan, places: u32) -> u32 {
    (plan.rank + plan.ranks - places % plan.ranks) % plan.ranks
}

fn neighbours(plan: &Plan) -> [u16; 2] {
    [1, plan.ranks - 1].map(|places| plan.port(behind(plan, places)))
}

/// Leaves the rank's own chunk, fully reduced, in `dests`.
fn reduce_scatter(plan: &mut Plan, dests: u16) {
    let Plan { rank, ranks, own, .. } = *plan;
    let [previous, next] = neighbours(plan);
    plan.step(own, next, behind(plan, 1), ADD);
    plan.repeat(ranks - 2, previous | own, next, behind(plan, 2), ADD);
    plan.step(previous | own, dests, rank, ADD | COMPLETE);
}

/// Receives every other rank's chunk, and passes on all but the last.
fn pass_around(plan: &mut Plan) {
    let (ranks, own, [previous, next]) = (plan.ranks, plan.own, neighbours(plan));
    plan.repeat(ranks - 2, previous, own | next, behind(plan, 1), DELIVER);
    plan.step(previous, own, behind(plan, ranks - 1), DELIVER);
}
