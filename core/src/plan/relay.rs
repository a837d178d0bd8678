//! Copies that go round the nodes on the rails, so that each byte leaves each host once at most.

use super::{
    rails::Rails,
    steps::{COPY, Plan, unless},
};
use crate::{descriptor::Course, tuning::Agreement};

pub(super) fn broadcast(plan: &mut Plan, shares: u32) {
    let Rails { node, share, local, carriers, before, after } = Rails::lay(plan, shares);
    let root = plan.signature.root;
    let [_, next] = plan.agreed.placement.around(&node);
    let source = if node.contains(&root) { plan.port(root) } else { before };
    if plan.is_root() {
        plan.scatter(carriers);
    }
    if let Some(share) = share {
        plan.step(source, local | unless(next.contains(&root), after), share, COPY);
    }
    plan.gather(carriers, COPY);
    plan.run_as(Course::default());
}

/// How many chunks an all-gather brings to this rank's node, and how many that passes on.
fn chunks(agreed: &Agreement, rank: u32) -> [u32; 2] {
    let node = agreed.placement.node(rank);
    let [_, next] = agreed.placement.around(&node);
    [node, next].map(|node| agreed.ranks - node.len() as u32)
}

pub(super) fn gathering_passes(agreed: &Agreement, rank: u32) -> u32 {
    let ([incoming, outgoing], rails) = (chunks(agreed, rank), agreed.placement.rails);
    let place = rank - agreed.placement.node(rank).start;
    let sent = if place < rails { outgoing.saturating_sub(place) } else { 0 };
    1 + incoming.max(sent).div_ceil(rails)
}

/// The first pass gathers within the node. In each later one, every rail brings the node one chunk
/// and takes one from its output to the next node, both counting down the ranks.
pub(super) fn all_gather(plan: &mut Plan, pass: u32) {
    let Plan { agreed, rank, ranks, .. } = *plan;
    let rails = agreed.placement.rails;
    let Rails { node, share, local, carriers, before, after } = Rails::lay(plan, rails);
    let own = plan.own;
    if pass == 0 {
        plan.set_chunks(local, |rank| rank);
        plan.step(own, local, rank, COPY);
        plan.gather(local & !own, COPY);
    } else {
        let (done, [incoming, outgoing]) = ((pass - 1) * rails, chunks(agreed, rank));
        let below = |end: u32, place: u32| (end + 2 * ranks - 1 - done - place) % ranks;
        plan.read_output();
        plan.set_chunks(carriers, |rank| below(node.start, rank - node.start));
        if let Some(place) = share {
            plan.step(own, unless(done + place >= outgoing, after), below(node.end, place), COPY);
            let dests = unless(done + place >= incoming, local);
            plan.step(before, dests, below(node.start, place), COPY);
        }
        let bringing = node.start..node.start + incoming.saturating_sub(done);
        plan.gather(carriers & plan.ports(bringing), COPY);
    }
    plan.run_as(Course::default());
}
