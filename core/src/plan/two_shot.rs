//! Each rank takes care of one share of the buffer: it collects it, then hands it out.
//!
//! An all-reduce of S bytes takes three steps and sends 2 × (N − 1) / N × S from each rank.
//! A reduce spreads the root's load in the same way.

use super::{COMPLETE, DELIVER, Plan};
use crate::{
    Operation,
    descriptor::{STEP_ANSWER, STEP_ANSWERED, STEP_EACH, STEP_FOLLOW},
};

pub(super) fn plan(plan: &mut Plan) {
    let Plan { rank, ranks, own, all, peers, root, .. } = *plan;
    let (answer, answered) = if plan.answers { (STEP_ANSWER, STEP_ANSWERED) } else { (0, 0) };
    match (plan.signature.operation, plan.is_root()) {
        (Operation::AllReduce, _) => {
            plan.scatter(peers);
            plan.step(all, all, rank, COMPLETE | answer);
            plan.step(peers, 0, 0, STEP_EACH | answered);
            plan.in_place(all, all, COMPLETE);
        }
        (Operation::AllReduceBias, _) => {
            plan.scatter(peers);
            plan.step(all, all, rank, COMPLETE | answer);
            plan.repeat(ranks - 1, 0, own, plan.behind(1), DELIVER | STEP_FOLLOW | answered);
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
