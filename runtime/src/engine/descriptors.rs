//! Turns a launch into what an executor is given.

use std::sync::Arc;

use wccl_core::{
    descriptor::{Bank, Link, ROUTE_LOCAL, Route, Track, Transfer, Work},
    plan::Collective,
    tuning::Agreement,
};

use super::{Content, Message};
use crate::{Result, gpu::Capture, link::Fabric};

/// The descriptors of the launch at hand.
#[derive(Clone)]
pub(crate) struct Descriptors {
    pub(super) fabric: Arc<Fabric>,
    pub(super) agreed: Agreement,
    pub(super) rank: u32,
    pub(super) work: Work,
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
        // Its outgoing tracks count collectives, so these are the incoming ones.
        let local_tracks = fabric.link(rank as usize)?.tracks + size_of::<Track>() as u64;
        let (may_offer, are_exchanges, routes, transfers) = Default::default();
        Ok(Self {
            fabric,
            agreed,
            rank,
            work,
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
        messages: &[Message],
        capture: Option<&Capture>,
    ) -> Result<()> {
        match content {
            Content::Plan(collective) => self.load_plan(collective, capture),
            Content::Messages(range, call) => {
                self.are_exchanges = call.is_some();
                self.load_messages(&messages[range.clone()])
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
