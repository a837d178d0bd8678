//! Ranks on several hosts get the bits of one, and send little over the network.

use wccl_core::{
    Operation::{self, *},
    tuning::{Algorithm, Reach, Tuning},
};

use crate::{
    Random,
    cases::{Case, message, queue_group, run_and_check},
    plans::run_every_operation,
    world::{TINY, World},
};

/// The host of each rank, for hosts of these sizes.
fn consecutive(sizes: &[usize]) -> Vec<u32> {
    (0..).zip(sizes).flat_map(|(host, &size)| vec![host; size]).collect()
}

#[test]
fn every_operation_on_hosts_of_any_sizes() {
    let placements: [&[usize]; 12] = [
        &[2, 1],
        &[1, 2],
        &[2, 2],
        &[4, 4],
        &[2, 3, 2],
        &[3, 3, 3, 3],
        &[15, 1],
        &[9, 8],
        &[16, 16],
        &[4, 7, 3, 5],
        &[8, 1, 8],
        &[1; 18],
    ];
    for (seed, sizes) in (0..).zip(placements) {
        for slots in [2, 4] {
            println!("seed {seed}: {sizes:?}, {slots} slots");
            let tuning = Tuning { slots, one_shot_bytes: 100, pair_one_shot_bytes: 100, ..TINY };
            let mut world = World::on_hosts(&consecutive(sizes), None, tuning, seed);
            for counts in [[1, 2, 3], [7, 31, 33], [97, 131, 401]] {
                run_every_operation(&mut world, &counts);
            }
        }
    }
}

#[test]
fn every_operation_on_any_placement() {
    let algorithms = [None, None, Some(Algorithm::TwoShot), Some(Algorithm::Ring)];
    for seed in 0..12 {
        let random = &mut Random(seed);
        let (ranks, hosts) = (3 + random.below(24), 2 + random.below(3));
        let hosts = Vec::from_iter((0..ranks).map(|_| random.below(hosts) as u32));
        println!("seed {seed}: {hosts:?}");
        let mut world = World::on_hosts(&hosts, random.pick(&algorithms), TINY, seed);
        (0..2).for_each(|_| run_every_operation(&mut world, &[1, 3, 33, 131]));
    }
}

#[test]
fn every_operation_among_256_ranks_on_32_hosts() {
    run_every_operation(&mut World::on_hosts(&consecutive(&[8; 32]), None, TINY, 0), &[1, 3]);
    let mut world = World::on_hosts(&consecutive(&[8; 32]), None, TINY, 1);
    let expectations = Case { halves: true, ..Case::new(AllReduce, 500) }.queue(&mut world);
    run_and_check(&mut world, &expectations);
}

/// The network's tuning at a sixteenth of its sizes, which keeps long calls quick to simulate.
fn networked(sizes: &[usize]) -> World {
    let real = Tuning::of(Reach::Network);
    let tuning = Tuning {
        one_shot_bytes: real.one_shot_bytes / 16,
        rooted_one_shot_bytes: real.rooted_one_shot_bytes / 16,
        lines_bytes: real.lines_bytes / 16,
        simple_lines_bytes: real.simple_lines_bytes / 16,
        bulk_tile: real.bulk_tile / 16,
        bulk_slot: real.bulk_slot / 16,
        channels: 2,
        ..real
    };
    World::on_hosts(&consecutive(sizes), None, tuning, 0)
}

#[test]
fn few_bytes_leave_a_host() {
    const WORDS: usize = 1 << 15;
    let placements: [&[usize]; 7] =
        [&[2, 1], &[4, 4], &[8, 8], &[12, 11], &[2, 2, 2], &[8, 3, 8], &[1; 17]];
    for sizes in placements {
        let (ranks, middle) = (sizes.iter().sum::<usize>(), f64::from(sizes.len() > 2));
        let cases: [(Operation, bool, f64); 4] = [
            (AllReduce, false, 1.1 + middle),
            (AllReduce, true, 2.1 + middle),
            (AllGather, false, 1.1),
            (Broadcast, false, 1.1),
        ];
        for (operation, halves, most) in cases {
            let mut world = networked(sizes);
            let count = if operation == AllGather { WORDS / ranks } else { WORDS };
            let case = Case { halves, root: 1, ..Case::new(operation, count) };
            let expectations = case.queue(&mut world);
            run_and_check(&mut world, &expectations);
            let leaving = world.memory.most_bytes_leaving() as f64 / (4 * WORDS) as f64;
            assert!(leaving <= most, "{leaving} on {sizes:?} in {case:?}");
        }
    }
}

