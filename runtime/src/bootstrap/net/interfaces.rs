//! This host's addresses: which to offer, and which of a peer's to try first.

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    ffi::CStr,
    fs, io, iter,
    net::{IpAddr, SocketAddr, SocketAddrV6},
    path::Path,
    ptr,
};

use crate::{
    Config, Error, Result,
    config::{Family, Settings},
    error::system_error,
};

const MAX_OFFERED: usize = 24;

/// One address of an interface that is up.
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    mask: IpAddr,
    /// The interface's index, for a link-local IPv6 address.
    pub scope: u32,
    has_carrier: bool,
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

    /// Hardware before bridges and tunnels, then by megabits a second.
    fn merit(&self) -> (bool, u32) {
        let folder = Path::new("/sys/class/net").join(&self.name);
        let speed = fs::read_to_string(folder.join("speed")).ok();
        let unknown = if self.name.starts_with("thunderbolt") { 10_000 } else { 0 };
        let hardware = ["device", "bonding"].iter().any(|entry| folder.join(entry).exists());
        (hardware, speed.and_then(|speed| speed.trim().parse().ok()).unwrap_or(unknown))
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
        Some(Interface { name: name.to_string_lossy().into(), address, mask, scope, has_carrier })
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

/// Every address that is up, the fastest first.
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

/// The addresses at which other hosts may reach this one, the fastest first.
pub fn to_offer(settings: &Settings) -> Result<Vec<IpAddr>> {
    let usable = ranked(settings)?.into_iter().filter(|i| i.objection(settings).is_none());
    Ok(usable.map(|interface| interface.address).take(MAX_OFFERED).collect())
}

/// A line for each address, for `wccl doctor`.
pub fn describe_interfaces(config: &Config) -> Result<Vec<String>> {
    let (settings, mut place) = (Settings::resolve(config)?, 0);
    let describe = |interface: &Interface| {
        let verdict = interface.objection(&settings).map(String::from).unwrap_or_else(|| {
            place += 1;
            let (hardware, speed) = interface.merit();
            let kind = if hardware { "hardware" } else { "virtual" };
            let speed = if speed == 0 { "unknown speed".into() } else { format!("{speed} Mb/s") };
            format!("choice {place} ({kind}, {speed}), used if it reaches the peer")
        });
        format!("{} {}: {verdict}", interface.name, interface.address)
    };
    Ok(ranked(&settings)?.iter().map(describe).collect())
}

/// A peer's addresses in the order to try them: on one of our links, routed, link-local.
pub fn routes(ours: &[Interface], theirs: &[IpAddr], port: u16) -> Vec<SocketAddr> {
    let live = || ours.iter().filter(|interface| interface.has_carrier);
    // An address that we have too, such as a container bridge's, would lead back here.
    let foreign = |address: &IpAddr| ours.iter().all(|interface| interface.address != *address);
    let mut theirs: Vec<IpAddr> = theirs.iter().copied().filter(foreign).collect();
    theirs.sort_by_key(|&address| (needs_scope(address), !live().any(|i| i.is_on_link(address))));
    let mut routes = Vec::new();
    for address in theirs {
        match address {
            IpAddr::V6(v6) if needs_scope(address) => {
                routes.extend(live().filter(|interface| needs_scope(interface.address)).map(
                    |interface| SocketAddr::V6(SocketAddrV6::new(v6, port, 0, interface.scope)),
                ))
            }
            _ => routes.push(SocketAddr::new(address, port)),
        }
    }
    routes
}
