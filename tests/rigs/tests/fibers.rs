//! The host build computes what a GPU would, and fails where an AMD GPU would go wrong.

use std::{env, ffi::CString, ptr};

use wccl_rigs::{Rig, is_inside, launch};

#[repr(C)]
struct Args {
    words: *mut u32,
    variant: u32,
}

fn rig() -> Rig {
    Rig::cuda(&[32, 64]).module(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fibers.hip"))
}

fn run(kernel: &str, variant: u32, wave: u32, blocks: u32, threads: u32) -> Vec<u32> {
    let mut words = vec![0; 7 * (blocks * threads) as usize];
    let args = Args { words: words.as_mut_ptr(), variant };
    // SAFETY: no kernel of the module touches more than seven words a thread.
    unsafe { launch(kernel, &args, wave / 64, blocks, threads) };
    words
}

#[test]
fn lanes_exchange_values_and_blocks_keep_their_own_shared_memory() {
    rig().run(|| {
        for wave in [32, 64] {
            for (id, seen) in (0..).zip(run("exchange", 0, wave, 56, 256).chunks(7)) {
                let (lane, first) = (id % wave, id - id % wave);
                let up = if lane >= 3 { id - 3 } else { id };
                let down = if lane + 3 < wave { id + 3 } else { id };
                assert_eq!(seen, [first + 5, up, down, id ^ (wave / 2), first, wave / 4, id ^ 255]);
            }
        }
    });
}

#[test]
fn blocks_keep_their_shared_memory_with_another_module_loaded_below() {
    const HOLE_BYTES: usize = 512 << 10;
    rig().module(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/neighbour.hip")).run(|| {
        let modules = env::var("WCCL_RIG_MODULES_32").unwrap();
        let neighbour = CString::new(modules.rsplit(':').next().unwrap()).unwrap();
        // Mappings go as high as they fit, so this leaves room for the kernels above the neighbour.
        // SAFETY: nothing uses the mapping, and the neighbour runs no code.
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let hole = libc::mmap(ptr::null_mut(), HOLE_BYTES, libc::PROT_NONE, flags, -1, 0);
            assert!(!libc::dlopen(neighbour.as_ptr(), libc::RTLD_NOW).is_null());
            assert_eq!(libc::munmap(hole, HOLE_BYTES), 0);
        }
        for (id, seen) in (0..).zip(run("exchange", 0, 32, 2, 256).chunks(7)) {
            assert_eq!(seen[6], id ^ 255);
        }
    });
}

#[test]
fn only_released_stores_reach_another_block() {
    rig().run(|| {
        for wave in [32, 64] {
            let arrived = |variant| run("hand_over", variant, wave, 9, wave)[1] - 1;
            assert_eq!([arrived(0), arrived(3)], [wave, wave]);
            assert!(arrived(1) < wave / 2 && arrived(2) < wave / 2);
        }
    });
}

fn expect_failure(variant: u32, threads: u32, message: &str) {
    if is_inside() {
        run("misbehave", variant, 64, 1, threads);
        return;
    }
    let output = rig().this_test().env("WCCL_RIG_SECONDS", "3").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && printed.contains(message), "{printed}");
}

#[test]
fn a_wait_that_only_some_lanes_reach_fails() {
    expect_failure(0, 64, "only some lanes of a wave arrived: thread 0 is in pause at");
}

#[test]
fn a_lane_that_spins_alone_fails() {
    expect_failure(1, 64, "thread 0 waits alone");
}

#[test]
fn a_misaligned_access_fails() {
    expect_failure(2, 64, "misaligned access of 8 bytes");
}

#[test]
fn a_partial_wave_fails() {
    expect_failure(3, 32, "no whole number of 64-lane waves");
}

#[test]
fn a_hang_fails_with_the_name_of_its_test() {
    expect_failure(4, 64, "a_hang_fails_with_the_name_of_its_test");
}
