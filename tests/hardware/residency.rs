//! Kernels that wait for each other must all fit on the GPU at once.

use std::{thread::sleep, time::Duration};

use wccl::{Backend, Buffer, Communicator, Device, Operator, Stream};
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
