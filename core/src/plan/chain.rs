//! A reduction in rank order, from node to node.
//!
//! Each rail takes a share. Its rank in a node adds the node's parts to the fold that came from the
//! node before, and passes that on unrounded. The last node's result comes back the same way. A host
//! so sends the buffer once as folds and once as results, however many ranks it has.

use super::{
    rails::Rails,
    steps::{COMPLETE, DELIVER, Plan, unless},
};
use crate::{
    Operation,
    descriptor::{Course, StepFlags, Wire},
};

pub(super) fn plan(plan: &mut Plan, wire: Wire, shares: u32) {
    let Plan { agreed, rank, ranks, signature, .. } = *plan;
    let scatters = signature.operation == Operation::ReduceScatter;
    let rails = if scatters { agreed.placement.rails } else { shares };
    let Rails { node, share, local, carriers, before, after } = Rails::lay(plan, rails);
    let (own, is_first, is_last) = (plan.own, node.start == 0, node.end == ranks);

    // The result comes back as far as the node of this rank.
    let lowest = if signature.operation == Operation::Reduce { signature.root } else { 0 };
    // Among equal nodes, a reduce-scatter's chunk travels on the rail of the rank that it is for.
    let stays = scatters && agreed.placement.largest == rails;
    let receivers = match signature.operation {
        Operation::Reduce => plan.ports(lowest..lowest + 1) & local,
        _ if stays => own,
        _ => local,
    };
    let dests = receivers | unless(lowest >= node.start, before);

    plan.scatter(carriers);
    if let Some(share) = share {
        let sources = unless(is_first, before) | local;
        let resumes = if is_first { StepFlags::empty() } else { StepFlags::PARTIAL };
        plan.incoming = if is_first { Wire::Elements } else { wire };
        if is_last {
            plan.step(sources, dests, share, COMPLETE | resumes);
        } else {
            plan.outgoing = wire;
            plan.step(sources, after, share, StepFlags::REDUCE | resumes);
            (plan.incoming, plan.outgoing) = Default::default();
            plan.step(after, dests, share, DELIVER | StepFlags::LATE);
        }
    }
    plan.incoming = Wire::Elements;
    if receivers & own != 0 && !stays {
        plan.gather(carriers, StepFlags::EPILOGUE | StepFlags::LATE);
    }
    // The check that follows each step could not hold lines back, and a bias is its rank's own.
    let all_carry = local != own && local == carriers | own && share.is_some();
    if all_carry && scatters == stays && !plan.uses_lines() && !plan.has_epilogue() {
        plan.visit(local, receivers, rank - node.start);
    }

    // Each link on the way there and back stays busy with half of its slots.
    let lag = agreed.placement.nodes_after(rank) * agreed.geometry.collectives.slots / 2;
    let laps = if scatters { ranks.div_ceil(rails) } else { 1 };
    plan.run_as(Course { lag, laps, lap_chunks: rails, kept_chunk: rank });
}
