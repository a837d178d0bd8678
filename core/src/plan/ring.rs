//! Data moves only from each rank to the next, so a rank needs two links however many there are.
//!
//! An all-reduce of S bytes takes 2 × N − 1 steps and sends 2 × (N − 1) / N × S from each rank.
//! Broadcast, reduce and the scans pass S along a chain. Partial sums are rounded at each hop,
//! unless they travel as `Wire::Sums`.

use super::steps::{COMPLETE, Plan};
use crate::{
    Operation,
    descriptor::{StepFlags, Wire},
};

const COPY: StepFlags = StepFlags::empty();
const ADD: StepFlags = StepFlags::REDUCE.union(StepFlags::PARTIAL);
/// Passes on a finished value, which the output gets through the epilogue.
const DELIVER: StepFlags = ADD.union(StepFlags::EPILOGUE);

/// A scan passes its partial sums as `wire`.
pub(super) fn plan(plan: &mut Plan, wire: Wire) {
    let Plan { rank, ranks, own, previous, next, .. } = *plan;
    let root = plan.signature.root;
    let unless = |ends: bool, port: u16| if ends { 0 } else { port };
    let (from, to) = (unless(rank == 0, previous), unless(rank + 1 == ranks, next));
    // The first hop carries one rank's own elements.
    plan.incoming = if rank > 1 { wire } else { Wire::Elements };
    plan.outgoing = if rank > 0 { wire } else { Wire::Elements };
    match plan.signature.operation {
        Operation::AllReduce | Operation::AllReduceBias | Operation::Barrier => {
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
            plan.step(unless(plan.behind(1) == root, previous) | own, next, 0, ADD)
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

/// Leaves the rank's own chunk, fully reduced, in `dests`.
fn reduce_scatter(plan: &mut Plan, dests: u16) {
    let Plan { rank, ranks, own, previous, next, .. } = *plan;
    plan.step(own, next, plan.behind(1), ADD);
    plan.repeat(ranks - 2, previous | own, next, plan.behind(2), ADD);
    plan.step(previous | own, dests, rank, ADD | COMPLETE);
}

/// Receives every other rank's chunk, and passes on all but the last.
fn pass_around(plan: &mut Plan) {
    let Plan { ranks, own, previous, next, .. } = *plan;
    plan.repeat(ranks - 2, previous, own | next, plan.behind(1), DELIVER);
    plan.step(previous, own, plan.behind(ranks - 1), DELIVER);
}