#[test]
fn all_ranks_of_a_host_carry_a_long_call() {
    for operation in [AllReduce, AllGather, ReduceScatter, Broadcast] {
        let (mut world, mut writers) = (networked(&[4, 4]), Vec::new());
        let expectations = Case::new(operation, 1 << 13).queue_with(&mut world, |rank, work| {
            let ports = (0..16).filter(|port| work.writes >> port & 1 != 0);
            writers.extend(ports.map(|port| (rank, work.links[port].rank as usize)));
        });
        run_and_check(&mut world, &expectations);
        writers.retain(|&(from, to)| from < 4 && to >= 4);
        assert_eq!(writers, [(0, 4), (1, 5), (2, 6), (3, 7)], "{operation}");
    }
}

#[test]
fn a_short_all_reduce_crosses_the_network_twice_at_most() {
    let placements: [&[usize]; 7] =
        [&[1, 1], &[4, 4], &[2; 8], &[16, 16], &[8; 4], &[1; 64], &[8; 32]];
    for sizes in placements {
        for (count, halves) in [(1, false), (256, true)] {
            let mut world =
                World::on_hosts(&consecutive(sizes), None, Tuning::of(Reach::Network), 0);
            let expectations = Case { halves, ..Case::new(AllReduce, count) }.queue(&mut world);
            let crossings = world.crossings();
            assert!((1..=2).contains(&crossings), "{crossings} on {sizes:?} for {count} words");
            expectations.iter().for_each(|expectation| expectation.check(&mut world));
        }
    }
}

#[test]
fn a_short_all_reduce_may_fill_the_fifo_at_rank_0() {
    let tuning = Tuning { one_shot_bytes: 1 << 20, slots: 4, ..TINY };
    // The second has more receivers than one pass has ports.
    for sizes in [&[6, 6, 6][..], &[1; 20]] {
        let (mut world, mut most_rounds) =
            (World::on_hosts(&consecutive(sizes), None, tuning, 0), 0);
        for (count, halves) in (1..120).step_by(7).flat_map(|count| [(count, false), (count, true)])
        {
            let case = Case { halves, ..Case::new(AllReduceBias, count) };
            let expectations = case.queue_with(&mut world, |_, work| {
                let rounds = work.tiles.div_ceil(work.channels.count().into());
                most_rounds = most_rounds.max(rounds * u64::from(work.continues));
            });
            run_and_check(&mut world, &expectations);
        }
        assert_eq!(most_rounds, 2);
    }
}

#[test]
fn a_long_chain_keeps_every_link_busy() {
    let (mut world, mut rounds) = (networked(&[2; 6]), 0);
    let expectations = Case::new(AllReduce, 1 << 18).queue_with(&mut world, |_, work| {
        rounds = work.tiles as usize / work.channels.count() as usize;
    });
    // With one tile at a time, each round would take ten.
    let crossings = world.crossings();
    assert!(rounds >= 30 && crossings <= rounds + 20, "{crossings} for {rounds} rounds");
    expectations.iter().for_each(|expectation| expectation.check(&mut world));
}

#[test]
fn sends_within_a_host_are_cut_as_if_there_were_no_network() {
    let mut world = World::on_hosts(&[0, 0, 1], None, Tuning::of(Reach::CpuNetwork), 0);
    let alone = World::new(2, None, Tuning::of(Reach::Cpu), 0).agreed;
    for count in [1, 50, 20_000] {
        let cut = |agreed: &wccl_core::tuning::Agreement, peer| {
            let cut = agreed.transfer([0, peer], Send, wccl_core::DataType::U32, count as u64);
            (cut.kind, cut.tile_bytes, cut.channels)
        };
        assert_eq!(cut(&world.agreed, 1), cut(&alone, 1));
        assert_ne!(cut(&world.agreed, 2), cut(&alone, 1));
        for peer in [1, 2] {
            let (sent, received, expectation) = message(&mut world, 0, peer, count);
            queue_group(&mut world, 0, &[sent]);
            queue_group(&mut world, peer, &[received]);
            run_and_check(&mut world, &[expectation]);
        }
    }
}
