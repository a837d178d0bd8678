//! The links between a host's devices. Here are AMD's GPUs, as the kernel driver shows them in sysfs.
//!
//! A GPU's index always comes from HIP. Its node here is found by bus id, so hiding or reordering
//! devices changes nothing. Whatever cannot be read is simply unknown.

mod nvlink;
mod pci;

pub(crate) use pci::{Slot, has_amd_processors};

use super::{Device, GpuInfo};
use crate::Backend;
use std::{
    collections::HashMap,
    fmt, fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

const NODES: &str = "class/kfd/kfd/topology/nodes";
const PCIE_LINK: u64 = 2;
const XGMI_LINK: u64 = 11;

/// What joins two GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interconnect {
    Pcie,
    Xgmi,
    NvLink,
}

impl fmt::Display for Interconnect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pcie => "PCIe",
            Self::Xgmi => "xGMI",
            Self::NvLink => "NVLink",
        })
    }
}

/// A GPU, or one partition of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: u64,
    pub architecture: String,
    pub bus_id: String,
    /// Whether the driver lists it with processor cores, as it does for some APUs.
    pub has_cores: bool,
    unique_id: u64,
    /// Shared by GPUs that xGMI joins, and otherwise 0.
    hive: u64,
    links: Vec<(u64, Interconnect)>,
}

#[derive(Debug, Default)]
pub struct Topology {
    pub nodes: Vec<Node>,
}

impl Topology {
    /// This machine's.
    pub fn get() -> &'static Self {
        static TOPOLOGY: OnceLock<Topology> = OnceLock::new();
        TOPOLOGY.get_or_init(|| Self::read(Path::new("/sys")))
    }

    fn read(sysfs: &Path) -> Self {
        let nodes = numbered(&sysfs.join(NODES)).into_iter();
        Self { nodes: nodes.filter_map(|(id, folder)| Node::read(id, &folder)).collect() }
    }

    /// The node of each of HIP's GPUs. No two get the same one.
    pub fn nodes_of(&self, gpus: &[&GpuInfo]) -> Vec<Option<&Node>> {
        let mut found = vec![None; gpus.len()];
        // Partitions of a card may share a bus id, and not every card has a unique id.
        let tests: [fn(&Node, &GpuInfo) -> bool; 3] = [
            |node, gpu| node.is_on_card(&gpu.bus_id) && node.uuid() == gpu.uuid,
            |node, gpu| node.bus_id == gpu.bus_id,
            |node, gpu| node.is_on_card(&gpu.bus_id),
        ];
        for matches in tests {
            for (index, gpu) in gpus.iter().enumerate() {
                let is_free = |node: &&Node| !found.contains(&Some(*node));
                let node = self.nodes.iter().filter(is_free).find(|node| matches(node, gpu));
                found[index] = found[index].or(node);
            }
        }
        found
    }

    /// What joins the cards with these bus ids, if they are two and both known.
    pub fn between(&self, one: &str, other: &str) -> Option<Interconnect> {
        let node = |bus_id| self.nodes.iter().find(|node| node.is_on_card(bus_id));
        let (one, other) = (node(one)?, node(other)?);
        let listed = one.links.iter().find(|link| link.0 == other.id).map(|link| link.1);
        let in_one_hive = one.hive != 0 && one.hive == other.hive;
        let assumed = if in_one_hive { Interconnect::Xgmi } else { Interconnect::Pcie };
        (one.id != other.id).then_some(listed.unwrap_or(assumed))
    }
}

impl Device {
    /// What joins this GPU to the one at `bus_id`, where the driver says.
    #[doc(hidden)]
    pub fn interconnect(&self, bus_id: &str) -> Option<Interconnect> {
        let own = &self.info().filter(|own| own.bus_id != bus_id)?.bus_id;
        match self.backend() {
            Backend::Hip => Topology::get().between(own, bus_id),
            _ if nvlink::joins(own, bus_id)? => Some(Interconnect::NvLink),
            _ => Some(Interconnect::Pcie),
        }
    }
}

impl Node {
    /// `None` for a processor, and for a GPU that this container may not use.
    fn read(id: u64, folder: &Path) -> Option<Self> {
        let properties = properties_in(folder);
        let get = |name: &str| properties.get(name).copied().unwrap_or(0);
        let (location, version) = (get("location_id"), get("gfx_target_version"));
        let (bus, device, function) = (location >> 8 & 0xff, location >> 3 & 0x1f, location & 7);
        let links = ["io_links", "p2p_links"].map(|kind| numbered(&folder.join(kind)));
        (get("simd_count") > 0).then(|| Self {
            id,
            architecture: format!(
                "gfx{}{:x}{:x}",
                version / 10_000,
                version / 100 % 100,
                version % 100
            ),
            bus_id: format!("{:04x}:{bus:02x}:{device:02x}.{function}", get("domain")),
            has_cores: get("cpu_cores_count") > 0,
            unique_id: get("unique_id"),
            hive: get("hive_id"),
            links: links.iter().flatten().filter_map(|(_, folder)| read_link(folder)).collect(),
        })
    }

    /// The driver numbers a card's partitions in the last digit of the bus id.
    fn is_on_card(&self, bus_id: &str) -> bool {
        self.bus_id.split('.').next() == bus_id.split('.').next()
    }

    /// HIP's UUID is the unique id in hexadecimal digits.
    fn uuid(&self) -> [u8; 16] {
        format!("{:016x}", self.unique_id).into_bytes().try_into().expect("a u64 has 16 digits")
    }
}

fn read_link(folder: &Path) -> Option<(u64, Interconnect)> {
    let properties = properties_in(folder);
    let kind = match *properties.get("type")? {
        PCIE_LINK => Interconnect::Pcie,
        XGMI_LINK => Interconnect::Xgmi,
        _ => return None,
    };
    Some((*properties.get("node_to")?, kind))
}

/// The entries of a folder whose names are numbers, in their order.
fn numbered(folder: &Path) -> Vec<(u64, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
        .collect();
    found.sort();
    found
}

/// The lines of a `properties` file, each a name and a number.
fn properties_in(folder: &Path) -> HashMap<String, u64> {
    let text = fs::read_to_string(folder.join("properties")).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(name, value)| Some((name.to_owned(), value.trim().parse().ok()?))).collect()
}

#[cfg(test)]
mod tests;
