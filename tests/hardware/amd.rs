//! The HIP backend under AMD's own runtime, with our real code objects loaded.
//!
//! In every test the rig also ends the process if a kernel writes to coarse memory of a peer's.

use wccl::gpu::Grid;
use wccl::{
    Backend, Buffer, Communicator, Cumsum, Device, ErrorKind, Operator, Primitives, Shape, Stream,
};
use wccl_job::{Job, Rank};
use wccl_rigs::{Feature, Rig, hip_version};

use crate::workload::{Workload, config, run_in_threads};

fn gpu(index: usize) -> Device {
    Device::open(Backend::Hip, index).unwrap()
}

fn machine(chip: &str, gpus: usize) -> Rig {
    Rig::hip(&vec![chip; gpus]).compute_units(&[2])
}

fn primitives_are_right(device: &Device) -> wccl::Result<()> {
    const COUNT: u32 = 50_021;
    let (primitives, stream) = (Primitives::new(device)?, Stream::new(device)?);
    let input = Buffer::from_slice(device, &Vec::from_iter(1..=COUNT))?;
    let (mut sums, mut total) = (Buffer::zeroed(device, input.len())?, Buffer::zeroed(device, 1)?);
    let shape = Shape::vector(input.len());
    primitives.cumsum(&stream, Cumsum::default(), shape, &input, &mut sums)?;
    primitives.reduce(&stream, Operator::Sum, shape, &input, &mut total)?;
    stream.synchronize()?;
    let triangle = |n: u32| n * (n + 1) / 2;
    assert!(sums.to_vec()?.into_iter().eq((1..=COUNT).map(triangle)));
    assert_eq!(total.to_vec()?, [triangle(COUNT)]);
    Ok(())
}

/// Each process takes a GPU of its own if there are two.
fn one_process(me: &Rank) {
    let device = gpu(me.rank % Device::count(Backend::Hip).unwrap());
    primitives_are_right(&device).unwrap();
    let comm = Communicator::connect(&me.address, me.rank, me.size, &device, &config()).unwrap();
    let mut workload = Workload::new(comm);
    workload.run().unwrap();
    if me.case == "registered" {
        workload.run_registered(Buffer::zeroed).unwrap();
        workload.run_registered(Buffer::shareable).unwrap();
    }
    me.say(format_args!("link {}", workload.comm.transport(1 - me.rank).unwrap().name()));
    workload.comm.close().unwrap();
}

fn two_processes(rig: Rig, case: &str, link: &str) {
    let job = Job::new(one_process);
    rig.run(|| {
        for mut rank in job.start(2, case) {
            assert_eq!(rank.expect("link"), link);
            rank.finish();
        }
    });
}

fn two_threads(chip: &str) {
    machine(chip, 2).run(|| {
        primitives_are_right(&gpu(1)).unwrap();
        run_in_threads(Communicator::local(&[gpu(0), gpu(1)], &config()).unwrap());
    });
}

#[test]
fn gfx1151_shared_by_two_processes() {
    two_processes(machine("gfx1151", 1), "registered", "p2p");
}

#[test]
fn gfx1100_avoids_the_link_that_needs_an_hdp_flush() {
    two_processes(machine("gfx1100", 2), "", "shm");
}

#[test]
fn gfx1201_has_no_uncached_pool() {
    two_processes(machine("gfx1201", 2), "", "shm");
}

#[test]
fn gfx942_writes_to_its_peer_directly() {
    two_processes(machine("gfx942", 2), "registered", "p2p");
}

#[test]
fn without_pcie_atomics() {
    two_processes(machine("gfx1100", 2).without(Feature::PcieAtomics), "", "shm");
    two_processes(machine("gfx942", 2).without(Feature::PcieAtomics), "", "p2p");
}

#[test]
fn with_only_coarse_gpu_memory() {
    two_processes(machine("gfx942", 2).without(Feature::FineGrainedMemory), "registered", "shm");
}

#[test]
fn with_ipc_failing() {
    two_processes(machine("gfx942", 2).without(Feature::Ipc), "registered", "shm");
}

#[test]
fn without_peer_access() {
    two_processes(machine("gfx942", 2).without(Feature::PeerAccess), "", "shm");
}

#[test]
fn two_gpus_in_one_process() {
    ["gfx942", "gfx1201"].into_iter().for_each(two_threads);
}

/// HIP 6.3 refuses it.
#[test]
fn a_gpu_without_a_row_is_offered_its_generic_target() {
    machine("gfx1150", 1).run(|| {
        if hip_version() >= 7 {
            return primitives_are_right(&gpu(0)).unwrap();
        }
        let error = gpu(0).kernel("probe", "wccl_probe").err().unwrap().to_string();
        assert!(error.contains("gfx11-generic probe kernels on gfx1150"), "{error}");
    });
}

#[test]
fn a_gpu_without_kernels_is_named() {
    machine("gfx1010", 1).run(|| {
        let error = Device::current(None).expect_err("it must not fall back to the CPU");
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(
            ["gfx1010", "gfx1151"].iter().all(|name| error.to_string().contains(name)),
            "{error}"
        );
    });
}

#[test]
fn the_rig_notices_a_write_to_a_peers_coarse_memory() {
    if !wccl_rigs::is_inside() {
        let stderr = machine("gfx942", 2).this_test().output().unwrap().stderr;
        let stderr = String::from_utf8_lossy(&stderr);
        return assert!(stderr.contains("writes to coarse memory that is not its own"), "{stderr}");
    }
    let (stream, peers) =
        (Stream::new(&gpu(0)).unwrap(), Buffer::<u32>::zeroed(&gpu(1), 64).unwrap());
    let kernel = gpu(0).kernel("probe", "wccl_probe").unwrap();
    // SAFETY: the probe takes the address of a counter for each thread.
    unsafe { kernel.launch(&stream, Grid::new(1, 64), &peers.as_ptr()) }.unwrap();
    stream.synchronize().unwrap();
}
