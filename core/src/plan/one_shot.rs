//! Every byte goes straight to the ranks that need it, so a call crosses each link once.
//!
//! An all-reduce of S bytes takes two steps and sends (N − 1) × S from each rank. The operations
//! with a chunk for each rank send no more than they must.

use super::{COMPLETE, Plan};
use crate::{
    Operation,
    descriptor::{STEP_EACH, STEP_REDUCE},
};

pub(super) fn plan(plan: &mut Plan) {
    let Plan { rank, own, all, peers, root, .. } = *plan;
    let (below, above) = (own - 1, peers & !(own - 1));
    match (plan.signature.operation, plan.is_root()) {
        (Operation::AllReduce | Operation::AllReduceBias | Operation::Barrier, _) => {
            plan.step(own, peers, 0, 0);
            plan.step(all, own, 0, COMPLETE);
        }
        (Operation::ReduceScatter, _) => {
            plan.scatter(peers);
            plan.step(all, own, rank, COMPLETE);
            plan.in_place(all, own, COMPLETE);
        }
        (Operation::AllGather, _) => {
            plan.step(own, all, rank, 0);
            plan.gather(peers);
            plan.in_place(own, all, 0);
        }
        (Operation::AllToAll, _) => {
            plan.scatter(all);
            plan.gather(peers);
            plan.in_place(all, 0, STEP_EACH);
        }
        (Operation::Broadcast, true) => plan.step(own, all, 0, 0),
        (Operation::Broadcast, false) => plan.step(root, own, 0, 0),
        (Operation::Reduce, true) => plan.step(all, own, 0, COMPLETE),
        (Operation::Reduce, false) => plan.step(own, root, 0, 0),
        (Operation::Gather, true) => plan.gather(all),
        (Operation::Gather, false) => plan.step(own, root, rank, 0),
        (Operation::Scatter, true) => plan.scatter(all),
        (Operation::Scatter, false) => plan.step(root, own, rank, 0),
        (Operation::Scan, _) => {
            plan.step(own, above, 0, 0);
            plan.step(below | own, own, 0, STEP_REDUCE);
        }
        (Operation::ExclusiveScan, _) => {
            plan.step(own, above, 0, 0);
            plan.step(below, own, 0, STEP_REDUCE);
        }
        (other, _) => unreachable!("{other} has no plan"),
    }
}
