//! Connecting the links that cross a network: those that collectives use while joining, and the
//! rest when first used.

mod greeting;

use std::{
    sync::{Arc, Mutex, OnceLock},
    thread::JoinHandle,
};

use wccl_core::{cost::Figures, tuning::Agreement};

pub(super) use self::greeting::Greeting;
use super::{
    proxy::{Mailboxes, Proxy, Sockets, Tcp, Wire, threads_for},
    rdma,
    routes::{Routes, cannot_use},
};
use crate::{
    Device, ErrorKind, Result, Transport,
    bootstrap::{Control, Mesh, interface_of},
    config::Settings,
    log,
    sync::lock,
};

/// The mesh's tag for the data sockets, and for requests to open one.
const NETWORK_TAG: u32 = u32::from_le_bytes(*b"link");
/// And those after it.
const LANE_TAG: u32 = u32::from_le_bytes(*b"\0lan");
const CREDITS_TAG: u32 = u32::from_le_bytes(*b"cred");

struct Remote {
    mailboxes: Mailboxes,
    wanted: Transport,
    forced: bool,
    /// How many this rank would serve.
    lanes: usize,
    connecting: Mutex<()>,
    connected: OnceLock<Transport>,
}

struct Links {
    control: Arc<Control>,
    /// For after joining, when a cancel means nothing.
    settings: Settings,
    /// By rank.
    remotes: Vec<Option<Remote>>,
    proxy: Arc<Proxy>,
    cards: rdma::Cards,
    /// The link from this rank to the one before is the first to cross a network, and is timed.
    timed: usize,
    figures: OnceLock<Figures>,
}

