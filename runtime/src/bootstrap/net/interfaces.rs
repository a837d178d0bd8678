//! This host's addresses: which to offer, and which of a peer's to try first.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    ffi::CStr,
    fs, io, iter,
    net::{IpAddr, SocketAddr, SocketAddrV6, TcpStream},
    path::Path,
    ptr,
    sync::OnceLock,
};

use crate::{
    Config, Error, Result,
    bootstrap::wire::{Reader, Writer},
    config::{Family, Settings},
    error::system_error,
    values::Speed,
};

const MAX_OFFERED: usize = 24;
/// How many link-local routes may go before the others. Each that leads nowhere holds up a dial.
const MAX_AHEAD: usize = 4;

/// One address of an interface that is up.
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    mask: IpAddr,
    /// The interface's index, for a link-local IPv6 address.
    pub scope: u32,
    has_carrier: bool,
    merit: OnceLock<(bool, Speed)>,
}

impl Interface {
    pub fn is_on_link(&self, other: IpAddr) -> bool {
        let bits = |address: IpAddr| match address {
            IpAddr::V4(v4) => u128::from(v4.to_bits()),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        self.address.is_ipv4() == other.is_ipv4()
            && (bits(self.address) ^ bits(other)) & bits(self.mask) == 0
    }

    pub fn is_left_out(&self, settings: &Settings) -> bool {
        settings.interfaces.as_ref().is_some_and(|list| !list.allows(&self.name, None))
    }

    /// Why this address is not offered to other hosts.
    pub fn objection(&self, settings: &Settings) -> Option<&'static str> {
        let family = if self.address.is_ipv4() { Family::V4 } else { Family::V6 };
        if self.address.is_loopback() {
            Some("used within this host")
        } else if self.is_left_out(settings) {
            Some("left out by NCCL_SOCKET_IFNAME")
        } else if settings.family.is_some_and(|wanted| wanted != family) {
            Some("left out by NCCL_SOCKET_FAMILY")
        } else {
            (!self.has_carrier).then_some("not used: no carrier")
        }
    }

    /// Hardware before bridges and tunnels, then by speed.
    fn merit(&self) -> (bool, Speed) {
        *self.merit.get_or_init(|| {
            let folder = Path::new("/sys/class/net").join(self.device());
            let speed = fs::read_to_string(folder.join("speed")).ok();
            let unknown = if self.name.starts_with("thunderbolt") { 10_000 } else { 0 };
            let hardware = ["device", "bonding"].iter().any(|entry| folder.join(entry).exists());
            (hardware, Speed(speed.and_then(|speed| speed.trim().parse().ok()).unwrap_or(unknown)))
        })
    }

    /// An address may be listed under a label, such as `eth0:1`.
    pub fn device(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }

    /// Nearly every interface has a link-local IPv6 address, and most lead to no peer. So its speed
    /// counts only on hardware that has no routed address, as at the end of a direct cable.
    fn speed_among(&self, all: &[Self]) -> Speed {
        let is_routed = |other: &Self| other.device() == self.device() && !other.is_link_local();
        if needs_scope(self.address) && (all.iter().any(is_routed) || !self.merit().0) {
            return Speed(0);
        }
        self.merit().1
    }

    fn is_link_local(&self) -> bool {
        needs_scope(self.address) || matches!(self.address, IpAddr::V4(v4) if v4.is_link_local())
    }
}

/// An address at which a host may be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    pub address: IpAddr,
    pub speed: Speed,
}

impl Offer {
    /// Megabits a second in each step, so that a unique id has room for more addresses.
    const STEP: u32 = 100;

    pub fn write(&self, writer: &mut Writer) {
        writer.address(self.address).u16(u16::try_from(self.speed.0 / Self::STEP).unwrap_or(0));
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { address: reader.address()?, speed: Speed(u32::from(reader.u16()?) * Self::STEP) })
    }
}

pub fn list() -> Result<Vec<Interface>> {
    let mut first = ptr::null_mut();
    // SAFETY: `first` is a valid place for the list's head.
    if unsafe { libc::getifaddrs(&mut first) } != 0 {
        let error = io::Error::last_os_error();
        return Err(system_error("cannot list the network interfaces", error));
    }
    // SAFETY: the nodes live until `freeifaddrs`.
    let nodes = unsafe { iter::successors(first.as_ref(), |node| node.ifa_next.as_ref()) };
    let up = nodes.filter(|node| node.ifa_flags & libc::IFF_UP as u32 != 0);
    let interfaces = up.filter_map(|node| {
        // SAFETY: `getifaddrs` gives a name, and addresses that are null or valid.
        let (name, (address, scope), (mask, _)) = unsafe {
            (CStr::from_ptr(node.ifa_name), decode(node.ifa_addr)?, decode(node.ifa_netmask)?)
        };
        let has_carrier = node.ifa_flags & libc::IFF_LOWER_UP as u32 != 0;
        let (name, merit) = (name.to_string_lossy().into(), OnceLock::new());
        Some(Interface { name, address, mask, scope, has_carrier, merit })
    });
    let interfaces = interfaces.collect();
    // SAFETY: nothing borrows the list any more.
    unsafe { libc::freeifaddrs(first) };
    Ok(interfaces)
}

