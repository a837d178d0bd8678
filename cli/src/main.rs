//! The `wccl` command.

mod devices;
mod doctor;
mod environment;
mod exit;
mod kernels;
mod perf;
mod run;

use clap::Parser;
use exit::{exit_now, fail};
use std::process::ExitCode;
use wccl::limits;

/// Benchmarks and checks for the wccl collective communication library.
#[derive(Parser)]
#[command(name = "wccl", version)]
enum Command {
    /// Time a collective over a range of sizes and check its results, as rccl-tests does
    Perf(Box<perf::Arguments>),
    /// Show what wccl finds on this machine, test it, and say what to change
    Doctor(doctor::Arguments),
    /// Run an unchanged program with wccl in place of NCCL or RCCL
    Run(run::Arguments),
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
        Command::Run(arguments) => {
            return run::run(&arguments).unwrap_or_else(|error| fail(&error));
        }
        Command::Kernels(arguments) => kernels::run(&arguments).map(|()| true),
    };
    if is_healthy.unwrap_or_else(|error| fail(&error)) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
