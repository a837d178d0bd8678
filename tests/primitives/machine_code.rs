//! The primitives' AMD machine code, interpreted.

use std::path::Path;

use wccl::{Backend, Device};
use wccl_rigs::{Rig, share_that_runs};

use crate::cases;

fn matrices(_: &Rig) {
    cases::check_all(&Device::open(Backend::Hip, 0).unwrap(), 1);
}

#[test]
fn matrices_in_amd_machine_code() {
    Rig::run_each(&["gfx942", "gfx1151", "gfx1201"].map(|it| Rig::interpreting(it, 1)), matrices);
}

#[test]
#[ignore = "slow"]
fn matrices_in_the_code_of_every_amd_target() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("primitives-ran");
    share_that_runs("primitives", 60, 1, &folder, matrices);
}