/// # Safety
/// `address` is null, or points to the kind of address that its family names.
unsafe fn decode(address: *const libc::sockaddr) -> Option<(IpAddr, u32)> {
    // SAFETY: by this function's contract.
    unsafe {
        match i32::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                let v4 = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some((v4.sin_addr.s_addr.to_ne_bytes().into(), 0))
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some((v6.sin6_addr.s6_addr.into(), v6.sin6_scope_id))
            }
            _ => None,
        }
    }
}

pub fn needs_scope(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local())
}

/// Every address that is up, the fastest first. Link-local IPv6 comes last, as the first to be left
/// out where there is no room for all.
pub fn ranked(settings: &Settings) -> Result<Vec<Interface>> {
    let mut all = list()?;
    if let Some(filter) = settings.interfaces.as_ref().filter(|filter| !filter.excludes())
        && !all.iter().any(|interface| filter.allows(&interface.name, None))
    {
        let names: BTreeSet<_> = all.iter().map(|interface| &interface.name[..]).collect();
        return Err(Error::invalid(format_args!(
            "NCCL_SOCKET_IFNAME matches no interface that is up: this host has {}",
            Vec::from_iter(names).join(", ")
        )));
    }
    all.sort_by_cached_key(|interface| {
        (needs_scope(interface.address), Reverse(interface.merit()), interface.address.is_ipv6())
    });
    Ok(all)
}

/// The addresses at which other hosts may reach this one, in the order of [`ranked`].
pub fn to_offer(settings: &Settings) -> Result<Vec<Offer>> {
    let all = ranked(settings)?;
    let usable = all.iter().filter(|i| i.objection(settings).is_none()).take(MAX_OFFERED);
    Ok(usable.map(|i| Offer { address: i.address, speed: i.speed_among(&all) }).collect())
}

/// A line for each address, for `wccl doctor`.
pub fn describe_interfaces(config: &Config) -> Result<Vec<String>> {
    let (settings, mut place) = (Settings::resolve(config)?, 0);
    let all = ranked(&settings)?;
    let (scoped, plain) =
        all.iter().map(|i| (i, i.speed_among(&all))).partition(|(i, _)| needs_scope(i.address));
    let describe = |interface: &Interface| {
        let verdict = interface.objection(&settings).map(String::from).unwrap_or_else(|| {
            place += 1;
            let (hardware, speed) = interface.merit();
            let kind = if hardware { "hardware" } else { "virtual" };
            format!("choice {place} ({kind}, {speed}), used if it reaches the peer")
        });
        format!("{} {}: {verdict}", interface.name, interface.address)
    };
    Ok(merge(plain, scoped).into_iter().map(describe).collect())
}

/// The interface that has the address of our end, as in `eth0 (10.0.0.1), 25 Gb/s`.
pub fn interface_of(socket: &TcpStream) -> String {
    let Ok(local) = socket.local_addr() else { return "a closed socket".into() };
    let address = local.ip().to_canonical();
    let scope = if let SocketAddr::V6(v6) = local { v6.scope_id() } else { 0 };
    match list().unwrap_or_default().iter().find(|i| (i.address, i.scope) == (address, scope)) {
        Some(own) if address.is_loopback() => format!("{} ({address})", own.name),
        Some(own) => format!("{} ({address}), {}", own.name, own.merit().1),
        None => address.to_string(),
    }
}

/// A peer's addresses in the order to try them: on one of our links, then routed. A link-local
/// IPv6 address is tried by each of our links, and goes before those that it is faster than.
pub fn routes(ours: &[Interface], theirs: &[Offer], port: u16) -> Vec<SocketAddr> {
    let live = || ours.iter().filter(|interface| interface.has_carrier);
    // An address that we have too, such as a container bridge's, would lead back here.
    let foreign = theirs.iter().filter(|offer| ours.iter().all(|i| i.address != offer.address));
    let (mut plain, mut scoped) = (Vec::new(), Vec::new());
    for &Offer { address, speed } in foreign {
        match address {
            IpAddr::V6(v6) if needs_scope(address) => {
                scoped.extend(live().filter(|i| needs_scope(i.address)).map(|interface| {
                    let route = SocketAddrV6::new(v6, port, 0, interface.scope);
                    (route.into(), speed.min(interface.speed_among(ours)))
                }))
            }
            _ => plain.push((SocketAddr::new(address, port), speed)),
        }
    }
    plain.sort_by_key(|(route, _)| !live().any(|interface| interface.is_on_link(route.ip())));
    // To ask a driver for its speed takes a while, and mostly nothing depends on it.
    if scoped.iter().any(|&(_, speed)| speed > Speed(0)) {
        for (route, speed) in &mut plain {
            let fastest = |may_carry: &dyn Fn(&&Interface) -> bool| {
                live().filter(may_carry).map(Interface::merit).max().unwrap_or_default().1
            };
            *speed = (*speed).min(match live().any(|i| i.is_on_link(route.ip())) {
                true => fastest(&|i| i.is_on_link(route.ip())),
                false => fastest(&|i| !i.is_link_local()),
            });
        }
    }
    merge(plain, scoped)
}

