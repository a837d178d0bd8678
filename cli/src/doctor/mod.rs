//! `wccl doctor`: what wccl finds on this machine, whether it works, and what to change.

mod findings;
mod gpus;
mod probe;
mod self_test;

use crate::devices::describe;
use findings::Findings;
use serde_json::{Map, Value};
use wccl::{Backend, Config};

/// Variables that change what wccl or a GPU runtime does.
const PREFIXES: [&str; 9] =
    ["WCCL_", "NCCL_", "RCCL_", "HIP_", "HSA_", "ROCR_", "ROCM_", "GPU_", "CUDA_"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON document, to attach to a bug report
    #[arg(long)]
    json: bool,
}

/// Returns whether the machine is healthy.
pub fn run(arguments: &Arguments) -> bool {
    let mut findings = Findings::new(arguments.json);
    findings.section("system");
    findings.fact("wccl", env!("CARGO_PKG_VERSION"));
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    findings.fact(
        "host",
        format!(
            "Linux {} on {}, {}",
            release.trim(),
            std::env::consts::ARCH,
            describe(&wccl::Device::cpu())
        ),
    );
    let config = settings(&mut findings);

    findings.section("devices");
    gpus::survey(&mut findings, config.as_ref().and_then(|config| config.backend));
    let Some(config) = config else { return findings.finish() };
    let backend = gpus::choose(&mut findings, &config);

    findings.section("network");
    network(&mut findings, &config, &backend.map(gpus::bus_ids).unwrap_or_default());
    if let Some(backend) = backend {
        findings.section("links");
        self_test::links(&mut findings, backend, &config);
        findings.section("self-test");
        if backend != Backend::Cpu {
            probe::each_gpu(&mut findings, backend);
        }
        self_test::kernels(&mut findings, backend);
    }
    findings.finish()
}

fn settings(findings: &mut Findings) -> Option<Config> {
    let mut variables = Map::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            let is_private =
                ["SECRET", "TOKEN", "KEY", "PASS"].iter().any(|word| name.contains(word));
            variables.insert(
                name,
                if is_private { "(hidden)".into() } else { value.to_string_lossy().into() },
            );
        }
    }
    for (name, value) in &variables {
        findings.fact("environment", format!("{name}={}", value.as_str().unwrap_or_default()));
    }
    findings.attach("environment", Value::Object(variables));
    let config = Config::default().resolved();
    config
        .map_err(|error| findings.problem("settings", error, "correct that setting, or unset it"))
        .ok()
}

fn network(findings: &mut Findings, config: &Config, gpus: &[String]) {
    match wccl::describe_interfaces(config) {
        Ok(lines) => lines.iter().for_each(|line| findings.fact("interface", line)),
        Err(error) => findings.problem("interfaces", error, "correct or unset NCCL_SOCKET_IFNAME"),
    }
    match wccl::describe_rdma(config, gpus) {
        Ok(ports) => {
            ports.iter().for_each(|port| findings.fact("rdma", port));
            findings
                .fact("rdma", "hosts take the fastest port that passes a test, then the nearest")
        }
        Err(why) => findings.fact("rdma", format!("not used, so hosts talk over tcp: {why}")),
    }
}
