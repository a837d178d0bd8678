//! The runtimes, their GPUs, and the backend that they lead to.

use super::findings::Findings;
use serde_json::{Value, json};
use std::{fs::File, path::Path};
use wccl::{
    Backend, Config, Device, ErrorKind,
    gpu::{FoundGpu, Node, Runtime, Topology},
};
use wccl_core::arch::Capabilities;

/// Trouble with a backend that the settings rule out is only a warning.
pub fn survey(findings: &mut Findings, wanted: Option<Backend>) {
    let mut all = Vec::new();
    for backend in [Backend::Hip, Backend::Cuda] {
        match Runtime::survey(backend) {
            Ok(runtime) => {
                findings
                    .fact(backend, format!("{}, {} GPUs", runtime.description, runtime.gpus.len()));
                all.extend(describe_gpus(findings, backend, &runtime.gpus));
                if runtime.gpus.is_empty() {
                    explain_unseen_gpus(findings, backend, true);
                }
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                findings.fact(backend, error);
                explain_unseen_gpus(findings, backend, false);
            }
            Err(error) if wanted.is_some_and(|wanted| wanted != backend) => {
                findings.fact(backend, error)
            }
            Err(error) => {
                findings.warning(backend, error, "install a runtime that matches the kernel driver")
            }
        }
    }
    findings.attach("gpus", all.into());
}

fn describe_gpus(findings: &mut Findings, backend: Backend, gpus: &[FoundGpu]) -> Vec<Value> {
    let topology = Topology::get();
    let nodes = topology.nodes_of(&gpus.iter().map(|gpu| &gpu.info).collect::<Vec<_>>());
    if backend == Backend::Hip && nodes.contains(&None) {
        findings.fact("topology", "sysfs does not list every GPU, so their links count as PCIe");
    }
    let mut described = Vec::new();
    for (index, (gpu, node)) in gpus.iter().zip(nodes).enumerate() {
        let name = format!("{backend}:{index}");
        let others = gpus.iter().enumerate().filter(|(other, _)| *other != index);
        let links: Vec<_> = others
            .filter_map(|(other, to)| {
                Some(format!(
                    "{} to {backend}:{other}",
                    topology.between(&gpu.info.bus_id, &to.info.bus_id)?
                ))
            })
            .collect();
        let mut facts = describe_gpu(findings, &name, gpu, node);
        if !links.is_empty() {
            findings.fact(&name, links.join(", "));
        }
        facts["links"] = links.into();
        described.push(facts);
    }
    described
}

fn describe_gpu(findings: &mut Findings, name: &str, gpu: &FoundGpu, node: Option<&Node>) -> Value {
    let (info, row) = (&gpu.info, gpu.kernels.as_ref().ok());
    let is_apu = info.integrated
        || node.is_some_and(|node| node.has_cores)
        || row.is_some_and(|row| row.has(Capabilities::APU));
    let kind = if is_apu { "APU" } else { "discrete" };
    findings
        .fact(name, format!("{} at {}, {kind}", crate::devices::describe_gpu(info), info.bus_id));
    match &gpu.kernels {
        Ok(row) if row.name == info.architecture => {
            findings.fact(name, format!("runs its own {} kernels", row.name))
        }
        Ok(row) => findings
            .fact(name, format!("has no kernels of its own, and runs those for {}", row.name)),
        Err(error) => findings.warning(
            name,
            error,
            "hide it with HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES",
        ),
    }
    if let Some(node) = node.filter(|node| node.architecture != info.architecture) {
        let text = format!("the kernel driver says that it is a {}", node.architecture);
        findings.warning(name, text, "wccl does not need HSA_OVERRIDE_GFX_VERSION");
    }
    if !info.shareable_memory && !is_apu {
        let text = "has no fine-grained memory, so peers reach it through host memory";
        findings.warning(name, text, "HSA_FORCE_FINE_GRAIN_PCIE=1 may allow p2p");
    }
    json!({
        "device": name,
        "name": info.name,
        "architecture": info.architecture,
        "kernels": row.map(|row| row.name),
        "wave_width": info.wave_width,
        "compute_units": info.compute_units,
        "bus_id": info.bus_id,
        "apu": is_apu,
        "fine_grained_memory": info.shareable_memory,
        "host_atomics": info.host_atomics,
        "kfd_node": node.map(|node| node.id),
    })
}

/// For a machine whose kernel driver has GPUs that the runtime does not show.
fn explain_unseen_gpus(findings: &mut Findings, backend: Backend, has_runtime: bool) {
    let is_amd = backend == Backend::Hip;
    let has_gpu = if is_amd {
        !Topology::get().nodes.is_empty()
    } else {
        Path::new("/dev/nvidiactl").exists()
    };
    let may_use_amd = || File::options().read(true).write(true).open("/dev/kfd").is_ok();
    let advice = match (is_amd, has_runtime) {
        _ if !has_gpu => return,
        (true, false) => "install ROCm 6 or 7, or point ROCM_PATH at the one that you have",
        (true, true) if !may_use_amd() => {
            "join the render group, or pass /dev/kfd and /dev/dri to the container"
        }
        (true, true) => "check HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES",
        (false, false) => "install the driver's libcuda.so.1, or start the container with its GPUs",
        (false, true) => "check CUDA_VISIBLE_DEVICES",
    };
    findings.warning(backend, "the kernel driver has a GPU that wccl cannot see", advice);
}

pub fn bus_ids(backend: Backend) -> Vec<String> {
    let runtime = (backend != Backend::Cpu).then(|| Runtime::survey(backend).ok()).flatten();
    runtime.into_iter().flat_map(|runtime| runtime.gpus).map(|gpu| gpu.info.bus_id).collect()
}

/// The backend that a program would get, if it has a device that works.
pub fn choose(findings: &mut Findings, config: &Config) -> Option<Backend> {
    let backend = config.backend.map_or_else(Backend::detect, Ok);
    match backend.and_then(|backend| Device::open(backend, 0)) {
        Ok(device) => {
            let why = match config.backend {
                Some(_) => "the settings ask for it",
                None if device.is_cpu() => "no runtime shows a GPU",
                None => "it is the first runtime that shows a GPU",
            };
            findings.passed("backend", format!("{}, because {why}", device.backend()));
            Some(device.backend())
        }
        Err(error) => {
            findings.problem("backend", error, "see the lines above, or set WCCL_BACKEND=cpu");
            None
        }
    }
}
