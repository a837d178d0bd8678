//! Kernels that wait for each other must all fit on the GPU at once.

use std::{thread::sleep, time::Duration};

use wccl::{Backend, Buffer, Communicator, Device, Norm, Operator, Stream};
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

/// The norm's blocks that found room wait for those that did not, and for no peer.
#[test]
fn an_abort_ends_a_norm_on_a_gpu_that_other_communicators_fill() {
    Rig::cuda(&[32, 32]).compute_units(&[2]).run(|| {
        let gpus = [0, 1].map(|index| Device::open(Backend::Cuda, index).unwrap());
        let pairs = [(); 3].map(|()| Communicator::local(&gpus, &config()).unwrap());
        let mut places =
            [(0, 8 << 20), (0, 64 << 10), (0, 512 << 10), (1, 512 << 10)].map(|(gpu, bytes)| {
                let values = Buffer::<f32>::zeroed(&gpus[gpu], bytes / 4).unwrap();
                (
                    Stream::new(&gpus[gpu]).unwrap(),
                    values,
                    Buffer::<f32>::zeroed(&gpus[gpu], 4096).unwrap(),
                )
            });
        let (receives, norms) = places.split_at_mut(2);
        for (pair, (stream, values, _)) in pairs.iter().zip(receives) {
            pair[0].on(stream).recv(values, 1).unwrap();
            sleep(Duration::from_millis(300));
        }
        for (rank, (stream, values, weight)) in pairs[2].iter().zip(&mut *norms) {
            rank.on(stream).all_reduce_norm(values, None, Norm::new(&*weight, 1.0)).unwrap();
        }
        sleep(Duration::from_secs(1));
        let (stream, values, _) = &norms[0];
        assert!(!stream.is_idle().unwrap(), "the GPU had room");
        pairs[2][0].abort();
        stream.synchronize().unwrap();
        pairs.iter().flatten().for_each(Communicator::abort);
        assert!(values.to_vec().unwrap().iter().all(|value| value.to_bits() == u32::MAX));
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
