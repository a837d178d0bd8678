//! Faults that the interpreter is there to catch, planted and caught.

use std::process::Command;
use std::{env, fs};

use wccl::{Backend, Buffer, Communicator, Device, Operator, Stream};
use wccl_rigs::{Rig, is_inside};

use crate::instructions::{MAIN_TARGETS, run, specimens};
use crate::workload::config;

const EARLY_FLAG: &str = "a flag is stored before its release has completed";
const STALE: &str = "a reader got stale data";
/// For each of the main targets, the instruction of an acquire that makes data fresh.
const ACQUIRES: [&str; 3] = ["buffer_inv", "buffer_gl1_inv", "global_inv"];

fn stops_with(test: &mut Command, message: &str) {
    let output = test.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && printed.contains(message), "{test:?}\n{printed}");
}

/// Inside a rig, hands data over in many interleavings and returns true.
fn handed_over() -> bool {
    #[repr(align(64))]
    struct Words([u32; 1024]);
    for _ in 0..if is_inside() { 32 } else { 0 } {
        let mut words = Words([0; 1024]);
        run("hand_over", 0, &mut words.0, 2, 128);
        assert!(words.0[512..][..128] == [1; 128], "{STALE}");
    }
    is_inside()
}

#[test]
fn a_sound_hand_over_passes() {
    MAIN_TARGETS.into_iter().for_each(|target| specimens(target).run(|| assert!(handed_over())));
}

#[test]
fn without_an_acquire_data_is_stale() {
    if !handed_over() {
        for (target, acquire) in MAIN_TARGETS.into_iter().zip(ACQUIRES) {
            stops_with(&mut specimens(target).skipping(acquire).this_test(), STALE);
        }
    }
}

#[test]
fn without_a_write_back_data_stays_in_its_cache() {
    if !handed_over() {
        stops_with(&mut specimens("gfx942").skipping("buffer_wbl2").this_test(), STALE);
    }
}

/// On gfx11 a flag looks like any store, so the fault shows in the data.
#[test]
fn without_the_wait_of_a_release_the_flag_overtakes() {
    if !handed_over() {
        stops_with(&mut specimens("gfx1151").skipping("s_waitcnt_vscnt").this_test(), STALE);
        stops_with(&mut specimens("gfx1201").skipping("s_wait_storecnt").this_test(), EARLY_FLAG);
    }
}

#[test]
fn a_write_back_that_nothing_waits_for_fails_in_its_wave_and_across_a_barrier() {
    if is_inside() {
        let threads = env::var("WCCL_TEST_THREADS").unwrap().parse().unwrap();
        return run("hasty_release", 0, &mut [0; 64], 1, threads);
    }
    for threads in ["64", "128"] {
        stops_with(specimens("gfx942").this_test().env("WCCL_TEST_THREADS", threads), EARLY_FLAG);
    }
}

#[test]
fn a_load_that_nothing_waits_for_fails() {
    if !handed_over() {
        let rig = specimens("gfx1201").skipping("s_wait_loadcnt");
        stops_with(&mut rig.this_test(), "a register is used before its load was waited for");
    }
}

#[test]
fn an_unknown_instruction_is_named_even_if_no_wave_would_reach_it() {
    if is_inside() {
        return run("strange", 0, &mut [0], 1, 64);
    }
    stops_with(&mut specimens("gfx1151").this_test(), "does not know:\n  s_icache_inv");
}

#[test]
fn code_for_the_other_wave_width_is_refused() {
    if is_inside() {
        return run("wide", 0, &mut [0], 1, 64);
    }
    let source = concat!(env!("CARGO_TARGET_TMPDIR"), "/wide.ll");
    let object = concat!(env!("CARGO_TARGET_TMPDIR"), "/wide.hsaco");
    fs::write(source, "define amdgpu_kernel void @wide() { ret void }").unwrap();
    let flags = "--target=amdgcn-amd-amdhsa -mcpu=gfx1151 -mwavefrontsize64 -nogpulib -w -o";
    let clang = Command::new("clang-22").args(flags.split(' ')).args([object, source]).status();
    assert!(clang.unwrap().success());
    let mut test = specimens("gfx1151").this_test();
    stops_with(test.env("WCCL_RIG_CODE", object), "wide was built for wave64");
}

#[test]
fn the_seed_decides_the_order_of_the_waves() {
    if is_inside() {
        let mut tickets = [0u32; 33];
        run("queue_up", 0, &mut tickets, 8, 128);
        return eprintln!("tickets {tickets:?}");
    }
    let order = |seed| specimens("gfx1151").seed(seed).this_test().output().unwrap().stderr;
    let [first, again, other] = [1, 1, 2].map(|seed| String::from_utf8(order(seed)).unwrap());
    assert!(first.starts_with("tickets [32, ") && other.starts_with("tickets [32, "), "{first}");
    assert!(first == again && first != other, "{first}{again}{other}");
}

/// One warp for each rank, so that a long call goes round its slots.
fn all_reduce_through_few_slots() {
    const COUNT: u32 = 1 << 20;
    let mut config = config();
    (config.blocks, config.threads) = (Some(1), Some(64));
    let devices = [0, 1].map(|gpu| Device::open(Backend::Hip, gpu).unwrap());
    let comms = Communicator::local(&devices, &config).unwrap();
    let mut ranks = devices.map(|device| {
        let buffer = Buffer::from_slice(&device, &Vec::from_iter(0..COUNT)).unwrap();
        (Stream::new(&device).unwrap(), buffer)
    });
    for (comm, (stream, buffer)) in comms.iter().zip(&mut ranks) {
        comm.on(stream).all_reduce(buffer, Operator::Sum).unwrap();
    }
    comms.iter().for_each(|comm| comm.synchronize().unwrap());
    let sums = Vec::from_iter((0..COUNT).map(|value| 2 * value));
    assert!(ranks.iter().all(|(_, buffer)| buffer.to_vec().unwrap() == sums), "{STALE}");
}

#[test]
fn the_shipped_all_reduce_is_right_with_its_acquires_and_wrong_without() {
    if is_inside() {
        return all_reduce_through_few_slots();
    }
    for (target, acquire) in MAIN_TARGETS.into_iter().zip(ACQUIRES) {
        let rig = Rig::interpreting(target, 2);
        rig.run(all_reduce_through_few_slots);
        stops_with(&mut rig.skipping(acquire).this_test(), STALE);
    }
}
