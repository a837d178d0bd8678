//! Kernels that work in each other's registered buffers.

use std::{env, fs, thread, time::Duration};

use wccl::{Backend, Buffer, Communicator, Device, Operator, Registration, Stream};
use wccl_core::tuning::{Reach, Tuning, even_tile};
use wccl_job::{Job, Network, Process, Rank, free_port};
use wccl_rigs::Rig;

use crate::{one_host::start_each, workout::*};

/// How many steps the kernels took, which tells the two paths apart.
pub fn steps(job: &Job, start: impl FnOnce(&Job) -> Vec<Process>) -> usize {
    let path = env::temp_dir().join(format!("wccl-steps-{}-{}", std::process::id(), free_port()));
    start(&job.with([("WCCL_TRACE_FILE", &path)])).iter_mut().for_each(|rank| _ = rank.finish());
    let trace = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    trace.matches(r#""name":"moved""#).count()
}

/// Of each of three ranks: enough to go in place, and no whole number of vectors.
const PART: usize = Tuning::of(Reach::Device).in_place_bytes as usize / 8 + 37;
const CALLS: usize = 6;

/// Two warps, two blocks of wave64, and nine warps. The first two have several channels each.
const GRIDS: [&[(&str, &str)]; 3] = [
    &[("WCCL_CHANNEL", "warp"), ("WCCL_BLOCKS", "1"), ("WCCL_THREADS", "64")],
    &[("WCCL_CHANNEL", "block"), ("WCCL_BLOCKS", "2"), ("WCCL_THREADS", "128")],
    &[("WCCL_CHANNEL", "warp"), ("WCCL_BLOCKS", "3"), ("WCCL_THREADS", "96")],
];
const WORKERS: usize = 2 + 2 + 9;

fn register<'a>(
    comm: &Communicator,
    buffers: impl IntoIterator<Item = &'a Buffer<f32>>,
) -> Vec<Registration> {
    let all = Vec::from_iter(buffers.into_iter().map(|buffer| comm.register(buffer).unwrap()));
    while !all.iter().all(Registration::is_mapped) {
        thread::sleep(Duration::from_millis(10));
    }
    all
}

fn largest() -> Vec<f32> {
    let larger = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a.max(b)).collect();
    (0..3).map(|rank| values(3, rank, 0, 3 * PART)).reduce(larger).unwrap()
}

/// Makes each call that goes in place in one move. The case has an `r` for each rank that registers.
fn make_the_calls(me: &Rank) {
    let device = Device::open(Backend::Cuda, me.rank % 2).unwrap();
    let (comm, stream) = (me.join(&device).unwrap(), Stream::new(&device).unwrap());
    let (of, total) = (|rank| values(3, rank, 0, 3 * PART), sum(3, 0, 3 * PART));
    let input = Buffer::from_slice(&device, &of(me.rank)).unwrap();
    let [mut output, mut part] = [3 * PART, PART].map(|n| Buffer::zeroed(&device, n).unwrap());
    let registered = [&input, &output, &part].into_iter();
    let registered = registered.filter(|_| me.case.as_bytes()[me.rank] == b'r');
    let _registrations = register(&comm, registered);
    let ours = me.rank * PART..(me.rank + 1) * PART;

    comm.on(&stream).reduce((&input, &mut output), Operator::Sum, 1).unwrap();
    let untouched = vec![0.0; 3 * PART];
    check("reduce", &stream, &output, if me.rank == 1 { &total } else { &untouched });
    comm.on(&stream).all_to_all((&input, &mut output)).unwrap();
    let expected = Vec::from_iter((0..3).flat_map(|peer| of(peer)[ours.clone()].to_vec()));
    check("all-to-all", &stream, &output, &expected);
    comm.on(&stream).all_reduce((&input, &mut output), Operator::Max).unwrap();
    check("maximum", &stream, &output, &largest());
    comm.on(&stream).reduce_scatter((&input, &mut part), Operator::Sum).unwrap();
    check("reduce-scatter", &stream, &part, &total[ours]);
    comm.on(&stream).all_gather((&part, &mut output)).unwrap();
    check("all-gather", &stream, &output, &total);
    comm.on(&stream).all_reduce(&mut output, Operator::Sum).unwrap();
    check("all-reduce", &stream, &output, &Vec::from_iter(total.iter().map(|x| x + x + x)));
    comm.close().unwrap();
}

