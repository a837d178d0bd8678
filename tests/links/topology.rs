//! Peer access between GPUs that a made-up sysfs puts in different places.

use wccl::{Backend, Device, Stream};
use wccl_job::{Host, Job, Network, Rank};
use wccl_rigs::{Feature, Rig};

use crate::workout::*;

/// Each is `NUMA_NODE BRIDGES`, with the bridges from the processor down.
const ONE_SWITCH: [&str; 2] = ["0 root/up/down0", "0 root/up/down1"];
const TWO_SWITCHES: [&str; 2] = ["0 root/up/down0/left/port", "0 root/up/down1/right/port"];
const ONE_PROCESSOR: [&str; 2] = ["0 first", "0 second"];
const TWO_PROCESSORS: [&str; 2] = ["0 first", "1 second"];

const INTEL: u32 = 0;
const AMD: u32 = 2;

/// Gives `host` a PCIe device at `place`, which `link` in `/sys` leads to.
pub fn plug(host: &Host, link: &str, bus_id: &str, place: &str) {
    let (numa_node, bridges) = place.split_once(' ').unwrap();
    let bridge = |name: &str| format!("{:04x}:00:00.0/", name.bytes().map(u32::from).sum::<u32>());
    let folder =
        format!("devices/pci0000:00/{}", String::from_iter(bridges.split('/').map(bridge)));
    host.show(&[
        (&format!("{folder}current_link_width"), "8"),
        (&format!("{folder}{bus_id}/current_link_width"), "16"),
        (&format!("{folder}{bus_id}/max_link_speed"), "16.0 GT/s PCIe"),
        (&format!("{folder}{bus_id}/numa_node"), numa_node),
    ]);
    host.run(&format!("mkdir -p $(dirname /sys/{link}); ln -s /sys/{folder}{bus_id} /sys/{link}"));
}

/// The rigs' GPUs are on the buses from 1 up.
pub fn plug_gpus(host: &Host, places: &[&str]) {
    for (index, place) in places.iter().enumerate() {
        let bus_id = format!("0000:0{}:00.0", index + 1);
        plug(host, &format!("bus/pci/devices/{bus_id}"), &bus_id, place);
    }
}

fn machine(processor: u32, places: &[&str]) -> Network {
    let network = Network::new(1);
    let alias = format!("cpu:type:x86,ven{processor:04}fam0019mod0011:feature:,0000");
    network[0].show(&[("devices/system/cpu/modalias", &alias)]);
    plug_gpus(&network[0], places);
    network
}

/// The case has a digit for each rank's GPU.
fn join_on_own_gpu(me: &Rank) {
    let index = usize::from(me.case.as_bytes()[me.rank] - b'0');
    let device = Device::open(Backend::detect().unwrap(), index).unwrap();
    let comm = me.join(&device).unwrap();
    exercise(&comm, &Stream::new(&device).unwrap(), &[7]);
    say_links(me, &comm);
    comm.close().unwrap();
}

fn on(job: &Job, rig: Rig) -> Job {
    job.with(rig.compute_units(&[2]).environment()).with([("WCCL_LOG", "info")])
}

fn nvidia(job: &Job) -> Job {
    on(job, Rig::cuda(&[32; 3]))
}

/// Checks rank 0's links, and that its log has `phrase`.
#[track_caller]
fn expect(job: &Job, machine: &Network, gpus: &str, links: &str, phrase: &str) {
    let log = finish(job.start_on(&vec![&machine[0]; gpus.len()], gpus), links);
    assert!(log.contains(phrase), "{log}");
}

