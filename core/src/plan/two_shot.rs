//! Each rank takes care of one share of the buffer: it collects it, then hands it out.
//!
//! An all-reduce of S bytes takes three steps and sends 2 × (N − 1) / N × S from each rank.
//! A reduce spreads the root's load in the same way.

use super::{COMPLETE, Plan};
use crate::{
    Operation,
    descriptor::{STEP_ANSWER, STEP_ANSWERED, STEP_BIAS, STEP_EACH},
};

pub(super) fn plan(plan: &mut Plan) {
    let Plan { rank, own, all, peers, root, .. } = *plan;
    let receivers = if plan.signature.operation == Operation::Reduce { root } else { all };
    let answers = plan.answers && receivers == all;
    let (answer, answered) = if answers { (STEP_ANSWER, STEP_ANSWERED) } else { (0, 0) };
    plan.scatter(peers);
    plan.step(all, receivers, rank, COMPLETE | answer);
    if receivers & own != 0 {
        plan.step(peers, 0, 0, STEP_EACH | STEP_BIAS | answered);
    }
    plan.in_place(all, receivers, COMPLETE);
    // A rank has only its own bias, and fetching the peers' would send half as much again.
    if plan.signature.operation == Operation::AllReduceBias {
        plan.afterwards(peers, STEP_BIAS);
    }
}
