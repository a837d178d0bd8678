//! A wave32 rank, a wave64 rank and a CPU rank in one communicator.

use std::thread;

use wccl::{Backend, Channel, Communicator, Device, UniqueId};
use wccl_rigs::Rig;

use crate::workload::{config, run_in_threads};

/// How a GPU rank launches: who owns a channel, blocks, threads and the unroll factor.
type Launch = (Channel, u32, u32, u32);

fn together(wave32: Launch, wave64: Launch) {
    let id = UniqueId::new().unwrap();
    let join = |rank: usize| {
        let (mut config, mut device) = (config(), Device::cpu());
        if let Some(&(channel, blocks, threads, unroll)) = [wave32, wave64].get(rank) {
            device = Device::open(Backend::Cuda, rank).unwrap();
            assert_eq!(device.info().unwrap().wave_width, 32 << rank);
            (config.channel, config.unroll) = (Some(channel), Some(unroll));
            (config.blocks, config.threads) = (Some(blocks), Some(threads));
        }
        Communicator::join(&id, rank, 3, &device, &config).unwrap()
    };
    let comms = thread::scope(|scope| {
        [0, 1, 2].map(|rank| scope.spawn(move || join(rank))).map(|rank| rank.join().unwrap())
    });
    run_in_threads(comms.into());
}

#[test]
fn unequal_grids_of_warps_give_the_oracles_bits() {
    Rig::cuda(&[32, 64]).run(|| together((Channel::Warp, 3, 160, 1), (Channel::Warp, 1, 64, 4)));
}

#[test]
fn a_block_per_channel_works_beside_a_warp_per_channel() {
    Rig::cuda(&[32, 64]).run(|| {
        together((Channel::Warp, 1, 32, 4), (Channel::Block, 5, 128, 2));
        together((Channel::Block, 2, 96, 2), (Channel::Warp, 7, 192, 1));
    });
}

#[test]
fn fifty_six_blocks_of_256_threads_work_at_both_widths() {
    let rig = Rig::cuda(&[32, 64]).compute_units(&[32]);
    rig.run(|| together((Channel::Warp, 56, 256, 2), (Channel::Warp, 56, 256, 2)));
}
