//! Turns a launch into what an executor is given.

use std::sync::Arc;

use wccl_core::{
    descriptor::{Bank, Link, ROUTE_LOCAL, Route, Routed, Track, Transfer, Work},
    plan::Collective,
    routing::Routing,
    tuning::Agreement,
};

use super::{Agenda, Content, Message};
use crate::{Result, gpu::Capture, link::Fabric};

/// The descriptors of the launch at hand.
#[derive(Clone)]
pub(crate) struct Descriptors {
    pub(super) fabric: Arc<Fabric>,
    pub(super) agreed: Agreement,
    pub(super) rank: u32,
    pub(super) work: Work,
    pub(super) routed: Routed,
    /// Whether the plan could go in place, and so depends on what was registered when it was made.
    pub(super) may_offer: bool,
    /// Whether the routes carry out a collective.
    are_exchanges: bool,
    /// The tracks of the rank's sends to itself.
    pub(super) local_tracks: u64,
    pub(super) routes: Vec<Route>,
    pub(super) transfers: Vec<Transfer>,
}

impl Descriptors {
    pub fn new(fabric: Arc<Fabric>, rank: usize, status: u64) -> Result<Self> {
        let (agreed, rank) = (*fabric.agreement(), rank as u32);
        let mut work = Work::default();
        work.executor.status = status;
        let routed = Routed { executor: work.executor, ..Routed::default() };
        // Its outgoing tracks count collectives, so these are the incoming ones.
        let local_tracks = fabric.link(rank as usize)?.tracks + size_of::<Track>() as u64;
        let (may_offer, are_exchanges, routes, transfers) = Default::default();
        Ok(Self {
            fabric,
            agreed,
            rank,
            work,
            routed,
            may_offer,
            are_exchanges,
            local_tracks,
            routes,
            transfers,
        })
    }

    pub(super) fn load(
        &mut self,
        content: &Content,
        agenda: &Agenda,
        capture: Option<&Capture>,
    ) -> Result<()> {
        match content {
            Content::Plan(call @ Collective { extents: 0, .. }) => self.load_plan(call, capture),
            Content::Plan(call) => {
                let extents = agenda.extents[call.extents as usize - 1..].as_ptr() as u64;
                self.load_plan(&Collective { extents, ..*call }, capture)
            }
            Content::Routed(call) => self.load_routed(call, capture),
            Content::Messages(range, call) => {
                self.are_exchanges = call.is_some();
                self.load_messages(&agenda.messages[range.clone()])
            }
        }
    }

    fn load_plan(&mut self, call: &Collective, capture: Option<&Capture>) -> Result<()> {
        let (work, links) = (&mut self.work, self.fabric.links());
        self.agreed.plan(self.rank, call, |index| links[index], work);
        // These are connected already, but the proxy watches them only when told.
        if work.bank != self.agreed.geometry.collectives {
            for link in &work.links[..work.ports as usize] {
                self.fabric.link(link.rank as usize)?;
            }
        }
        // A pair's kernels norm the inputs as they read them, but only in vectors, and if
        // no fp8 lands on them.
        if work.ports == 2
            && work.norm.width != 0
            && (!work.has_aligned_rows() || work.norm.quantised == work.task.input)
        {
            work.in_place.repeat = 0;
        }
        self.may_offer = work.in_place.repeat > 0;
        if self.may_offer {
            let [read, written] = call.exposed(self.rank, self.agreed.ranks);
            let buffers = [read, if work.pulls() { 0..0 } else { written }];
            let is_long = self.agreed.registers_in_graphs(&call.signature, work);
            work.in_place.repeat =
                self.fabric.offer(&buffers, capture, is_long, &mut work.offers).into();
            // Other nodes' ports may come first.
            work.offers.rotate_right((work.partners | 1 << work.own).trailing_zeros() as usize);
        }
        Ok(())
    }

    fn load_routed(&mut self, call: &Routing, capture: Option<&Capture>) -> Result<()> {
        // Past 16 ranks, some are connected only now.
        for peer in 0..self.agreed.ranks as usize {
            self.fabric.link(peer)?;
        }
        let (routed, links) = (&mut self.routed, self.fabric.links());
        self.agreed.route(self.rank, call, |peer| links[peer], routed);
        if routed.can_lend() {
            let (buffers, mut offers) = ([routed.exposed(), 0..0], Default::default());
            routed.lends = self.fabric.offer(&buffers, capture, true, &mut offers).into();
            routed.lent = offers.map(|offer| offer.input);
        }
        Ok(())
    }

    fn load_messages(&mut self, messages: &[Message]) -> Result<()> {
        self.routes.clear();
        self.transfers.clear();
        for route in messages.chunk_by(Message::has_route_of) {
            let first = self.transfers.len() as u32;
            self.transfers.extend(route.iter().map(|message| message.transfer));
            let link = self.fabric.link(route[0].peer as usize)?;
            let is_local = route[0].direction == ROUTE_LOCAL;
            self.routes.push(Route {
                link: if is_local { Link { tracks: self.local_tracks, ..link } } else { link },
                direction: route[0].direction,
                first,
                end: self.transfers.len() as u32,
                channels: route.iter().map(|message| message.transfer.channels).max().unwrap_or(0),
            });
        }
        Ok(())
    }

    #[inline]
    pub(super) fn bank(&self, route: &Route) -> &Bank {
        match self.are_exchanges {
            true => &self.agreed.geometry.exchanges,
            false => self.agreed.transfer_bank(self.rank, route.link.rank),
        }
    }

    /// The address of the track that numbers collectives.
    pub(super) fn collectives_track(&self) -> u64 {
        self.fabric.links()[self.rank as usize].tracks + self.agreed.geometry.collectives.track(0)
    }
}
