//! Two small kernels on each GPU: one counts its lanes, and one prints.

use super::{findings::Findings, self_test::REPORT};
use anyhow::Result;
use wccl::{Backend, Buffer, Device, DeviceLog, Stream, gpu::Grid};

const THREADS: u32 = 64;

pub fn each_gpu(findings: &mut Findings, backend: Backend) {
    for index in 0..Device::count(backend).unwrap_or(0) {
        let name = format!("{backend}:{index}");
        if let Err(error) = probe(findings, &name, backend, index) {
            findings.problem(name, error, "hide this GPU, or update its runtime");
        }
    }
}

fn probe(findings: &mut Findings, name: &str, backend: Backend, index: usize) -> Result<()> {
    let device = Device::open(backend, index)?;
    let width = device.info().map_or(0, |info| info.wave_width);

    let counters = Buffer::<u32>::zeroed(&device, THREADS as usize)?;
    // SAFETY: this kernel takes the address of a counter for each thread.
    unsafe { run(&device, "wccl_probe", counters.as_ptr() as u64) }?;
    match counters.to_vec()?[0] {
        lanes if lanes == width => findings.passed(name, format!("kernels run with {lanes} lanes")),
        lanes => {
            findings.problem(name, format!("kernels run with {lanes} lanes, not {width}"), REPORT)
        }
    }

    let mut log = DeviceLog::new(&device, 2, 1024)?;
    // SAFETY: this kernel takes a log.
    unsafe { run(&device, "wccl_probe_printf", log.handle()) }?;
    match log.read_text().as_str() {
        "thread 1: -1 0.25\nthread 33: -33 8.25\n" => findings.passed(name, "device printf works"),
        text => findings.problem(name, format!("device printf gave {text:?}"), REPORT),
    }
    Ok(())
}

/// # Safety
/// `argument` is what the kernel takes.
unsafe fn run(device: &Device, kernel: &str, argument: u64) -> wccl::Result<()> {
    let (kernel, stream) = (device.kernel("probe", kernel)?, Stream::new(device)?);
    // SAFETY: the caller's promise, and the kernel has ended on return.
    unsafe { kernel.launch(&stream, Grid::new(1, THREADS), &argument) }?;
    stream.synchronize()
}
