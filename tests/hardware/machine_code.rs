//! The collectives' AMD machine code, interpreted and judged by the oracle.

use std::path::Path;

use wccl::{Backend, Buffer, Communicator, Config, Device, Experts, Routing, Stream};
use wccl_rigs::{Rig, share_that_runs};

use crate::tour;

fn conformance_passes(rig: &Rig, arguments: &str) {
    let mut command = rig.command(env!("CARGO_BIN_EXE_suite"));
    command.args(["--rust-api", "--timeout", "120"]).args(arguments.split(' '));
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let is_clean = text.contains(" 0 skipped, 0 failed, 0 broke, 0 not run");
    assert!(output.status.success() && is_clean, "{text}");
}

/// Each target gets other cases, and another interleaving.
fn sample(target: &str, ranks: u32) {
    let arguments = format!("--ranks {ranks} --seed {ranks} --sample 6 --max-count 70000");
    conformance_passes(&Rig::interpreting(target, 1).seed(ranks), &arguments);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx1151() {
    sample("gfx1151", 2);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx1201() {
    sample("gfx1201", 3);
}

#[test]
fn a_sample_of_the_matrix_passes_on_gfx942() {
    sample("gfx942", 4);
}

#[test]
#[ignore = "slow"]
fn most_instructions_of_every_target_run() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("collectives-ran");
    share_that_runs("collectives", 75, tour::GPUS, &folder, everything);
}

#[test]
#[ignore = "slow"]
fn most_instructions_of_dispatch_and_combine_run_on_every_target() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("routing-ran");
    share_that_runs("routing", 75, tour::GPUS, &folder, |rig| {
        conformance_passes(
            rig,
            "--ranks 3 --full --sample 2 --max-count 70 --filter dispatch,combine/auto",
        );
        [1, 100].into_iter().for_each(a_bad_id_spoils_the_rows);
        conformance_passes(
            rig,
            "--ranks 2,4,5 --full --max-count 3 --filter dispatch,combine/auto",
        );
    });
}

fn a_bad_id_spoils_the_rows(capacity: usize) {
    let device = Device::open(Backend::Hip, 0).unwrap();
    for combines in [false, true] {
        let comm = Communicator::local(std::slice::from_ref(&device), &Config::default())
            .unwrap()
            .remove(0);
        let stream = Stream::new(&device).unwrap();
        let zeros = |len| Buffer::<i32>::zeroed(&device, len).unwrap();
        let (mut handle, mut received, mut counts) =
            (zeros(capacity + 1), zeros(capacity), zeros(2));
        let floats = |len| Buffer::<f32>::zeroed(&device, len).unwrap();
        let (mut token, mut rows) = (floats(77), floats(77 * capacity));
        let experts = Experts { count: 4, top_k: 1, capacity };
        let [good, bad] = [3, 4].map(|id| Buffer::from_slice(&device, &[id]).unwrap());
        let routing =
            Routing::new(experts, &good, &mut handle).received(&mut received, &mut counts);
        comm.on(&stream).dispatch(&token, &mut rows, routing).unwrap();
        let routing = Routing::new(experts, &bad, &mut handle);
        let made = match combines {
            true => comm.on(&stream).combine(&rows, &mut token, routing),
            false => comm.on(&stream).dispatch(
                &token,
                &mut rows,
                routing.received(&mut received, &mut counts),
            ),
        };
        let error = made.and(comm.synchronize()).unwrap_err().to_string();
        assert!(error.contains("token 0 of rank 0 has expert id 4"), "{error}");
        stream.synchronize().unwrap();
        let written = if combines { token } else { rows };
        assert!(written.to_vec().unwrap().iter().all(|value| value.is_nan()));
    }
}

fn everything(rig: &Rig) {
    tour::run();
    let moves = "!all_reduce,all_reduce_bias,reduce,refused,split/auto,block";
    conformance_passes(rig, "--ranks 3 --sample 2 --max-count 40000 --filter tcp-int8,tcp-int4");
    conformance_passes(rig, &format!("--ranks 3 --sample 3 --max-count 40000 --filter {moves}"));
}
