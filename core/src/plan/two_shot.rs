//! Each rank takes care of one share of the buffer: it collects it, then hands it out.
//!
//! An all-reduce of S bytes takes three steps and sends 2 × (N − 1) / N × S from each rank.
//! A reduce spreads the root's load in the same way.

use super::{COMPLETE, DELIVER, Plan};
use crate::{Operation, descriptor::STEP_FOLLOW};

pub(super) fn plan(plan: &mut Plan) {
    let Plan { rank, ranks, own, all, peers, root, .. } = *plan;
    match (plan.signature.operation, plan.is_root()) {
        (Operation::AllReduce, _) => {
            plan.scatter(peers);
            plan.step(all, all, rank, COMPLETE);
            plan.gather(peers);
            plan.in_place(all, all, COMPLETE);
        }
        (Operation::AllReduceBias, _) => {
            plan.scatter(peers);
            plan.step(all, all, rank, COMPLETE);
            plan.repeat(ranks - 1, 0, own, plan.behind(1), DELIVER | STEP_FOLLOW);
        }
        (Operation::Reduce, true) => {
            plan.scatter(peers);
            plan.step(all, own, rank, COMPLETE);
            plan.gather(peers);
        }
        (Operation::Reduce, false) => {
            plan.scatter(peers);
            plan.step(all, root, rank, COMPLETE);
        }
        (other, _) => unreachable!("{other} has no two-shot plan"),
    }
}
