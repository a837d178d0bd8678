//! Each rank takes care of one share of the buffer: it collects it, then hands it out.
//!
//! An all-reduce of S bytes takes three steps and sends 2 × (N − 1) / N × S from each rank.
//! A reduce spreads the root's load in the same way.

use super::steps::{COMPLETE, Plan};
use crate::{Operation, descriptor::StepFlags};

pub(super) fn plan(plan: &mut Plan) {
    plan.name(0..plan.ranks);
    let Plan { rank, own, all, peers, signature, .. } = *plan;
    let receivers =
        if signature.operation == Operation::Reduce { 1 << signature.root } else { all };
    let answers = plan.agreed.tuning.answers_in_slot && receivers == all;
    let (answer, answered) =
        if answers { (StepFlags::ANSWER, StepFlags::ANSWERED) } else { Default::default() };
    plan.scatter(peers);
    plan.fold(all, receivers, rank, COMPLETE | answer);
    if receivers & own != 0 {
        plan.gather(peers, StepFlags::EPILOGUE | answered);
    }
    plan.in_place(all, receivers, COMPLETE);
    // A rank has only its own bias, and fetching the peers' would send half as much again.
    if plan.has_epilogue() {
        plan.afterwards(peers, StepFlags::EPILOGUE);
    }
}
