//! Runs `wccl-conformance` as its users do.

mod broken;

use std::path::PathBuf;
use std::process::Command;
use wccl_rigs::Rig;

const PROGRAM: &str = env!("CARGO_BIN_EXE_wccl-conformance");

/// Cargo builds it beside the tests, as a dependency of theirs.
fn drop_in() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libnccl.so")
}

fn on_cpu(arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.env("WCCL_BACKEND", "cpu").args(arguments.split_whitespace());
    command
}

/// The exit status, and all that was printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().expect("the program starts");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().expect("the program is not killed"), text)
}

fn passes(command: &mut Command) -> String {
    let (status, text) = run(command);
    assert!(status == 0 && text.contains(" 0 skipped, 0 failed, 0 broke, 0 not run"), "{text}");
    text
}

#[test]
fn the_quick_set_passes_on_the_drop_in() {
    passes(on_cpu("--library").arg(drop_in()));
}

#[test]
fn what_only_the_rust_api_has_passes() {
    passes(&mut on_cpu(
        "--rust-api --filter barrier,scan,exclusive_scan,f8e4m3fnuz,f8e5m2fnuz,refused",
    ));
}

#[test]
fn ranks_may_be_processes() {
    passes(on_cpu("--processes --ranks 3 --sample 4 --library").arg(drop_in()));
}

#[test]
fn ranks_may_come_from_mpirun() {
    let mut mpirun = Command::new("mpirun");
    mpirun.args(
        "--allow-run-as-root --oversubscribe --bind-to none -np 3 -x WCCL_BACKEND=cpu".split(' '),
    );
    mpirun.args(["-x", "WCCL_SECRET=tests"]);
    let text = passes(mpirun.args([PROGRAM, "--sample", "8", "--library"]).arg(drop_in()));
    assert_eq!(text.matches("PASSED").count(), 1, "only rank 0 reports:\n{text}");
}

#[test]
fn more_than_sixteen_ranks_pass() {
    passes(&mut on_cpu("--rust-api --ranks 17 --sample 4 --max-count 5000 --filter auto"));
}

fn on_stand_in(waves: &[u32], arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.envs(Rig::cuda(waves).environment()).args(arguments.split_whitespace());
    command
}

#[test]
fn the_kernels_pass_at_wave32() {
    passes(on_stand_in(&[32], "--ranks 2 --sample 6 --max-count 70000 --library").arg(drop_in()));
}

#[test]
fn the_kernels_pass_at_wave64() {
    passes(&mut on_stand_in(&[64], "--rust-api --ranks 3 --sample 8 --max-count 70000"));
}

#[test]
#[ignore = "takes minutes"]
fn the_full_matrix_passes_on_the_cpu() {
    passes(on_cpu("--full --library").arg(drop_in()));
    passes(&mut on_cpu("--full --rust-api --seed 1"));
}

#[test]
#[ignore = "takes minutes"]
fn the_quick_set_passes_with_both_widths_in_one_communicator() {
    passes(on_stand_in(&[32, 64], "--rust-api --max-count 400000").env("WCCL_RIG_SECONDS", "3600"));
}

#[test]
fn eight_ranks_share_one_amd_gpu_with_no_setting() {
    let mut command = Command::new(PROGRAM);
    command.envs(Rig::hip(&["gfx1151"]).environment());
    passes(
        command.args("--rust-api --ranks 8 --sample 100 --max-count 100 --filter auto".split(' ')),
    );
}

#[test]
fn a_terminal_shows_what_the_run_waits_for() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_wccl-conformance"));
    command
        .args(["--rust-api", "--sample", "500", "--json", "/dev/null"])
        .env("WCCL_BACKEND", "cpu");
    let (output, terminal) = wccl_job::on_a_terminal(command);
    assert!(output.status.success(), "{output:?} {terminal}");
    for line in ["] 0/", "ranks are starting", "] 1/", "ranks="] {
        assert!(terminal.contains(line), "{line} is not in {terminal:?}");
    }
}
