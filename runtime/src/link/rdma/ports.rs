//! Finding the active ports of this host.

use std::{
    cmp::Reverse,
    fmt, fs,
    net::{IpAddr, Ipv6Addr},
};

use super::{abi, verbs::Card};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::wire::{Reader, Writer, malformed},
    config::Settings,
    values::{Distance, Speed},
};

/// As many as fit in one greeting.
pub(super) const MAX_PORTS: usize = 64;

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
    pub speed: Speed,
    /// From the GPU of the rank that offers it.
    pub distance: Distance,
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
            let (card, speed, distance) = (card.name.clone(), speed(attributes), Distance::System);
            Some(Self { card, number, ethernet, gid_index, gid, lid, mtu, speed, distance })
        };
        let ports: Vec<_> = indices.filter_map(port).collect();
        match chosen_gid {
            _ if !ports.is_empty() => Ok(ports),
            Some(_) => Err("has no GID at NCCL_IB_GID_INDEX"),
            None => Err("has no RoCE v2 GID: give its interface an IP address"),
        }
    }

    pub fn address(&self) -> IpAddr {
        Ipv6Addr::from(self.gid).to_canonical()
    }

    pub fn merit(&self) -> impl Ord + use<> {
        (self.speed, Reverse(self.distance))
    }

    /// Whether both are addresses of one port.
    pub fn is_beside(&self, other: &Self) -> bool {
        (self.number, &self.card) == (other.number, &other.card)
    }

    fn is_link_local(&self) -> bool {
        match self.address() {
            IpAddr::V4(v4) => v4.is_link_local(),
            IpAddr::V6(v6) => self.ethernet && v6.is_unicast_link_local(),
        }
    }

    /// How likely the two are to reach each other, if they can at all.
    pub fn affinity(&self, other: &Self) -> Option<impl Ord + use<>> {
        let kind = |port: &Self| (port.ethernet, port.address().is_ipv4(), port.is_link_local());
        // The real masks are not in the GID table: take /24 and /64.
        let prefix = if self.address().is_ipv4() { 15 } else { 8 };
        let same_subnet = self.is_link_local() || self.gid[..prefix] == other.gid[..prefix];
        (kind(self) == kind(other)).then_some((!self.is_link_local(), same_subnet))
    }

    pub fn write(&self, writer: &mut Writer) {
        writer.text(&self.card).u8(self.number).u8(self.ethernet.into()).u8(self.gid_index);
        writer.raw(&self.gid).u16(self.lid).u8(self.mtu).u32(self.speed.0).u8(self.distance as u8);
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
            speed: Speed(reader.u32()?),
            distance: *Distance::ALL.get(usize::from(reader.u8()?)).ok_or_else(malformed)?,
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
        write!(f, ", MTU {}, {}", 128 << self.mtu.min(5), self.speed)
    }
}

/// The verbs give the number of lanes and their rate as a bit each.
fn speed(attributes: &abi::PortAttributes) -> Speed {
    const LANES: [u32; 5] = [1, 4, 8, 12, 2];
    const MEGABITS: [u32; 8] = [2500, 5000, 10_000, 10_000, 14_000, 25_000, 50_000, 100_000];
    let look_up = |table: &[u32], bit: u8| *table.get(bit.trailing_zeros() as usize).unwrap_or(&0);
    Speed(look_up(&LANES, attributes.active_width) * look_up(&MEGABITS, attributes.active_speed))
}
