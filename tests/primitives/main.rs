//! Reduce and cumsum of whole matrices on every backend, and the device headers and their twins.

mod cases;
mod compile;
mod fragments;
mod headers;
mod lane_maps;
mod machine_code;
mod promises;
mod random;

use wccl::{Backend, Device};
use wccl_job::real_gpu;
use wccl_rigs::Rig;

fn on_rig(wave: u32, body: impl FnOnce(&Device)) {
    Rig::cuda(&[wave]).run(|| body(&Device::open(Backend::Cuda, 0).unwrap()));
}

#[test]
fn matrices_on_the_cpu() {
    cases::check_all(&Device::cpu(), 4);
}

#[test]
fn matrices_at_wave32() {
    on_rig(32, |device| cases::check_all(device, 1));
}

#[test]
fn matrices_at_wave64() {
    on_rig(64, |device| cases::check_all(device, 1));
}

#[test]
fn promises_on_the_cpu() {
    promises::check_all(&Device::cpu(), 1 << 21);
}

#[test]
fn promises_at_both_widths() {
    [32, 64].into_iter().for_each(|wave| on_rig(wave, |gpu| promises::check_all(gpu, 1 << 17)));
}

#[test]
#[ignore = "needs a GPU"]
fn matrices_and_promises_on_a_real_gpu() {
    cases::check_all(&real_gpu(), 14);
    promises::check_all(&real_gpu(), 1 << 24);
}

#[test]
#[ignore = "needs a GPU"]
fn more_than_four_billion_elements_on_a_real_gpu() {
    promises::counts_past_32_bits(&real_gpu());
}
