//! Makes descriptors from launches, and runs them on the CPU or hands them to a GPU.

mod agenda;
mod cpu;
mod gpu;
mod host;
mod kernels;
mod shape;

use std::sync::Arc;

pub(crate) use agenda::Agenda;
use agenda::{Content, Message};
pub(crate) use cpu::{CpuExecutor, Waiting};
pub(crate) use gpu::GpuExecutor;
pub(crate) use kernels::Kernels;
pub(crate) use shape::Limits;
use wccl_core::{
    descriptor::{Route, Transfer, Work},
    executor::Transfers,
    plan::Collective,
    tuning::Agreement,
};

use crate::{Result, gpu::Capture, link::Fabric};

/// All that one rank needs to make a launch. One caller has it at a time.
pub(crate) struct Engine {
    pub descriptors: Descriptors,
    pub executor: Executor,
    pub agenda: Agenda,
}

#[allow(clippy::large_enum_variant, reason = "a communicator has one, and every call uses it")]
pub(crate) enum Executor {
    Cpu(CpuExecutor),
    Gpu(GpuExecutor),
}

/// The descriptors of the launch at hand.
pub(crate) struct Descriptors {
    fabric: Arc<Fabric>,
    agreed: Agreement,
    rank: u32,
    work: Work,
    /// Whether the plan could go in place, and so depends on what was registered when it was made.
    may_offer: bool,
    routes: Vec<Route>,
    transfers: Vec<Transfer>,
}

impl Descriptors {
    pub fn new(fabric: Arc<Fabric>, rank: usize, status: u64) -> Result<Self> {
        let (agreed, rank) = (*fabric.agreement(), rank as u32);
        let mut work = Work::default();
        work.executor.status = status;
        for (link, peer) in work.links.iter_mut().zip(agreed.ports(rank)) {
            *link = fabric.link(peer as usize)?;
        }
        let (routes, transfers) = Default::default();
        Ok(Self { fabric, agreed, rank, work, may_offer: false, routes, transfers })
    }

    fn load(
        &mut self,
        content: &Content,
        messages: &[Message],
        capture: Option<&Capture>,
    ) -> Result<()> {
        match content {
            Content::Plan(collective) => self.load_plan(collective, capture),
            Content::Messages(range, _) => self.load_messages(&messages[range.clone()])?,
        }
        Ok(())
    }

    fn load_plan(&mut self, call: &Collective, capture: Option<&Capture>) {
        let work = &mut self.work;
        self.agreed.plan(self.rank, call, work);
        self.may_offer = work.in_place.repeat > 0;
        if self.may_offer {
            let buffers = call.exposed(self.rank, self.agreed.ranks);
            let capture = capture.filter(|_| self.agreed.registers_in_graphs(&work.task));
            work.in_place.repeat = self.fabric.offer(&buffers, capture, &mut work.offers).into();
        }
    }

    fn load_messages(&mut self, messages: &[Message]) -> Result<()> {
        self.routes.clear();
        self.transfers.clear();
        for route in messages.chunk_by(|a, b| (a.peer, a.direction) == (b.peer, b.direction)) {
            let first = self.transfers.len() as u32;
            self.transfers.extend(route.iter().map(|message| message.transfer));
            self.routes.push(Route {
                link: self.fabric.link(route[0].peer as usize)?,
                direction: route[0].direction,
                first,
                end: self.transfers.len() as u32,
                channels: route.iter().map(|message| message.transfer.channels).max().unwrap_or(0),
            });
        }
        Ok(())
    }

    fn batch(&self) -> Transfers<'_> {
        let channels = self.routes.iter().map(|route| route.channels).max().unwrap_or(0);
        let bank = &self.agreed.geometry.transfers;
        Transfers { bank, routes: &self.routes, transfers: &self.transfers, channels }
    }

    /// The address of the track that numbers collectives.
    fn collectives_track(&self) -> u64 {
        let own = if self.agreed.all_pairs() { self.rank as usize } else { 1 };
        self.work.links[own].tracks + self.agreed.geometry.collectives.track(0)
    }
}
