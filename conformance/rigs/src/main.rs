//! Runs a command on a rig.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use wccl_rigs::Rig;

const USAGE: &str = "\
usage: wccl-rigs GPUS COMMAND...
GPUS has an item for each device, with commas between: wave32 or wave64 for the stand-in CUDA
driver, or a name such as gfx1151 for AMD's HIP runtime. Add :N to the list for devices of N
compute units. The command is aborted after WCCL_RIG_SECONDS: 600 unless set, and 0 for never.";

fn rig(text: &str) -> Option<Rig> {
    let (gpus, units) = text.split_once(':').unwrap_or((text, "16"));
    let wave = |gpu| [("wave32", 32), ("wave64", 64)].iter().find(|w| w.0 == gpu).map(|w| w.1);
    let gpus: Vec<&str> = gpus.split(',').collect();
    let rig = match gpus.iter().all(|gpu| gpu.starts_with("gfx")) {
        true => Rig::hip(&gpus),
        false => Rig::cuda(&gpus.into_iter().map(wave).collect::<Option<Vec<u32>>>()?),
    };
    Some(rig.compute_units(&[units.parse().ok()?]))
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    match (arguments.next().as_deref().and_then(rig), arguments.next()) {
        (Some(rig), Some(program)) => {
            let error = Command::new(&program).args(arguments).envs(rig.environment()).exec();
            eprintln!("cannot run {program}: {error}");
        }
        _ => eprintln!("{USAGE}"),
    }
    ExitCode::FAILURE
}
