//! The collectives' AMD machine code, interpreted and judged by the oracle.

use std::path::Path;

use wccl_rigs::{Rig, share_that_runs};

use crate::{routing_tour, tour};

fn conformance_passes(rig: &Rig, arguments: &str) {
    let mut command = rig.command(env!("CARGO_BIN_EXE_suite"));
    command.args(["--rust-api", "--timeout", "120"]).args(arguments.split(' '));
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_clean = text.contains(" 0 skipped, 0 failed, 0 broke, 0 not run");
    assert!(output.status.success() && is_clean, "{text}");
}

/// Each target gets other cases, and another interleaving.
fn sample(target: &str, ranks: u32) {
    let arguments = format!("--ranks {ranks} --seed {ranks} --sample 6 --max-count 70000");
    conformance_passes(&Rig::interpreting(target, 1).seed(ranks), &arguments);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx1151() {
    sample("gfx1151", 2);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx1201() {
    sample("gfx1201", 3);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx942() {
    sample("gfx942", 4);
}

#[test]
#[ignore = "slow"]
fn most_instructions_of_every_target_run() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("collectives-ran");
    share_that_runs("collectives", 75, tour::GPUS, &folder, everything);
}

#[test]
#[ignore = "slow"]
fn most_instructions_of_dispatch_and_combine_run_on_every_target() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("routing-ran");
    share_that_runs("routing", 75, tour::GPUS, &folder, |rig| {
        routing_tour::run();
        conformance_passes(
            rig,
            "--ranks 3 --full --sample 2 --max-count 70 --filter dispatch,combine/auto",
        );
        conformance_passes(rig, "--ranks 2,4 --full --max-count 3 --filter dispatch,combine/auto");
    });
}

fn everything(rig: &Rig) {
    tour::run();
    let moves = "!all_reduce,all_reduce_bias,reduce,refused,split/auto,block";
    conformance_passes(rig, "--ranks 3 --sample 2 --max-count 40000 --filter tcp-int8,tcp-int4");
    conformance_passes(rig, &format!("--ranks 3 --sample 3 --max-count 40000 --filter {moves}"));
}
