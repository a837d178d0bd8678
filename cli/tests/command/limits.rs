//! Under `ulimit`, and with settings that were meant for NCCL.

use crate::{fails, printed, wccl};
use std::{fs, io, os::unix::process::CommandExt, path::PathBuf, process::Command};

const SHORT_RUN: &str = "perf all_reduce --sizes 8 --iters 1 --warmup_iters 0 --ranks";

fn limited(resource: libc::__rlimit_resource_t, bytes: u64, arguments: &str) -> Command {
    let (mut command, limit) = (wccl(arguments), libc::rlimit { rlim_cur: bytes, rlim_max: bytes });
    // SAFETY: one system call, which is allowed after a fork.
    unsafe {
        command.pre_exec(move || match libc::setrlimit(resource, &limit) {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        })
    };
    command
}

fn scratch(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name)
}

#[test]
fn output_past_the_file_limit_is_an_error() {
    let mut command = limited(libc::RLIMIT_FSIZE, 100, &format!("{SHORT_RUN} 2 --json"));
    command.stdout(fs::File::create(scratch("cut.json")).unwrap());
    let text = fails(&mut command);
    assert!(text.contains("File too large") && !text.contains("panicked"), "{text}");
}

#[test]
fn running_out_of_address_space_is_an_error() {
    for (mebibytes, ranks) in [(100, 8), (300, 40), (2000, 100)] {
        let mut command =
            limited(libc::RLIMIT_AS, mebibytes << 20, &format!("{SHORT_RUN} {ranks}"));
        let text = fails(&mut command);
        assert!(text.contains("ulimit -") && !text.contains("panicked"), "{text}");
    }
}

#[test]
fn what_is_ignored_is_said_once_however_many_communicators_there_are() {
    let mut command = wccl(&format!("{SHORT_RUN} 2,3"));
    command.envs([("NCCL_DEBUG", "DETAIL"), ("WCCL_TIMEOUTS", "5")]).env_remove("WCCL_LOG");
    let output = command.output().unwrap();
    let text = printed(&output);
    assert!(output.status.success(), "{text}");
    for name in ["NCCL_DEBUG is \"DETAIL\": ignored", "WCCL_TIMEOUTS is no setting"] {
        assert_eq!(text.matches(name).count(), 1, "{text}");
    }
}
