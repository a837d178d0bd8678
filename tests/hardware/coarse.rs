//! Which AMD GPUs may read each other's coarse memory.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use wccl::{Backend, Buffer, Device, Graph, Operator, Stream};
use wccl_core::{
    arch::{Architecture, Capabilities, Vendor},
    tuning::{Reach, Tuning},
};
use wccl_job::Job;
use wccl_rigs::Rig;

/// The code that LLVM's memory model gives for a release and an acquire at system scope.
fn system_fences(target: &str) -> String {
    let mut clang = Command::new("clang-22")
        .args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-S", "-o-", "-xir", "-"])
        .arg(format!("-mcpu={target}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let source = b"define amdgpu_kernel void @fences() { fence acq_rel ret void }";
    clang.stdin.take().unwrap().write_all(source).unwrap();
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success(), "{target}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_table_agrees_with_the_compiler_on_whose_fences_reach_l2() {
    let write_backs = ["buffer_wbl2", "global_wb scope:SCOPE_SYS"];
    let invalidations = ["buffer_invl2", "buffer_inv sc0 sc1", "global_inv scope:SCOPE_SYS"];
    for row in Architecture::of(Vendor::Amd) {
        let code = system_fences(row.name);
        let has_any = |instructions: &[&str]| instructions.iter().any(|it| code.contains(it));
        let reaches = has_any(&write_backs) && has_any(&invalidations);
        assert_eq!(row.has(Capabilities::FENCES_COARSE_MEMORY), reaches, "{}", row.name);
    }
}

#[test]
fn peers_read_coarse_memory_only_if_every_gpu_can_fence_it() {
    const PART: usize = 2 * Tuning::of(Reach::Device).in_place_bytes as usize / 4 + 7 * 1024;
    let job = Job::new(|me| {
        let device = Device::open(Backend::Hip, me.rank).unwrap();
        let (comm, stream) = (me.join(&device).unwrap(), Stream::new(&device).unwrap());
        let input = Buffer::from_slice(&device, &vec![me.rank as u32 + 1; 2 * PART]).unwrap();
        let mut part = Buffer::zeroed(&device, PART).unwrap();
        let scatter = || comm.on(&stream).reduce_scatter((&input, &mut part), Operator::Sum);
        let graph = Graph::capture(&stream, scatter).unwrap();
        // SAFETY: the buffers and the communicator outlive the replay.
        unsafe { graph.replay(&stream) }.and(comm.synchronize()).unwrap();
        assert!(part.to_vec().unwrap() == vec![3; PART]);
        let size = format!(" {} kB", 8 * PART / 1024);
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let inputs = maps.lines().filter(|it| it.starts_with("Size:") && it.ends_with(&size));
        let in_graph = inputs.count() == 2;
        let [coarse, fine] = [Buffer::<u8>::zeroed, Buffer::shareable]
            .map(|allocate| comm.register(&allocate(&device, 4096).unwrap()).unwrap());
        comm.on(&stream).barrier().and(comm.synchronize()).unwrap();
        // Peers answer in order.
        while !fine.is_mapped() {
            std::thread::yield_now();
        }
        me.say(format_args!("read {in_graph} {}", coarse.is_mapped()));
        me.hear();
    });
    for (chips, reads) in [
        (["gfx90a", "gfx90a"], true),
        (["gfx908", "gfx908"], false),
        (["gfx90a", "gfx906"], false),
        (["gfx1100", "gfx1100"], false),
    ] {
        let job = job.with(Rig::hip(&chips).compute_units(&[2]).environment());
        let mut ranks = job.with([("WCCL_TRANSPORT", "p2p")]).start(2, "");
        for rank in &mut ranks {
            assert_eq!(rank.expect("read"), format!("{reads} {reads}"), "{chips:?}");
        }
        ranks.iter_mut().for_each(|rank| _ = rank.finish());
    }
}
