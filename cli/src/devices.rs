//! Which devices a command uses, and how it names them.

use wccl::{Backend, Config, Device, GpuInfo};

/// The one that `WCCL_BACKEND` names, or else that has a GPU.
pub fn backend() -> wccl::Result<Backend> {
    Config::default().resolved()?.backend.map_or_else(Backend::detect, Ok)
}

/// A device in a few words.
pub fn describe(device: &Device) -> String {
    match device.info() {
        Some(info) => format!("{device} {}", describe_gpu(info)),
        None => {
            format!("cpu, {} cores", std::thread::available_parallelism().map_or(1, usize::from))
        }
    }
}

pub fn describe_gpu(info: &GpuInfo) -> String {
    let (name, architecture, units) = (&info.name, &info.architecture, info.compute_units);
    format!("{name} ({architecture}, wave{}, {units} compute units)", info.wave_width)
}
