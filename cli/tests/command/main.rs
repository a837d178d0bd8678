//! The `wccl` command, run as a user would.

mod doctor;
mod hosts;
mod limits;
mod perf;
mod primitives;
mod progress;

use serde_json::Value;
use std::process::{Command, Output};
use wccl_rigs::Rig;

const WCCL: &str = env!("CARGO_BIN_EXE_wccl");

/// The command on the CPU backend.
fn wccl(arguments: &str) -> Command {
    let mut command = Command::new(WCCL);
    command.args(arguments.split_whitespace());
    command.envs([("WCCL_BACKEND", "cpu"), ("WCCL_TIMEOUT", "120"), ("NCCL_SOCKET_IFNAME", "lo")]);
    command.env("WCCL_SECRET", "tests");
    command
}

fn wccl_on(rig: &Rig, arguments: &str) -> Command {
    let mut command = wccl(arguments);
    command.env_remove("WCCL_BACKEND").envs(rig.environment());
    command
}

fn printed(output: &Output) -> String {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat()
}

fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}\n{}", output.status, printed(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// Returns all that it printed.
fn fails(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        matches!(output.status.code(), Some(1 | 2)),
        "{command:?}: {}\n{}",
        output.status,
        printed(&output)
    );
    printed(&output)
}

fn json(command: &mut Command) -> Value {
    serde_json::from_str(&succeeds(command)).unwrap()
}
