//! Kernels that wait for each other must all fit on the GPU at once.

use std::{
    thread::{self, sleep},
    time::Duration,
};

use wccl::{Backend, Buffer, Channel, Communicator, Device, Norm, Operator, Stream};
use wccl_conformance::random::mix;
use wccl_rigs::Rig;

use crate::workload::config;

#[test]
fn ranks_that_share_a_gpu_leave_room_for_each_other_and_a_second_communicator() {
    const COUNT: usize = 1 << 17;
    Rig::cuda(&[32]).compute_units(&[2]).run(|| {
        let device = Device::open(Backend::Cuda, 0).unwrap();
        let mut config = config();
        (config.blocks, config.threads) = (Some(1024), Some(64));
        let join = || Communicator::local(&[device.clone(), device.clone()], &config).unwrap();
        let (first, second) = (join(), join());
        let mut calls = [&first[0], &second[0], &second[1], &first[1]].map(|rank| {
            let values = vec![rank.rank() as f32 + 1.0; COUNT];
            (rank, Stream::new(&device).unwrap(), Buffer::from_slice(&device, &values).unwrap())
        });
        for (rank, stream, buffer) in &mut calls {
            rank.on(stream).all_reduce(buffer, Operator::Sum).unwrap();
            // Lets the kernel take all the room it will.
            sleep(Duration::from_millis(100));
        }
        for (rank, _, buffer) in &calls {
            rank.synchronize().unwrap();
            assert!(buffer.to_vec().unwrap() == [3.0; COUNT]);
        }
    });
}

/// Receives that nobody answers leave GPU 0 room for one block, so a norm's workers cannot all wait
/// for each other. Rank 1 has a GPU to itself, and gets the bits that other tests check.
#[test]
fn a_norm_finishes_on_a_gpu_that_other_communicators_fill() {
    Rig::cuda(&[32, 32]).compute_units(&[2]).run(|| {
        let gpus = [0, 1].map(|index| Device::open(Backend::Cuda, index).unwrap());
        let mut small = config();
        small.threads = Some(256);
        let pair = Communicator::local(&gpus, &small).unwrap();
        let streams = gpus.each_ref().map(|gpu| Stream::new(gpu).unwrap());
        let mut fillers = [(2, 512), (1, 512), (1, 256)].map(|(blocks, threads)| {
            let mut config = config();
            (config.blocks, config.threads) = (Some(blocks), Some(threads));
            config.channel = Some(Channel::Block);
            let values = Buffer::<u8>::zeroed(&gpus[0], 1 << 20).unwrap();
            (Communicator::local(&gpus, &config).unwrap(), Stream::new(&gpus[0]).unwrap(), values)
        });
        // Quick, over each wave's own tile, after a barrier, in bulk, and pulled. Then a quick one again.
        let cases = [(1, 2048), (4, 4096), (7, 1500), (150, 2048), (4, 32_768), (2, 1024)];
        let mut calls = cases.map(|(rows, width)| {
            [0, 1].map(|rank| {
                let buffer = |(seed, count)| {
                    let values = (0..count).map(|index| (mix(seed, index as u64) % 19) as f32);
                    Buffer::from_slice(&gpus[rank], &Vec::from_iter(values)).unwrap()
                };
                let count = rows * width;
                [(rank as u64, count), (2, count), (3, width), (rank as u64, count)].map(buffer)
            })
        });
        let register = |rank: usize| pair[rank].register(&calls[4][rank][0]).unwrap();
        let _registrations = thread::scope(|scope| {
            let other = scope.spawn(|| register(1));
            [register(0), other.join().unwrap()]
        });
        for (comms, stream, values) in &mut fillers {
            comms[0].on(stream).recv(values, 1).unwrap();
        }
        sleep(Duration::from_millis(300));
        for call in &mut calls {
            for ((rank, stream), buffers) in pair.iter().zip(&streams).zip(call) {
                let [input, residual, weight, output] = buffers;
                let norm = Norm::new(&*weight, 1.0);
                rank.on(stream)
                    .all_reduce_norm((&*input, output), Some(residual.into()), norm)
                    .unwrap();
            }
            pair.iter().for_each(|rank| rank.synchronize().unwrap());
        }
        assert!(fillers.iter().all(|(_, stream, _)| !stream.is_idle().unwrap()));
        fillers.iter().flat_map(|(comms, ..)| comms).for_each(Communicator::abort);
        for (case, call) in cases.iter().zip(&calls) {
            let [crowded, free] =
                call.each_ref().map(|it| [1, 3].map(|at| it[at].to_vec().unwrap()));
            assert!(crowded == free, "{case:?}");
        }
    });
}

#[test]
fn more_ranks_than_a_gpu_runs_at_a_time_are_refused() {
    Rig::cuda(&[32]).compute_units(&[1]).run(|| {
        let device = Device::open(Backend::Cuda, 0).unwrap();
        let mut config = config();
        config.threads = Some(512);
        let error = Communicator::local(&vec![device; 3], &config).unwrap_err();
        assert!(error.to_string().contains("3 ranks share"), "{error}");
    });
}
