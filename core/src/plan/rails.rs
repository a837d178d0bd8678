//! The ports of the plans that go from node to node.

use core::ops::Range;

use heapless::Vec;

use super::steps::Plan;
use crate::descriptor::MAX_PORTS;

/// Each rail carries one share of the data, so that all of a host's ranks and cards are at work.
pub(super) struct Rails {
    pub node: Range<u32>,
    /// The share of this rank's rail, if it is on one that is in use.
    pub share: Option<u32>,
    /// The node's ranks, and the peers among them that are on rails in use.
    pub local: u16,
    pub carriers: u16,
    /// This rank's neighbours on its rail. They are one port if there are two nodes.
    pub before: u16,
    pub after: u16,
}

impl Rails {
    /// Gives the plan its ports. The chunk of each in the node is its place there.
    pub fn lay(plan: &mut Plan, rails: u32) -> Self {
        let (placement, rank) = (&plan.agreed.placement, plan.rank);
        let node = placement.node(rank);
        let share = Some(rank - node.start).filter(|&place| place < rails);
        let neighbours = share.and(placement.on_rail(rank));
        let mut ranks: Vec<_, MAX_PORTS> = node.clone().collect();
        for neighbour in neighbours.into_iter().flatten() {
            if !ranks.contains(&neighbour) {
                ranks.extend([neighbour]);
            }
        }
        ranks.sort_unstable();
        plan.name(ranks.iter().copied());
        let (local, carriers) =
            (plan.ports(node.clone()), plan.ports(node.start..node.start + rails));
        plan.set_chunks(local, |rank| rank - node.start);
        let [before, after] = neighbours.map_or([0; 2], |both| both.map(|it| plan.port(it)));
        Self { node, share, local, carriers: carriers & !plan.own, before, after }
    }
}
