//! The links of one rank. A link only decides where a FIFO lives: in a peer's GPU memory, in shared
//! host memory, or in private memory that a proxy mirrors over the network.

mod arena;
mod compression;
mod figures;
mod join;
mod mapping;
mod network;
mod peer_access;
mod proof;
mod proxy;
mod rdma;
mod registration;
mod routes;
mod shared;
mod trial;

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use wccl_core::{
    descriptor::{Link, MAX_PORTS, Offer},
    placement::Placement,
    tuning::Agreement,
};

pub(crate) use self::proxy::Traffic;
use self::{
    arena::Arena, figures::Measured, join::Joining, network::Network, proxy::Way,
    registration::Registry, routes::Routes,
};
pub use self::{rdma::describe_rdma, registration::Registration};
use crate::{
    Device, LogLevel, Result, Transport,
    bootstrap::Mesh,
    config::Settings,
    gpu::{Capture, Launches},
    log,
};

/// One rank's links to all the others.
pub(crate) struct Fabric {
    /// Comes first, so that its threads end before the arena goes.
    network: Option<Network>,
    arena: Arena,
    /// Set if the links can use buffers in place.
    registry: Option<Arc<Registry>>,
    /// For each rank but this one.
    transports: Vec<Option<Transport>>,
}

impl Fabric {
    /// Collective. `agree` must give every rank the same answer, and is asked again if a link fails
    /// its test.
    pub fn connect(
        mesh: &Mesh,
        device: &Device,
        settings: &Settings,
        agree: &dyn Fn(Placement) -> Agreement,
    ) -> Result<Self> {
        Self::try_connect(mesh, device, settings, agree).map_err(|error| mesh.health().fail(error))
    }

    fn try_connect(
        mesh: &Mesh,
        device: &Device,
        settings: &Settings,
        agree: &dyn Fn(Placement) -> Agreement,
    ) -> Result<Self> {
        let rank = mesh.rank();
        let (routes, mut arena, mapped) = Joining::new(mesh, device, settings)?.finish(agree)?;
        let route = |peer| routes.between(rank, peer).ok().filter(|_| peer != rank);
        let transports = (0..mesh.size()).map(route).collect();
        let mirrored = std::mem::take(&mut arena.mirrored);
        let network = match mirrored.is_empty() {
            true => None,
            false => {
                Some(Network::connect(mesh, device, settings, &routes, mirrored, &arena.agreement)?)
            }
        };
        let measured = Measured { mapped, network: network.as_ref().and_then(Network::figures) };
        let measured = measured.agree(mesh)?;
        measured.tune(&mut arena.agreement);
        let (token, graphs) = (routes.profiles[0].token, settings.graph_register);
        let circle = arena.agreement.circle(rank as u32).map(|it| it.start as _..it.end as _);
        let registry = circle.map(|it| Registry::start(mesh, device, it, token, graphs));
        let registry = registry.transpose()?;
        let mut fabric = Self { network, arena, registry, transports };
        let packing = compression::agree(mesh, &routes, settings, |peer| fabric.transport(peer))?;
        fabric.arena.agreement.packing = packing;
        if log::enabled(LogLevel::Info) {
            fabric.log_links(&routes, rank, measured);
        }
        Ok(fabric)
    }

    /// A line for all the peers that are reached alike.
    fn log_links(&self, routes: &Routes, rank: usize, measured: Measured) {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for peer in 0..self.transports.len() {
            let Some(transport) = self.transport(peer) else { continue };
            alike.entry((transport, routes.describe(rank, peer))).or_default().push(peer);
        }
        for ((transport, way), peers) in alike {
            let way = way.map(|way| format!(" through {way}")).unwrap_or_default();
            log::info!("rank {rank} uses {transport} to {peers:?}{way}");
        }
        for (kind, figures) in
            [("a host's links", measured.mapped), ("the network", measured.network)]
        {
            figures.inspect(|it| log::info!("the ranks measured {it} through {kind}"));
        }
    }

    pub fn agreement(&self) -> &Agreement {
        &self.arena.agreement
    }

    /// As [`Agreement::links`] lists them. [`Self::link`] connects one.
    #[inline]
    pub fn links(&self) -> &[Link] {
        &self.arena.links
    }