fn steps_of(part: fn(&Rank), case: &str) -> usize {
    let rig = Rig::cuda(&[32, 64]).compute_units(&[32]);
    // A one-shot reduce is never in place.
    let job = Job::new(part).with(rig.environment()).with([("WCCL_ALGO", "twoshot")]);
    steps(&job, |job| start_each(job, &GRIDS, case))
}

/// The peers' workers write a rank's output, and its own, which are others, then add the bias.
fn add_biases(me: &Rank) {
    let device = Device::open(Backend::Cuda, me.rank % 2).unwrap();
    let (comm, stream) = (me.join(&device).unwrap(), Stream::new(&device).unwrap());
    let (of, total) = (|rank| values(3, rank, 0, 3 * PART), sum(3, 0, 3 * PART));
    let own_bias = values(3, me.rank, 1, 3 * PART);
    let [input, mut output, bias] =
        [&of(me.rank), &of(me.rank), &own_bias].map(|it| Buffer::from_slice(&device, it).unwrap());
    let _registrations = register(&comm, [&input, &output]);
    let biased = |all: &[f32], operator: fn(f32, f32) -> f32| {
        Vec::from_iter(all.iter().zip(&own_bias).map(|(&a, &b)| operator(a, b)))
    };

    comm.on(&stream).all_reduce_bias(&mut output, &bias, Operator::Sum).unwrap();
    check("sum", &stream, &output, &biased(&total, |a, b| a + b));
    comm.on(&stream).all_reduce_bias((&input, &mut output), &bias, Operator::Max).unwrap();
    check("maximum", &stream, &output, &biased(&largest(), f32::max));
    comm.close().unwrap();
}

#[test]
fn with_unequal_grids_each_tile_is_folded_once_and_biased_once() {
    let Tuning { bulk_tile, in_place_tile, .. } = Tuning::of(Reach::Device);
    let chunk = (4 * PART as u64).next_multiple_of(128);
    let tiles = chunk.div_ceil(even_tile(chunk, 9, bulk_tile, in_place_tile).into()) as usize;
    assert!(tiles > 2 * 9);
    assert_eq!(steps_of(add_biases, ""), 2 * 3 * 2 * tiles);
}

#[test]
fn with_unequal_grids_each_worker_makes_one_move() {
    assert_eq!(steps_of(make_the_calls, "rrr"), CALLS * WORKERS);
}

#[test]
fn unequal_grids_take_the_fifos_if_one_rank_makes_no_offer() {
    for case in ["-rr", "rr-"] {
        assert!(steps_of(make_the_calls, case) > 2 * CALLS * WORKERS, "{case}");
    }
}

#[test]
fn gpus_on_two_hosts_neither_scatter_nor_gather_registered_buffers() {
    let rig = Rig::cuda(&[32]).compute_units(&[8]);
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let count = 5 * PART;
        let mut data = Buffer::from_slice(comm.device(), &values(4, me.rank, 0, count)).unwrap();
        let _registrations = register(&comm, (me.case == "registered").then_some(&data));
        comm.on(&stream).all_reduce(&mut data, Operator::Sum).unwrap();
        check("all-reduce", &stream, &data, &sum(4, 0, count));
        comm.close().unwrap();
    });
    let (job, network) = (job.with(rig.environment()), Network::new(2));
    let hosts = [0, 0, 1, 1].map(|host| &network[host]);
    let job = job.with([("WCCL_BACKEND", "cuda")]);
    let [registered, plain] = ["registered", ""].map(|it| steps(&job, |j| j.start_on(&hosts, it)));
    // Of four steps on the first host and three on the second, two are left and one.
    assert_eq!(7 * registered, 3 * plain);
}
