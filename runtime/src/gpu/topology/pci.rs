//! Where a GPU or a network card sits in the PCIe tree, as sysfs shows it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::values::Distance;

/// A device that sysfs does not show counts as plugged into some processor.
#[derive(Default)]
pub(crate) struct Slot {
    /// The folders of the device and of each bridge above it.
    chain: Vec<PathBuf>,
    numa_node: Option<f32>,
}

impl Slot {
    pub fn of_gpu(bus_id: &str) -> Self {
        Self::at(&Path::new("/sys/bus/pci/devices").join(bus_id))
    }

    pub fn of_rdma_card(name: &str) -> Self {
        Self::at(&Path::new("/sys/class/infiniband").join(name).join("device"))
    }

    pub(super) fn at(link: &Path) -> Self {
        let Ok(folder) = link.canonicalize() else { return Self::default() };
        // A subfunction of a card has a folder below the card's.
        let chain = folder.ancestors().skip_while(|folder| !is_function(folder));
        let chain: Vec<_> = chain.take_while(|f| is_function(f)).map(Path::to_owned).collect();
        Self { numa_node: chain.first().and_then(|device| number(device, "numa_node")), chain }
    }

    /// The nearest first. A switch is two bridges, and goes by the upper one.
    fn switches(&self) -> impl Iterator<Item = &PathBuf> {
        self.chain.iter().skip(2).step_by(2)
    }

    pub fn distance(&self, other: &Self) -> Distance {
        match self.switches().find(|&ours| other.switches().any(|theirs| theirs == ours)) {
            Some(_) if self.switches().next() == other.switches().next() => Distance::Switch,
            Some(_) => Distance::Switches,
            None if self.numa_node == other.numa_node => Distance::HostBridge,
            None => Distance::System,
        }
    }

    /// As in `PCIe 16 GT/s x8`, at the narrowest on the way to the processor. The rate is the
    /// highest that all hops allow, since an idle GPU lowers its own.
    pub fn describe(&self) -> String {
        let least = |file| {
            let numbers = self.chain.iter().filter_map(|folder| number(folder, file));
            numbers.filter(|&number| number > 0.0).reduce(f32::min)
        };
        match least("max_link_speed").zip(least("current_link_width")) {
            Some((rate, lanes)) => format!("PCIe {rate} GT/s x{lanes}"),
            None => "PCIe".into(),
        }
    }
}

/// Whether the folder is named like `0000:c5:00.0`.
fn is_function(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.matches(|c: char| !c.is_ascii_hexdigit()).eq([":", ":", "."])
}

/// The first word of a file.
fn number(folder: &Path, file: &str) -> Option<f32> {
    fs::read_to_string(folder.join(file)).ok()?.split_whitespace().next()?.parse().ok()
}

/// Whether the processors are AMD's, which is vendor 2 to Linux.
pub(crate) fn has_amd_processors() -> bool {
    let alias = fs::read_to_string("/sys/devices/system/cpu/modalias");
    alias.is_ok_and(|alias| alias.starts_with("cpu:type:x86,ven0002"))
}
