//! Made-up sysfs trees.

use super::*;

/// A tree in a temporary folder, whose node 0 is a processor.
struct Tree(PathBuf);

impl Tree {
    fn new(name: &str) -> Self {
        let tree =
            Self(std::env::temp_dir().join(format!("wccl-sysfs-{}-{name}", std::process::id())));
        tree.write("0", "cpu_cores_count 32\nsimd_count 0\n");
        tree
    }

    fn write(&self, folder: &str, properties: impl AsRef<[u8]>) {
        let folder = self.0.join(NODES).join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("properties"), properties).unwrap();
    }

    fn gpu(&self, node: u64, version: u32, location: u32, more: &str) {
        let properties =
            format!("simd_count 80\ngfx_target_version {version}\nlocation_id {location}\n");
        self.write(&node.to_string(), properties + more);
    }

    fn link(&self, from: u64, to: u64, kind: u64) {
        self.write(
            &format!("{from}/io_links/{to}"),
            format!("type {kind}\nnode_from {from}\nnode_to {to}\n"),
        );
    }

    fn read(&self) -> Topology {
        Topology::read(&self.0)
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// The node ids of the GPUs that HIP shows, each as a bus id and a UUID.
fn node_ids(topology: &Topology, visible: &[(&str, &[u8; 16])]) -> Vec<Option<u64>> {
    let gpu = |&(bus_id, uuid): &(&str, &[u8; 16])| GpuInfo {
        bus_id: bus_id.into(),
        uuid: *uuid,
        ..GpuInfo::default()
    };
    let gpus: Vec<_> = visible.iter().map(gpu).collect();
    topology
        .nodes_of(&gpus.iter().collect::<Vec<_>>())
        .iter()
        .map(|node| node.map(|n| n.id))
        .collect()
}

const NO_UUID: &[u8; 16] = b"XX\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

#[test]
fn architectures_and_bus_ids_are_spelled_as_hip_spells_them() {
    let tree = Tree::new("names");
    tree.gpu(1, 110_501, 0xc500, "cpu_cores_count 16\n");
    tree.gpu(2, 90_010, 0x0308, "domain 1\n");
    tree.gpu(10, 120_001, 0x0400, "");
    let seen: Vec<_> =
        tree.read().nodes.into_iter().map(|n| (n.architecture, n.bus_id, n.has_cores)).collect();
    let wanted = [
        ("gfx1151", "0000:c5:00.0", true),
        ("gfx90a", "0001:03:01.0", false),
        ("gfx1201", "0000:04:00.0", false),
    ];
    assert_eq!(
        seen,
        wanted.map(|(name, bus_id, cores)| (name.to_owned(), bus_id.to_owned(), cores))
    );
}

#[test]
fn hidden_and_reordered_devices_keep_their_own_nodes() {
    let tree = Tree::new("visible");
    (1..=4).for_each(|node| tree.gpu(node, 110_000, (node as u32) << 8, ""));
    let visible = [("0000:04:00.0", NO_UUID), ("0000:02:00.0", NO_UUID), ("0000:77:00.0", NO_UUID)];
    assert_eq!(node_ids(&tree.read(), &visible), [Some(4), Some(2), None]);
}

#[test]
fn partitions_of_one_card_never_share_a_node() {
    let tree = Tree::new("partitions");
    (1..=3).for_each(|node| {
        tree.gpu(node, 90_402, 0x0500 + node as u32 - 1, &format!("unique_id {}\n", 160 + node))
    });
    let card = "0000:05:00.0";
    let visible = [(card, NO_UUID), (card, b"00000000000000a1"), (card, NO_UUID), (card, NO_UUID)];
    assert_eq!(node_ids(&tree.read(), &visible), [Some(2), Some(1), Some(3), None]);
    assert_eq!(tree.read().between(card, "0000:05:00.2"), None);
}

#[test]
fn xgmi_is_told_from_pcie() {
    let tree = Tree::new("links");
    (1..=3).for_each(|node| tree.gpu(node, 90_402, (node as u32) << 8, "hive_id 7\n"));
    (4..=7).for_each(|node| tree.gpu(node, 110_000, (node as u32) << 8, "hive_id 0\n"));
    tree.link(1, 0, PCIE_LINK);
    tree.link(1, 2, XGMI_LINK);
    tree.link(6, 7, XGMI_LINK);
    let topology = tree.read();
    let between =
        |a: u32, b: u32| topology.between(&format!("0000:0{a}:00.0"), &format!("0000:0{b}:00.0"));
    for (a, b) in [(1, 2), (1, 3), (6, 7)] {
        assert_eq!(between(a, b), Some(Interconnect::Xgmi), "{a} {b}");
    }
    for (a, b) in [(1, 4), (4, 5)] {
        assert_eq!(between(a, b), Some(Interconnect::Pcie), "{a} {b}");
    }
    assert_eq!(between(1, 9), None);
}

#[test]
fn what_is_missing_or_garbled_is_unknown() {
    assert!(Topology::read(Path::new("/no/such/sysfs")).nodes.is_empty());
    let tree = Tree::new("garbled");
    tree.write("1", "");
    tree.write("2", b"simd_count \xff\xfe\n");
    tree.write("notes", "simd_count 8\n");
    tree.gpu(3, 110_501, 0x0100, "hive_id lots\nunique_id\n");
    tree.write("3/io_links/0", "type 11\n");
    assert_eq!(
        tree.read().nodes.iter().map(|node| (node.id, node.links.len())).collect::<Vec<_>>(),
        [(3, 0)]
    );
}
