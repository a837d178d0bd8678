//! Every byte goes straight to the ranks that need it, so a call crosses each link once.
//!
//! An all-reduce of S bytes takes two steps and sends (N − 1) × S from each rank. The operations
//! with a chunk for each rank send no more than they must.

use super::steps::{COMPLETE, COPY, Plan};
use crate::{Operation, descriptor::StepFlags};

pub(super) fn plan(plan: &mut Plan) {
    plan.name(0..plan.ranks);
    let Plan { rank, own, all, peers, .. } = *plan;
    let root = if plan.signature.operation.is_rooted() { 1 << plan.signature.root } else { 0 };
    let (below, above) = (own - 1, peers & !(own - 1));
    match (plan.signature.operation, plan.is_root()) {
        (Operation::AllReduce | Operation::AllReduceNorm, _) => {
            plan.swap();
            plan.pull();
        }
        (Operation::AllReduceBias | Operation::Barrier, _) => plan.swap(),
        (Operation::ReduceScatter, _) => {
            plan.scatter(peers);
            plan.fold(all, own, rank, COMPLETE);
            plan.in_place(all, own, COMPLETE);
        }
        (Operation::AllGather, _) => {
            plan.send(all, rank);
            plan.gather(peers, COPY);
            plan.in_place(own, all, COPY);
        }
        (Operation::AllToAll, _) => {
            plan.scatter(all);
            plan.gather(peers, COPY);
            plan.in_place(all, 0, StepFlags::EACH);
        }
        (Operation::Broadcast, true) => plan.send(all, 0),
        (Operation::Broadcast, false) => plan.receive(root, 0),
        (Operation::Reduce, true) => plan.fold(all, own, 0, COMPLETE),
        (Operation::Reduce, false) => plan.send(root, 0),
        (Operation::Gather, true) => plan.gather(all, COPY),
        (Operation::Gather, false) => plan.send(root, rank),
        (Operation::Scatter, true) => plan.scatter(all),
        (Operation::Scatter, false) => plan.receive(root, rank),
        (Operation::Scan, _) => {
            plan.send(above, 0);
            plan.fold(below | own, own, 0, StepFlags::REDUCE);
        }
        (Operation::ExclusiveScan, _) => {
            plan.send(above, 0);
            plan.fold(below, own, 0, StepFlags::REDUCE);
        }
        (other, _) => unreachable!("{other} has no plan"),
    }
}
