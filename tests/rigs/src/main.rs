//! Runs a command on a rig.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use wccl_rigs::Rig;

const USAGE: &str = "\
usage: wccl-rigs [--interpret | --kernels SOURCE] GPUS COMMAND...
GPUS has an item for each device, with commas between: wave32 or wave64 for the stand-in CUDA
driver, or a name such as gfx1151 for AMD's HIP runtime. Add :N to the list for devices of N
compute units. The command is aborted after WCCL_RIG_SECONDS: 600 unless set, and 0 for never.
With --interpret the devices are of one AMD target, and its machine code is run. WCCL_RIG_SEED
then changes the order in which waves take turns. WCCL_RIG_HIP names the folder of another
HIP runtime. --kernels adds the host build of kernels that the command loads itself.";

fn rig(text: &str, interprets: bool) -> Option<Rig> {
    let (gpus, units) = text.split_once(':').unwrap_or((text, "16"));
    let wave = |gpu| [("wave32", 32), ("wave64", 64)].iter().find(|w| w.0 == gpu).map(|w| w.1);
    let gpus: Vec<&str> = gpus.split(',').collect();
    let rig = match gpus.iter().all(|gpu| gpu.starts_with("gfx")) {
        _ if interprets && gpus.iter().any(|gpu| *gpu != gpus[0]) => return None,
        true if interprets => Rig::interpreting(gpus[0], gpus.len()),
        true => Rig::hip(&gpus),
        false if interprets => return None,
        false => Rig::cuda(&gpus.into_iter().map(wave).collect::<Option<Vec<u32>>>()?),
    };
    Some(rig.compute_units(&[units.parse().ok()?]))
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1).peekable();
    let interprets = arguments.next_if_eq("--interpret").is_some();
    let source = arguments.next_if_eq("--kernels").and_then(|_| arguments.next());
    match (arguments.next().and_then(|gpus| rig(&gpus, interprets)), arguments.next()) {
        (Some(rig), Some(program)) => {
            let rig = source.into_iter().fold(rig, Rig::program_kernels);
            let error = rig.command(&program).args(arguments).exec();
            eprintln!("cannot run {program}: {error}");
        }
        _ => eprintln!("{USAGE}"),
    }
    ExitCode::FAILURE
}
