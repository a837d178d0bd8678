//! Finding the active ports of this host, and the pairs of them to try between two hosts.

use std::{
    cmp::Reverse,
    fmt, fs,
    net::{IpAddr, Ipv6Addr},
};

use super::{abi, verbs::Card};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::wire::{Reader, Writer},
    config::Settings,
};

/// As many as fit in one greeting.
const MAX_PORTS: usize = 64;

/// One address of an active port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Port {
    pub card: String,
    pub number: u8,
    pub ethernet: bool,
    pub gid_index: u8,
    pub gid: [u8; 16],
    pub lid: u16,
    /// In the verbs' code: 1 is 256 bytes, and each step doubles it.
    pub mtu: u8,
}

impl Port {
    /// The error says why there is none.
    pub fn all(settings: &Settings) -> Result<Vec<Self>> {
        let allows =
            |name: &str, port| settings.ib_cards.as_ref().is_none_or(|f| f.allows(name, port));
        let none = match settings.ib_cards {
            Some(_) => "no RDMA card matches NCCL_IB_HCA",
            None => "there is no RDMA card",
        };
        let (mut ports, mut faults) = (Vec::new(), Vec::new());
        for card in Card::open_all(|_| true)? {
            let Ok(card) = card.map_err(|error| faults.push(error.to_string())) else { continue };
            for (number, attributes) in (1..=u8::MAX).map_while(|n| Some((n, card.port(n)?))) {
                if allows(&card.name, Some(number.into())) {
                    match Self::of(&card, number, &attributes, settings.ib_gid_index) {
                        Ok(found) => ports.extend(found),
                        Err(fault) => {
                            faults.push(format!("port {number} of {} {fault}", card.name))
                        }
                    }
                }
            }
        }
        ports.truncate(MAX_PORTS);
        match (ports.is_empty(), faults.is_empty()) {
            (false, _) => Ok(ports),
            (true, true) => Err(Error::new(ErrorKind::Unsupported, none)),
            (true, false) => Err(Error::new(ErrorKind::System, faults.join("; "))),
        }
    }

    fn of(
        card: &Card,
        number: u8,
        attributes: &abi::PortAttributes,
        chosen_gid: Option<u32>,
    ) -> Result<Vec<Self>, &'static str> {
        if attributes.state != abi::PORT_ACTIVE {
            return Err("is down");
        }
        let ethernet = attributes.link_layer == abi::LINK_LAYER_ETHERNET;
        let is_roce_v2 = |index: u32| {
            let path =
                format!("/sys/class/infiniband/{}/ports/{number}/gid_attrs/types", card.name);
            fs::read_to_string(format!("{path}/{index}")).is_ok_and(|kind| kind.contains("v2"))
        };
        let indices = (0..attributes.gid_tbl_len.min(256)).filter(|&index| match chosen_gid {
            Some(chosen) => index == chosen,
            None if ethernet => is_roce_v2(index),
            None => index == 0,
        });
        let port = |index: u32| {
            let (gid_index, lid, mtu) = (index as u8, attributes.lid, attributes.active_mtu as u8);
            let gid = card.gid(number, gid_index)?;
            Some(Self { card: card.name.clone(), number, ethernet, gid_index, gid, lid, mtu })
        };
        let ports: Vec<_> = indices.filter_map(port).collect();
        match chosen_gid {
            _ if !ports.is_empty() => Ok(ports),
            Some(_) => Err("has no GID at NCCL_IB_GID_INDEX"),
            None => Err("has no RoCE v2 GID: give its interface an IP address"),
        }
    }

    fn address(&self) -> IpAddr {
        Ipv6Addr::from(self.gid).to_canonical()
    }

    /// How likely the two are to reach each other, if they can at all.
    fn affinity(&self, other: &Self) -> Option<impl Ord + use<>> {
        let (ours, theirs) = (self.address(), other.address());
        let link_local = |address| matches!(address, IpAddr::V6(v6) if v6.is_unicast_link_local());
        let kind =
            |port: &Self, address: IpAddr| (port.ethernet, address.is_ipv4(), link_local(address));
        // The real masks are not in the GID table: take /24 and /64.
        let prefix = if ours.is_ipv4() { 15 } else { 8 };
        let same_subnet = self.gid[..prefix] == other.gid[..prefix];
        let routable = !self.ethernet || !link_local(ours);
        (kind(self, ours) == kind(other, theirs)).then_some((routable, same_subnet, ours.is_ipv4()))
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.text(&self.card).u8(self.number).u8(self.ethernet.into()).u8(self.gid_index);
        writer.raw(&self.gid).u16(self.lid).u8(self.mtu);
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self {
            card: reader.text()?.to_owned(),
            number: reader.u8()?,
            ethernet: reader.u8()? != 0,
            gid_index: reader.u8()?,
            gid: reader.array()?,
            lid: reader.u16()?,
            mtu: reader.u8()?,
        })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { card, number, gid_index, lid, .. } = self;
        match self.ethernet {
            true => write!(f, "{card}:{number} RoCE, GID {gid_index} ({})", self.address())?,
            false => write!(f, "{card}:{number} InfiniBand, LID {lid}")?,
        }
        write!(f, ", MTU {}", 128 << self.mtu.min(5))
    }
}

/// The pairs that may reach each other, the likeliest first. Among equals, `turn` picks where to
/// start, so that the ranks of a host spread over its cards.
pub(super) fn pairings<'a>(low: &'a [Port], high: &'a [Port], turn: usize) -> Vec<[&'a Port; 2]> {
    let all = low.iter().flat_map(|one| high.iter().map(move |other| [one, other]));
    let mut pairs: Vec<_> = all.filter(|[one, other]| one.affinity(other).is_some()).collect();
    let merit = |[one, other]: &[&Port; 2]| (one.affinity(other), one.card == other.card);
    pairs.sort_by_key(|pair| Reverse(merit(pair)));
    let equals = pairs.iter().take_while(|pair| merit(pair) == merit(&pairs[0])).count();
    pairs[..equals].rotate_left(turn % equals.max(1));
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roce(card: &str, address: &str) -> Port {
        let gid = address.parse::<Ipv6Addr>().unwrap().octets();
        Port { card: card.into(), number: 1, ethernet: true, gid_index: 0, gid, lid: 0, mtu: 3 }
    }

    #[test]
    fn ports_on_one_subnet_come_first_and_link_local_ones_last() {
        let low =
            [roce("a", "fe80::1"), roce("a", "::ffff:10.0.0.1"), roce("b", "::ffff:10.1.0.1")];
        let high = [roce("a", "fe80::2"), roce("a", "::ffff:10.1.0.2")];
        let expected = [[&low[2], &high[1]], [&low[1], &high[1]], [&low[0], &high[0]]];
        assert_eq!(pairings(&low, &high, 5), expected);
        let infiniband = Port { ethernet: false, ..high[0].clone() };
        assert!(pairings(&low, &[infiniband], 0).is_empty());
    }

    #[test]
    fn ranks_spread_over_equal_rails() {
        let low = [roce("a", "::ffff:10.0.0.1"), roce("b", "::ffff:10.1.0.1")];
        let high = [roce("a", "::ffff:10.0.0.2"), roce("b", "::ffff:10.1.0.2")];
        for turn in 0..4 {
            assert_eq!(pairings(&low, &high, turn)[0], [&low[turn % 2], &high[turn % 2]]);
        }
    }
}
