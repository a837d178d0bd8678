//! The `wccl` command.

mod doctor;
mod environment;
mod kernels;
mod perf;

use clap::Parser;
use std::process::ExitCode;
use wccl::{Device, GpuInfo, limits};

/// Benchmarks and checks for the wccl collective communication library.
#[derive(Parser)]
#[command(name = "wccl", version)]
enum Command {
    /// Time a collective over a range of sizes and check its results, as rccl-tests does
    Perf(Box<perf::Arguments>),
    /// Show what wccl finds on this machine, test it, and say what to change
    Doctor(doctor::Arguments),
    /// List the kernels in this build
    Kernels(kernels::Arguments),
}

#[global_allocator]
static ALLOCATOR: limits::Allocator = limits::Allocator;

fn main() -> ExitCode {
    // A closed pipe, as after `| head`, ends a command quietly. The library's sockets are spared.
    // Any other panic must end the process too, or the other ranks would wait for ever.
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.payload_as_str().is_some_and(|text| text.contains("Broken pipe")) {
            print_panic(panic);
        }
        exit_now(101);
    }));
    limits::report_limits("wccl", 1);
    let is_healthy = match Command::parse() {
        Command::Perf(arguments) => perf::run(&arguments),
        Command::Doctor(arguments) => Ok(doctor::run(&arguments)),
        Command::Kernels(arguments) => kernels::run(&arguments).map(|()| true),
    };
    if is_healthy.unwrap_or_else(|error| fail(&error)) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Ends the process from any thread.
fn fail(error: &anyhow::Error) -> ! {
    eprintln!("wccl: {error:#}");
    exit_now(1)
}

/// Skips the GPU runtimes' exit handlers, which would wait for kernels that wait for a lost rank.
fn exit_now(status: i32) -> ! {
    // SAFETY: always allowed. Our output is whole lines, which are not held back.
    unsafe { libc::_exit(status) }
}

/// A device in a few words.
fn describe(device: &Device) -> String {
    match device.info() {
        Some(info) => format!("{device} {}", describe_gpu(info)),
        None => {
            format!("cpu, {} cores", std::thread::available_parallelism().map_or(1, usize::from))
        }
    }
}

fn describe_gpu(info: &GpuInfo) -> String {
    let (name, architecture, units) = (&info.name, &info.architecture, info.compute_units);
    format!("{name} ({architecture}, wave{}, {units} compute units)", info.wave_width)
}