/// Keeps the order of `plain`, and puts the best of `scoped` before the first that is slower.
fn merge<T>(plain: Vec<(T, Speed)>, mut scoped: Vec<(T, Speed)>) -> Vec<T> {
    scoped.sort_by_key(|&(_, speed)| Reverse(speed));
    let (mut scoped, mut all) = (scoped.into_iter().enumerate().peekable(), Vec::new());
    for (way, speed) in plain {
        let overtakes =
            |(place, (_, its)): &(usize, (T, Speed))| *place < MAX_AHEAD && *its > speed;
        all.extend(iter::from_fn(|| scoped.next_if(overtakes)).map(|(_, (way, _))| way));
        all.push(way);
    }
    all.extend(scoped.map(|(_, (way, _))| way));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each address is `INTERFACE ADDRESS GIGABITS`. The interface's number is its scope, and only
    /// one whose name starts with `v` is virtual.
    fn host(addresses: &[&str]) -> Vec<Interface> {
        let interface = |text: &&str| {
            let words: Vec<_> = text.split(' ').collect();
            let address: IpAddr = words[1].parse().unwrap();
            let speed = Speed(words[2].parse::<u32>().unwrap() * 1000);
            Interface {
                name: words[0].into(),
                address,
                mask: if address.is_ipv4() { "255.255.0.0" } else { "ffff::" }.parse().unwrap(),
                scope: words[0][1..].parse().unwrap(),
                has_carrier: true,
                merit: (!text.starts_with('v'), speed).into(),
            }
        };
        addresses.iter().map(interface).collect()
    }

    fn tried(ours: &[&str], theirs: &[&str]) -> Vec<String> {
        let theirs = host(theirs);
        let offer = |i: &Interface| Offer { address: i.address, speed: i.speed_among(&theirs) };
        let routes = routes(&host(ours), &Vec::from_iter(theirs.iter().map(offer)), 7);
        routes.iter().map(|route| route.to_string().replace(":7", "")).collect()
    }

    #[test]
    fn a_link_local_address_goes_first_only_if_both_its_ends_are_faster() {
        let first = |ours: [&str; 2], theirs: [&str; 2]| tried(&ours, &theirs).remove(0);
        let (slow, cable) =
            (["e1 10.0.0.1 1", "e1 10.0.0.2 1"], ["t2 fe80::1 20", "t3 fe80::2 20"]);
        assert_eq!(first([slow[0], cable[0]], [slow[1], cable[1]]), "[fe80::2%2]");
        assert_eq!(first([slow[0], cable[0]], ["e1 10.0.0.2 100", cable[1]]), "[fe80::2%2]");
        assert_eq!(first([slow[0], cable[0]], ["e1 10.9.0.2 100", cable[1]]), "[fe80::2%2]");
        assert_eq!(first(["e1 10.0.0.1 20", cable[0]], ["e1 10.0.0.2 20", cable[1]]), "10.0.0.2");
        assert_eq!(first([slow[0], "t2 fe80::1 1"], [slow[1], cable[1]]), "10.0.0.2");
        assert_eq!(first([slow[0], cable[0]], [slow[1], "t3 fe80::2 1"]), "10.0.0.2");
        assert_eq!(first([slow[0], cable[0]], [slow[1], "v3 fe80::2 20"]), "10.0.0.2");
    }

    #[test]
    fn cards_that_have_routed_addresses_hold_nothing_up() {
        let ours = ["e1 10.0.0.1 1", "e2 10.1.0.1 400", "e2 fe80::1 400"];
        let theirs = ["e2 10.2.0.2 400", "e1 10.0.0.2 1", "e2 fe80::2 400"];
        assert_eq!(tried(&ours, &theirs), ["10.0.0.2", "10.2.0.2", "[fe80::2%2]"]);
    }

    #[test]
    fn only_a_few_link_local_addresses_are_tried_before_a_routed_one() {
        let ours = ["e1 10.0.0.1 1", "t2 fe80::a 20", "t3 fe80::b 20", "t4 fe80::c 40"];
        let theirs = ["e1 10.0.0.2 1", "t2 fe80::d 20", "t3 fe80::e 20", "t4 fe80::f 40"];
        let tried = tried(&ours, &theirs);
        assert_eq!((&*tried[0], &*tried[MAX_AHEAD], tried.len()), ("[fe80::f%4]", "10.0.0.2", 10));
    }
}