pub(super) struct Network {
    links: Arc<Links>,
    /// `None` once closed.
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Network {
    pub fn connect(
        mesh: &Mesh,
        device: &Device,
        settings: &Settings,
        routes: &Routes,
        mirrored: Vec<(usize, Mailboxes)>,
        agreed: &Agreement,
    ) -> Result<Self> {
        let (rank, control) = (mesh.rank(), mesh.handle());
        // The other cores of a CPU rank are the program's.
        let usual = || if device.is_cpu() { 1 } else { threads_for(control.ranks_here()) };
        let threads = settings.proxy_threads.map_or_else(usual, |threads| threads as usize);
        let proxy =
            Arc::new(Proxy::new(control.clone(), device.is_cpu(), threads, settings.timeout)?);
        let all = mirrored.iter().map(|&(peer, _)| peer);
        let at_once = Vec::from_iter(all.filter(|&peer| agreed.is_planned(rank, peer)));
        let whole = mirrored.iter().filter(|(_, mailboxes)| mailboxes.whole).count();
        let (peers, on_demand) = (mirrored.len(), at_once.len() < mirrored.len());
        let mut remotes: Vec<_> = (0..mesh.size()).map(|_| None).collect();
        for (peer, mailboxes) in mirrored {
            let (wanted, forced) = (routes.between(rank, peer)?, routes.is_forced(rank, peer));
            let lanes = proxy.lanes_for(if mailboxes.whole { whole } else { peers });
            let (connecting, connected) = Default::default();
            remotes[peer] =
                Some(Remote { mailboxes, wanted, forced, lanes, connecting, connected });
        }
        let mut later = settings.clone();
        later.cancel = None;
        let cards = rdma::Cards::new(routes, rank);
        let (timed, figures) = (agreed.placement.first_run as usize, OnceLock::new());
        let links =
            Arc::new(Links { control, settings: later, remotes, proxy, cards, timed, figures });
        // Every rank goes in rising order, so the lowest pair that is left can always meet.
        for peer in at_once {
            links.connect(peer, false, settings)?;
        }
        if on_demand {
            let links = Arc::downgrade(&links);
            mesh.serve(NETWORK_TAG, move |control, peer, _| {
                if let Some(links) = links.upgrade()
                    && let Err(error) = links.connect(peer, false, &links.settings)
                {
                    control.health().fail(error);
                }
            })?;
        }
        let thread = Mutex::new(Some(links.proxy.start()?));
        links.proxy.deliver_at_exit();
        Ok(Self { links, thread })
    }

    pub fn figures(&self) -> Option<Figures> {
        self.links.figures.get().copied()
    }

    #[inline]
    pub fn proxy(&self) -> &Proxy {
        &self.links.proxy
    }

    /// Gets the link to `peer` ready for a call, if it is a network link.
    #[inline]
    pub fn open(&self, peer: usize) -> Result<()> {
        let links = &self.links;
        links.proxy.expect_traffic(peer);
        match &links.remotes[peer] {
            Some(remote) if remote.connected.get().is_none() => {
                let connected = links.connect(peer, true, &links.settings);
                connected.map_err(|error| links.control.health().fail(error))
            }
            _ => Ok(()),
        }
    }

    /// For a link that is still to be connected, the one that will be tried first.
    pub fn transport(&self, peer: usize) -> Option<Transport> {
        let remote = self.links.remotes.get(peer)?.as_ref()?;
        let mut others = self.links.remotes.iter().flatten().filter_map(|r| r.connected.get());
        let unlikely = !remote.forced && !others.any(|&kind| kind == Transport::Rdma);
        let expected = if unlikely { Transport::Tcp } else { remote.wanted };
        Some(*remote.connected.get().unwrap_or(&expected))
    }

    pub fn close(&self) -> Result<()> {
        let mut thread = lock(&self.thread);
        if self.links.control.health().is_inherited() {
            std::mem::forget(thread.take());
        }
        let Some(running) = thread.take() else { return Ok(()) };
        self.proxy().stop(running);
        self.proxy().close()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        _ = self.close();
    }
}

impl Links {
    /// With `ask`, the peer does not expect it, and its service thread is told to meet us.
    #[cold]
    fn connect(&self, peer: usize, ask: bool, settings: &Settings) -> Result<()> {
        let (Some(remote), control) = (&self.remotes[peer], &*self.control) else { return Ok(()) };
        let _connecting = lock(&remote.connecting);
        if remote.connected.get().is_some() {
            return Ok(());
        }
        if ask {
            control.send(peer, NETWORK_TAG, &[])?;
        }
        let open = |tag| match control.dials(peer) {
            true => control.dial(peer, tag).map(Arc::new),
            false => control.accept(peer, tag).map(Arc::new),
        };
        let socket = open(NETWORK_TAG)?;
        let greeting = Greeting::new(control, settings, peer, &socket)?;
        greeting.prove()?;
        let (transport, wire) = remote.choose_wire(&greeting, &self.cards)?;
        let mut sockets = Sockets { data: vec![socket.clone()], credits: None };
        if wire.is_stream() {
            let lanes = (LANE_TAG..).take(greeting.least(remote.lanes)?);
            lanes.map(open).try_for_each(|lane| lane.map(|lane| sockets.data.push(lane)))?;
            sockets.data.iter().for_each(|socket| Tcp::tune(socket));
            sockets.credits = Some(open(CREDITS_TAG)?);
            if [control.rank().min(peer) + 1, control.rank().max(peer)] == [self.timed; 2] {
                greeting.time()?.inspect(|&figures| _ = self.figures.set(figures));
            }
            log::debug!(
                "rank {} has {} data sockets to rank {peer}",
                control.rank(),
                sockets.data.len()
            );
        }
        self.proxy.add(peer, sockets, wire.into(), &remote.mailboxes)?;
        remote.connected.get_or_init(|| transport);
        Ok(())
    }
}

impl Remote {
    fn choose_wire(
        &self,
        greeting: &Greeting<'_>,
        cards: &rdma::Cards,
    ) -> Result<(Transport, Box<dyn Wire>)> {
        let (rank, peer) = (greeting.control.rank(), greeting.peer);
        if self.wanted == Transport::Rdma {
            let why = match rdma::connect(greeting, &self.mailboxes, cards) {
                Ok(wire) => return Ok((Transport::Rdma, wire)),
                Err(why) => why,
            };
            greeting.check()?;
            let fallback = format_args!("rank {rank} uses tcp and not rdma to rank {peer}: {why}");
            match why.kind() {
                ErrorKind::Remote => return Err(why),
                _ if self.forced => {
                    return Err(cannot_use(Transport::Rdma, rank.min(peer), rank.max(peer), &why));
                }
                // Most hosts have no such card, and that is nothing to warn of.
                ErrorKind::Unsupported => log::info!("{fallback}"),
                _ => log::warn!("{fallback}"),
            }
        }
        log::info!("rank {rank} reaches rank {peer} through {}", interface_of(greeting.socket));
        Ok((Transport::Tcp, Box::new(Tcp)))
    }
}