    /// Past 16 ranks, the first use of a network link that no plan names connects it. This rank's own
    /// link has only tracks.
    #[inline]
    pub fn link(&self, peer: usize) -> Result<Link> {
        if let Some(network) = &self.network {
            network.open(peer)?;
        }
        Ok(self.arena.links[peer])
    }

    /// `None` for this rank itself, and for one that does not exist.
    pub fn transport(&self, peer: usize) -> Option<Transport> {
        let connected = self.network.as_ref().and_then(|network| network.transport(peer));
        connected.or(*self.transports.get(peer)?)
    }

    pub fn gpu_bytes(&self) -> usize {
        self.arena.device_bytes
    }

    pub fn has_network(&self) -> bool {
        self.network.is_some()
    }

    /// To be called after each eager launch, which it wakes the proxy for, and at the end of each
    /// CPU call, whose last steps it sends.
    #[inline]
    pub fn kick(&self) {
        if let Some(network) = &self.network {
            network.proxy().kick();
        }
    }

    /// Lets a CPU rank do its proxy's work, with no hop between threads. Returns whether any bytes
    /// moved.
    #[inline]
    pub fn pump(&self) -> bool {
        self.network.as_ref().is_some_and(|network| network.proxy().pump())
    }

    /// In place of a copy to the slot at `to`, has the proxy send from `from`, if it can.
    ///
    /// # Safety
    /// Those bytes stay valid and unchanged until [`Self::reclaim`].
    #[inline]
    pub unsafe fn lend(&self, from: u64, to: u64, bytes: usize) -> bool {
        // SAFETY: the caller's promise.
        self.network
            .as_ref()
            .is_some_and(|network| unsafe { network.proxy().lend(from, to, bytes) })
    }

    /// Sends what was lent, and copies to its slots what the sockets do not take at once.
    pub fn reclaim(&self) {
        if let Some(network) = &self.network {
            network.proxy().reclaim();
        }
    }

    /// Sleeps for at most `duration`, and less if there is something to [`Self::pump`].
    pub fn nap(&self, duration: Duration) {
        match &self.network {
            Some(network) => network.proxy().nap(duration),
            None => std::thread::sleep(duration),
        }
    }

    /// Fills in how each peer addresses what it reads and what it writes of this rank's buffers, if
    /// all of them can use those in place. A captured call that `is_long` registers them for its graph.
    #[inline]
    pub fn offer(
        &self,
        buffers: &[Range<u64>; 2],
        capture: Option<&Capture>,
        is_long: bool,
        offers: &mut [Offer; MAX_PORTS],
    ) -> bool {
        let Some(registry) = &self.registry else { return false };
        match capture {
            Some(capture) => registry.offer_in_graph(capture, is_long, buffers, offers),
            None => registry.offer(buffers, offers),
        }
    }

    /// To be called once a plan has been launched on a GPU, or has ended on the CPU. Until then the
    /// buffers that it offers stay mapped, whatever another thread deregisters.
    #[inline]
    pub fn note_plan_queued(&self) {
        self.registry.iter().for_each(|registry| registry.note_queued());
    }

    /// Asks the peers to map `range`, which `owner` keeps valid.
    pub fn register(
        &self,
        range: Range<u64>,
        owner: Option<Arc<dyn Send + Sync>>,
        launches: Option<Launches>,
    ) -> Registration {
        let registry = self.registry.as_ref().filter(|_| !range.is_empty());
        registry.map_or_else(Registration::unused, |registry| registry.add(range, owner, launches))
    }

    /// Whether what was written for `peer` before `since` has left this host.
    pub fn has_left(&self, peer: usize, traffic: Traffic, since: Instant) -> bool {
        self.network.as_ref().is_none_or(|network| network.proxy().has_left(peer, traffic, since))
    }

    /// Waits until what finished calls sent has left this host.
    pub fn see_off(&self) -> Result<()> {
        self.network.as_ref().map_or(Ok(()), |network| network.proxy().deliver(Way::Left))
    }

    /// Waits until the peers have all that finished calls sent. After a failure it waits briefly.
    pub fn close(&self) -> Result<()> {
        self.network.as_ref().map_or(Ok(()), Network::close)
    }
}
