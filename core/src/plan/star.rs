//! A short all-reduce that crosses the network twice, among any number of ranks.
//!
//! Every rank sends its input to rank 0, which folds as many as it has ports in each pass. The fold
//! waits in a FIFO from rank 0 to itself. The result goes to the first rank of each node, and from
//! there to the others.

use core::iter;

use super::steps::{COPY, DELIVER, Plan};
use crate::{
    descriptor::{Course, MAX_PORTS, StepFlags, Wire},
    placement::Placement,
};

/// The peers of one pass, beside rank 0 and its loop.
const PEERS: u32 = MAX_PORTS as u32 - 2;

fn folding_passes(placement: &Placement) -> u32 {
    (placement.ranks - 1).div_ceil(PEERS)
}

pub(super) fn passes(placement: &Placement, rank: u32) -> u32 {
    let receivers = placement.node(0).end - 1 + placement.nodes - 1;
    if rank == 0 { folding_passes(placement) + receivers.div_ceil(PEERS) } else { 1 }
}

pub(super) fn plan(plan: &mut Plan, wire: Wire, pass: u32) {
    let folds = folding_passes(&plan.agreed.placement);
    match pass.checked_sub(folds) {
        _ if plan.rank > 0 => send_and_receive(plan),
        None => fold(plan, wire, pass),
        Some(pass) => hand_out(plan, pass),
    }
    // Rank 0 hands out no tile before it has folded all.
    plan.run_as(Course { lag: u32::MAX, laps: 1, ..Course::default() });
}

fn send_and_receive(plan: &mut Plan) {
    let node = plan.agreed.placement.node(plan.rank);
    plan.name((node.start > 0).then_some(0).into_iter().chain(node.clone()));
    let (own, hub) = (plan.own, plan.port(0));
    let (source, dests) = match plan.rank == node.start {
        true => (hub, plan.ports(node)),
        false => (plan.port(node.start), own),
    };
    plan.step(own, hub, 0, COPY);
    plan.step(source, dests, 0, DELIVER | StepFlags::LATE);
}

/// Gives rank 0 its ports, and returns its loop and these peers.
fn name(plan: &mut Plan, peers: impl Iterator<Item = u32>, pass: u32) -> (u16, u16) {
    let peers = peers.skip((pass * PEERS) as usize).take(PEERS as usize);
    plan.name([plan.ranks, 0].into_iter().chain(peers));
    (plan.port(plan.ranks), plan.ports(1..plan.ranks))
}

fn fold(plan: &mut Plan, wire: Wire, pass: u32) {
    let (looped, peers) = name(plan, 1..plan.ranks, pass);
    let mut flags = StepFlags::REDUCE;
    if pass > 0 {
        (flags, plan.incoming) = (flags | StepFlags::PARTIAL, wire);
    }
    match pass + 1 == folding_passes(&plan.agreed.placement) {
        true => flags |= StepFlags::FINISH,
        false => plan.outgoing = wire,
    }
    plan.step(if pass == 0 { plan.own } else { looped } | peers, looped, 0, flags);
}

fn hand_out(plan: &mut Plan, pass: u32) {
    let (placement, ranks) = (&plan.agreed.placement, plan.ranks);
    let node = placement.node(0);
    let firsts = iter::successors(Some(node.end), |&first| {
        Some(placement.node(first).end).filter(|&next| next < ranks)
    });
    let (looped, peers) = name(plan, firsts.chain(1..node.end), pass);
    let is_last = folding_passes(placement) + pass + 1 == passes(placement, 0);
    plan.step(looped, peers | if is_last { plan.own } else { looped }, 0, DELIVER);
}