#[test]
fn pcie_peers_must_share_a_switch_unless_they_are_two_on_an_amd_processor() {
    let job = on(&Job::new(join_on_own_gpu), Rig::cuda(&[32; 3]).without(Feature::NvLink));
    let intel = |places: [&str; 2], links, phrase| {
        expect(&job, &machine(INTEL, &places), "01", links, phrase);
    };
    intel(ONE_SWITCH, "- p2p", "p2p to [1] through PCIe 16 GT/s x8 (PIX)");
    intel(TWO_SWITCHES, "- p2p", "(PXB)");
    intel(ONE_PROCESSOR, "- shm", "PHB apart, and NCCL_P2P_LEVEL is PXB");
    intel(TWO_PROCESSORS, "- shm", "shm to [1] through PCIe 16 GT/s x8 and host memory");
    let amd = machine(AMD, &[ONE_SWITCH[0], ONE_SWITCH[1], "1 far"]);
    expect(&job, &amd, "02", "- p2p", "(SYS)");
    expect(&job, &amd, "002", "- p2p p2p", "p2p to [1] through their GPU's memory");
    expect(&job, &amd, "012", "- p2p shm", "SYS apart");
}

#[test]
fn the_level_moves_the_limit_and_one_ranks_binds_both() {
    let job = on(&Job::new(join_on_own_gpu), Rig::cuda(&[32; 3]).without(Feature::NvLink));
    let level = |level| job.with([("NCCL_P2P_LEVEL", level)]);
    let far = machine(INTEL, &ONE_PROCESSOR);
    expect(&level("PHB"), &far, "01", "- p2p", "(PHB)");
    expect(&level("LOC").with([("WCCL_TRANSPORT", "p2p")]), &far, "01", "- p2p", "(PHB)");
    let (near, address) = (machine(INTEL, &TWO_SWITCHES), "127.0.0.1:29500");
    let start = |job: &Job, rank| job.start_rank(Some(&near[0]), rank, 2, address, "01");
    finish(vec![start(&job, 0), start(&level("PIX"), 1)], "- shm");
}

#[test]
fn nvlink_reaches_across_processors_and_both_ends_must_see_it() {
    let job = Job::new(join_on_own_gpu);
    let far = machine(INTEL, &TWO_PROCESSORS);
    let level = |level| nvidia(&job).with([("NCCL_P2P_LEVEL", level)]);
    expect(&nvidia(&job), &far, "01", "- p2p", "p2p to [1] through NVLink");
    expect(&level("NVL"), &far, "01", "- p2p", "through NVLink");
    expect(&level("LOC"), &far, "01", "- shm", "NVL apart");
    let blind = on(&job, Rig::cuda(&[32; 3]).without(Feature::Nvml));
    let start = |job: &Job, rank| job.start_rank(Some(&far[0]), rank, 2, "127.0.0.1:29500", "01");
    let log = finish(vec![start(&nvidia(&job), 0), start(&blind, 1)], "- p2p");
    assert!(log.contains("through PCIe 16 GT/s x8 (SYS)"), "{log}");
}

#[test]
fn amd_gpus_take_xgmi_anywhere_and_pcie_on_any_amd_processor() {
    let job = on(&Job::new(join_on_own_gpu), Rig::hip(&["gfx942"; 3]));
    for (processor, hive, links, phrase) in [
        (INTEL, 7, "- p2p p2p", "p2p to [1, 2] through xGMI"),
        (INTEL, 0, "- p2p shm", "(PIX)"),
        (AMD, 0, "- p2p p2p", "(SYS)"),
    ] {
        let machine = machine(processor, &[ONE_SWITCH[0], ONE_SWITCH[1], "1 far"]);
        for node in 1..=3 {
            let properties = format!("simd_count 8\nlocation_id {}\nhive_id {hive}", node << 8);
            let file = format!("class/kfd/kfd/topology/nodes/{node}/properties");
            machine[0].show(&[(&file, &properties)]);
        }
        expect(&job, &machine, "012", links, phrase);
    }
}

#[test]
fn peer_access_that_loses_writes_gives_way_to_host_memory() {
    let job = on(&Job::new(join_on_own_gpu), Rig::cuda(&[32; 3]).without(Feature::PeerWrites));
    expect(&job, &machine(AMD, &ONE_SWITCH), "001", "- p2p shm", "p2p does not reach rank 2");
}
