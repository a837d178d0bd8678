//! Keeps connections on the interfaces that `NCCL_SOCKET_IFNAME` allows.
//!
//! Linux routes by destination, so with two cards in one subnet everything leaves by the first,
//! whatever the source address. Only a socket that is bound to a device escapes that, but it also
//! hears nothing that arrives by another. So both ends try bound sockets, and fall back.

use std::{
    collections::BTreeSet,
    fs,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::{Arc, Once},
};

use super::{
    Door,
    interfaces::{self, Interface, needs_scope},
};
use crate::{Result, config::Settings, log};

/// The device by which a connection leaves, and its address.
#[derive(Clone, PartialEq, Eq)]
pub struct Exit {
    /// `None` leaves it to the routing rules for `source`.
    pub device: Option<String>,
    pub source: SocketAddr,
}

/// One way to dial a listener.
#[derive(Clone)]
pub struct Route {
    pub address: SocketAddr,
    pub exit: Option<Exit>,
    /// Zero, unless this is a fallback that leaves the choice of a card to either kernel.
    pub tier: u8,
}

impl From<SocketAddr> for Route {
    fn from(address: SocketAddr) -> Self {
        Self { address, exit: None, tier: 0 }
    }
}

impl Route {
    pub fn warn_if_fallback(&self) {
        static WARNED: Once = Once::new();
        if self.tier > 0 {
            WARNED.call_once(|| {
                log::warn!(
                    "the interfaces that NCCL_SOCKET_IFNAME names do not carry a connection to {} \
                     both ways, so the routing table decides. With two cards in one subnet, set \
                     both net.ipv4.conf.all.rp_filter=2 and net.ipv4.conf.all.arp_ignore=1 on each \
                     host",
                    self.address.ip()
                );
            });
        }
    }
}

/// The allowed interfaces, the fastest first. Empty if this host has no others.
#[derive(Clone, Default)]
pub struct Exits(Arc<[Interface]>);

impl Exits {
    pub fn new(settings: &Settings) -> Result<Self> {
        if settings.interfaces.is_none() {
            return Ok(Self::default());
        }
        let all = interfaces::ranked(settings)?;
        let has_others = all.iter().any(|i| !i.address.is_loopback() && i.is_left_out(settings));
        Ok(Self(
            all.into_iter().filter(|i| has_others && i.objection(settings).is_none()).collect(),
        ))
    }

    pub fn devices(&self) -> BTreeSet<&str> {
        self.0.iter().map(Interface::device).collect()
    }

    /// The ways to dial `door` at `candidates`, those that keep to both ends' interfaces first.
    pub fn routes(&self, door: &Door, candidates: &[SocketAddr]) -> Vec<Route> {
        let mut routes = Vec::new();
        for &plain in candidates {
            let host = plain.ip();
            if host.is_loopback() {
                routes.push(plain.into());
                continue;
            }
            let mut bound = plain;
            if door.bound_port != 0 {
                bound.set_port(door.bound_port);
            }
            let exit = self.towards(plain);
            let mut ways = vec![(bound, exit.clone()), (plain, exit)];
            ways.dedup();
            if ways[0].1.is_some() {
                ways.extend(ways.clone().into_iter().map(|(address, _)| (address, None)));
            }
            let is_unwanted = door.bound_port != 0
                && door.addresses.iter().all(|o| o.address != host)
                || self.is_by_other_link(plain);
            let tiers = if is_unwanted { 4.. } else { 0.. };
            routes.extend(tiers.zip(ways).map(|(tier, (address, exit))| Route {
                address,
                exit,
                tier,
            }));
        }
        // With two cards in one subnet either may answer ARP for the other's address, at any time.
        // So a route that needs no binding goes first, such as one to a link-local IPv6 address.
        routes.sort_by_key(|route| (route.tier, route.exit.is_some()));
        routes
    }

    /// A link-local address names its interface itself.
    fn is_by_other_link(&self, address: SocketAddr) -> bool {
        let SocketAddr::V6(v6) = address else { return false };
        let is_allowed = self.0.is_empty() || self.0.iter().any(|i| i.scope == v6.scope_id());
        needs_scope(address.ip()) && !is_allowed
    }

    /// `None` where the kernel's own choice is right, or we have no better.
    fn towards(&self, peer: SocketAddr) -> Option<Exit> {
        let host = peer.ip();
        let fits =
            |i: &&Interface| i.address.is_ipv4() == host.is_ipv4() && !needs_scope(i.address);
        let usable = || self.0.iter().filter(fits).filter(|_| !needs_scope(host));
        let best = usable().find(|i| i.is_on_link(host)).or(usable().next())?;
        if kernel_source(peer).is_some_and(|source| usable().any(|i| i.address == source)) {
            return None;
        }
        let (device, source) = (best.device(), SocketAddr::new(best.address, 0));
        // Strict filtering drops the answers, unless a rule for the source leads by the device anyway.
        // Even to try would teach the peer to send to a card that hears nothing.
        let is_filtered = host.is_ipv4() && checks_reverse_path(device);
        Some(Exit { device: (!is_filtered).then(|| device.into()), source })
    }
}

/// Whether `rp_filter` is strict. The higher of the two values counts, and 2 is loose.
fn checks_reverse_path(device: &str) -> bool {
    let mode = |name| fs::read_to_string(format!("/proc/sys/net/ipv4/conf/{name}/rp_filter")).ok();
    mode("all").max(mode(device)).is_some_and(|mode| mode.trim() == "1")
}

/// The address from which the routing table reaches `peer`. Nothing is sent.
fn kernel_source(peer: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
}
