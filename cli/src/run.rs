//! `wccl run`: starts a program on the drop-ins, and says what they served.

use anyhow::{Context, Result, ensure};
use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    mem::zeroed,
    os::{
        fd::IntoRawFd,
        unix::{
            ffi::OsStrExt,
            process::{CommandExt, ExitStatusExt},
        },
    },
    path::{Path, PathBuf},
    process::{Child, Command, ExitCode, ExitStatus},
    ptr::null_mut,
};
use wccl_boundary::tally::{self, Tally};

/// With both loaded, a program finds whichever it asks for, and the first serves all that is linked.
const DROP_INS: [&str; 2] = ["libnccl.so.2", "librccl.so.1"];
/// These engines load the library by a path of their own.
const ENGINES_PATHS: [&str; 2] = ["VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH"];
const PASSED_ON: [i32; 6] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];

#[derive(clap::Args)]
pub struct Arguments {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Returns the program's status, as a shell would give it.
pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let (folder, program) = (libraries()?, &arguments.command[0]);
    let (tally, tally_path) = Tally::create().context("cannot make memory to count calls in")?;
    let drop_ins = DROP_INS.map(|name| folder.join(name));
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]).env(tally::VARIABLE, tally_path);
    command.envs(ENGINES_PATHS.map(|name| (name, &drop_ins[0])));
    put_first(&mut command, "LD_PRELOAD", &drop_ins);
    put_first(&mut command, "LD_LIBRARY_PATH", &[folder]);

    let signals = hold_signals(&mut command);
    let child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let _ = writeln!(io::stderr(), "wccl: cannot start {}: {error}", program.display());
            return Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }.into());
        }
    };
    let status = wait(child, &signals)?;
    // The status counts even if nobody reads stderr any more.
    let _ = writeln!(io::stderr(), "wccl run: {}", summary(tally.totals()));
    if status.signal() == Some(libc::SIGINT) {
        // SAFETY: the set is valid. A shell's loop stops only if its command dies by the signal.
        unsafe {
            libc::raise(libc::SIGINT);
            libc::sigprocmask(libc::SIG_UNBLOCK, &signals, null_mut());
        }
    }
    Ok(ExitCode::from(
        status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
    ))
}

/// The folder of the drop-ins, by a path that holds in any working folder and that the loader takes.
fn libraries() -> Result<PathBuf> {
    let program = env::current_exe().context("cannot find the wccl command's own path")?;
    let folder = program.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib");
    ensure!(
        DROP_INS.iter().all(|name| folder.join(name).exists()),
        "the drop-ins are not in {}: use the wccl command of the wheel or of `make dist`",
        folder.display()
    );
    // The loader splits its lists at these, and has no way to quote them.
    if !folder.as_os_str().as_bytes().iter().any(|byte| b" :;$".contains(byte)) {
        return Ok(folder);
    }
    let descriptor = File::open(&folder)?.into_raw_fd();
    Ok(format!("/proc/{}/fd/{descriptor}", std::process::id()).into())
}

fn put_first(command: &mut Command, variable: &str, paths: &[PathBuf]) {
    let earlier = env::var_os(variable).filter(|value| !value.is_empty());
    let all = paths.iter().map(|path| path.as_os_str()).chain(earlier.as_deref());
    command.env(variable, Vec::from_iter(all).join(":".as_ref()));
}

/// Keeps the signals for [`wait`], in this process alone. One that cannot be kept, and ends this
/// process, ends the program too.
fn hold_signals(command: &mut Command) -> libc::sigset_t {
    // SAFETY: the sets are valid, and both system calls are allowed after a fork.
    unsafe {
        let (mut held, mut before) = (zeroed(), zeroed());
        for signal in PASSED_ON.into_iter().chain([libc::SIGCHLD]) {
            libc::sigaddset(&mut held, signal);
        }
        // If our parent ignored it, the program's status would be thrown away.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &held, &mut before);
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
            Ok(())
        });
        held
    }
}

/// Passes on what other processes send. What a terminal sends reaches the program by itself,
/// except for a hangup, which goes to the session's leader alone.
fn wait(mut child: Child, signals: &libc::sigset_t) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: both places are valid. The child has not been reaped, so the id is still its own.
        unsafe {
            let mut origin = zeroed();
            let signal = libc::sigwaitinfo(signals, &mut origin);
            let hangs_up = signal == libc::SIGHUP && libc::getsid(0) == libc::getpid();
            if PASSED_ON.contains(&signal) && (origin.si_code != libc::SI_KERNEL || hangs_up) {
                libc::kill(child.id() as i32, signal);
            }
        }
    }
}

fn summary((calls, bytes): (u64, u64)) -> String {
    match calls {
        0 => "wccl served no calls on this host. The program made none, has NCCL linked in \
              statically, or used kernels of its own: see docs/drop-in.md"
            .into(),
        1 => format!("wccl served 1 call and {bytes} bytes on this host"),
        _ => format!("wccl served {calls} calls and {bytes} bytes on this host"),
    }
}
