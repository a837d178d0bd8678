//! Short runs of `wccl perf`, each in a process of its own so that a crash or a hang is a finding.

use super::findings::Findings;
use anyhow::{Context, Result, bail};
use std::{
    collections::BTreeSet,
    io::Read,
    process::{Command, Stdio},
    sync::mpsc,
    time::Duration,
};
use wccl::{Backend, Config, Transport};

pub const REPORT: &str = "please report this, with the output of `wccl doctor --json`";
const PATIENCE: Duration = Duration::from_secs(120);
const BRIEFLY: &str = "--sizes 1K,40K -n 1 -w 0 --samples 1 --compact";
/// Enough for the bulk protocol, and for registered buffers to be used in place.
const LONG: &str = "--sizes 4M -n 1 -w 0 --samples 1 --compact";
/// What makes `wccl perf` think that a launcher started it.
const LAUNCHER_RANKS: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

/// Tries the link that `auto` takes between this host's ranks, and then each by name.
pub fn links(findings: &mut Findings, backend: Backend, config: &Config) {
    let output = match perf(&format!("all_reduce {BRIEFLY} --set log=info")) {
        Ok(output) => output,
        Err(error) => {
            return findings.problem(
                "on this host",
                error,
                "follow that message; WCCL_LOG=info says more",
            );
        }
    };
    let chosen = output.split_once("joined over ").and_then(|(_, rest)| rest.split(' ').next());
    let chosen = chosen.unwrap_or_default();
    let why = match config.transport {
        Some(_) => "the settings ask for it",
        None if backend == Backend::Cpu => {
            "it is the first of shm and tcp that passed a test transfer"
        }
        None => "it is the first of p2p, shm and tcp that is safe here and passed a test transfer",
    };
    findings.passed("on this host", format!("{chosen}, because {why}"));
    describe_links(findings, &output);
    let others = [Transport::P2p, Transport::Shm, Transport::Tcp]
        .into_iter()
        .filter(|link| link.name() != chosen);
    for link in others.filter(|&link| link != Transport::P2p || backend != Backend::Cpu) {
        match perf(&format!("all_reduce {BRIEFLY} --set transport={link}")) {
            Ok(_) => findings.passed(link, format!("works with WCCL_TRANSPORT={link}")),
            Err(error) => findings.fact(link, format!("not available: {error}")),
        }
    }
}

/// Repeats what the ranks logged about their links. There is a rank for each GPU.
fn describe_links(findings: &mut Findings, log: &str) {
    let messages = log.lines().filter_map(|line| line.strip_prefix("wccl info ")?.split_once("] "));
    let is_of_link =
        |text: &&str| [" through ", " does not reach "].iter().any(|w| text.contains(w));
    let lines = BTreeSet::from_iter(messages.map(|(_, message)| message).filter(is_of_link));
    lines.iter().for_each(|line| findings.fact("link", line));
}

/// Runs every family of kernels, or on the CPU the loops that stand for them.
pub fn kernels(findings: &mut Findings, backend: Backend) {
    let algorithms = "--set algo=oneshot --set algo=twoshot --set algo=ring --set channel=block";
    let programs =
        "all_reduce_bias,all_gather,broadcast,reduce_scatter,reduce,alltoall,scatter,gather";
    let mut tests = vec![
        ("collectives", format!("{programs} {BRIEFLY}")),
        ("send and receive", format!("sendrecv,alltoallv {BRIEFLY}")),
        ("types and operators", format!("all_reduce -d all -o sum,max {BRIEFLY}")),
        ("algorithms", format!("all_reduce -d f32,f16,bf16 {algorithms} {BRIEFLY}")),
        ("experts", format!("dispatch,combine --ranks 2 --width 128 {BRIEFLY}")),
        ("long messages", format!("all_reduce {LONG}")),
        ("registered buffers", format!("all_reduce -R 1 {LONG}")),
        ("cumsum", "cumsum --shape 40000,300x100 --axis 0,1 -n 1 --samples 1".into()),
        ("sum", "sum --shape 40000,300x100 --axis 0,1 -n 1 --samples 1".into()),
    ];
    if backend != Backend::Cpu {
        tests.push(("graphs", format!("all_reduce,sendrecv -G 2 {BRIEFLY}")));
    }
    for (name, arguments) in tests {
        match perf(&arguments) {
            Ok(_) => findings.passed(name, "no wrong value"),
            Err(error) => {
                findings.problem(name, format!("`wccl perf {arguments}` failed: {error:#}"), REPORT)
            }
        }
    }
}

/// Returns what it printed, or fails with its last line.
fn perf(arguments: &str) -> Result<String> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("perf").args(arguments.split(' '));
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    command.env("NCCL_DEBUG_FILE", "/dev/stderr");
    for name in LAUNCHER_RANKS {
        command.env_remove(name);
    }
    let mut child = command.spawn().context("cannot start it")?;
    // It holds the pipe's other end.
    drop(command);
    let (sender, printed) = mpsc::channel();
    std::thread::spawn(move || {
        let mut text = String::new();
        sender.send(reader.read_to_string(&mut text).map(|_| text))
    });
    let Ok(text) = printed.recv_timeout(PATIENCE) else {
        child.kill().and_then(|()| child.wait())?;
        bail!("it did not end within {} s", PATIENCE.as_secs());
    };
    let (status, text) = (child.wait()?, text?);
    match text.lines().rfind(|line| line.len() > 1 && !line.starts_with("wccl info ")) {
        _ if status.success() => Ok(text),
        Some(last) if status.code().is_some() => bail!("{}", last.trim_start_matches("wccl: ")),
        _ => bail!("{status}"),
    }
}
