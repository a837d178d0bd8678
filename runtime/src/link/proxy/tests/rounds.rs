//! What a proxy's rounds cost, counted at its wire.

use std::{
    io,
    net::TcpStream,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use wccl_core::layout::step_after;

use super::{Mirror, socket_pair};
use crate::{
    bootstrap::{DataSocket, Mesh},
    config::Settings,
    link::proxy::{Incoming, Proxy, Shipment, Sockets, Tcp, Way, Wire},
};

const RANKS: usize = 33;
const ROUNDS: usize = 1000;

/// TCP, which counts its system calls. As no stream it is polled, like a card.
struct Counting {
    calls: AtomicUsize,
    is_stream: bool,
}

impl Wire for Counting {
    fn is_stream(&self) -> bool {
        self.is_stream
    }

    fn send(&self, socket: &TcpStream, shipment: &mut Shipment) -> io::Result<usize> {
        self.calls.fetch_add(1, Relaxed);
        Tcp.send(socket, shipment)
    }

    fn receive(&self, socket: &TcpStream, incoming: &mut Incoming) -> io::Result<usize> {
        self.calls.fetch_add(1, Relaxed);
        Tcp.receive(socket, incoming)
    }

    fn short_of(&self, way: Way, socket: &DataSocket) -> usize {
        self.calls.fetch_add(1, Relaxed);
        Tcp.short_of(way, socket)
    }
}

/// Two proxies with 32 links between them, none of which plans use.
struct Pair {
    proxies: [Proxy; 2],
    links: Vec<[Mirror; 2]>,
    wire: Arc<Counting>,
    _meshes: Vec<Mesh>,
}

impl Pair {
    fn new(is_stream: bool) -> Self {
        let meshes = Mesh::local(RANKS, &Settings::default()).unwrap();
        let proxies = [0, 1].map(|end| Proxy::new(meshes[end].handle(), true, 1, None).unwrap());
        let wire = Arc::new(Counting { calls: AtomicUsize::new(0), is_stream });
        let link = |peer| {
            let mut sockets = socket_pair().into_iter();
            proxies.each_ref().map(|proxy| {
                let mut mirror = Mirror::new();
                (mirror.boxes.whole, mirror.bank) = (false, mirror.boxes.geometry.transfers);
                let data = vec![sockets.next().unwrap()];
                proxy
                    .add(peer, Sockets { data, credits: None }, wire.clone(), &mirror.boxes)
                    .unwrap();
                mirror
            })
        };
        Self { links: (0..RANKS - 1).map(link).collect(), proxies, wire, _meshes: meshes }
    }

    /// Passes a step both ways on these links, as a graph's replay does: with no word to the proxy.
    fn exchange(&self, links: impl Iterator<Item = usize> + Clone, done: u32) {
        let (ends, step) = (links.flat_map(|link| &self.links[link]), step_after(done));
        ends.clone().for_each(|end| end.write(step, true, &[7; 8]));
        let start = Instant::now();
        while ends.clone().any(|end| end.read(step) != Some(vec![7; 8])) {
            assert!(start.elapsed() < Duration::from_secs(60), "a step was never found");
            self.pump(1);
        }
    }

    fn pump(&self, rounds: usize) {
        (0..rounds).for_each(|_| self.proxies.iter().for_each(|proxy| _ = proxy.pump()));
    }

    fn calls_in(&self, work: impl FnOnce()) -> usize {
        self.wire.calls.store(0, Relaxed);
        work();
        self.wire.calls.load(Relaxed)
    }
}

#[test]
fn after_an_all_to_all_quiet_sockets_cost_no_system_call() {
    let pair = Pair::new(true);
    pair.exchange(0..RANKS - 1, 0);
    pair.proxies[0].deliver(Way::Left).unwrap();
    assert_eq!(pair.calls_in(|| pair.pump(ROUNDS)), 0);
    // A send and a receive at each end.
    assert_eq!(pair.calls_in(|| pair.exchange(5..6, 1)), 4);
    assert_eq!(pair.calls_in(|| pair.proxies[0].deliver(Way::Left).unwrap()), 1);
}

#[test]
fn after_an_all_to_all_a_round_polls_one_quiet_link() {
    let pair = Pair::new(false);
    pair.exchange(0..RANKS - 1, 0);
    pair.pump(ROUNDS);
    assert_eq!(pair.calls_in(|| pair.pump(ROUNDS)), 2 * ROUNDS);
    pair.exchange(20..21, 1);
    assert_eq!(pair.proxies[0].roster.busy().count(), 1);
}
