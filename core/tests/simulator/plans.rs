//! Every plan gives the right result, within bounds and with no deadlock.

use wccl_core::{
    Operation::{self, *},
    Operator,
    tuning::{Algorithm, Tuning},
};

use crate::{
    cases::{Case, run_and_check, uneven_all_to_all},
    world::{TINY, World},
};

const ALGORITHMS: [Option<Algorithm>; 4] =
    [None, Some(Algorithm::OneShot), Some(Algorithm::TwoShot), Some(Algorithm::Ring)];

fn random_case(world: &mut World, operation: Operation, counts: &[usize]) -> Case {
    let (ranks, random) = (world.size(), &mut world.random);
    let operator = random.pick(&[Operator::Sum, Operator::Max, Operator::Avg, Operator::PreMulSum]);
    let chooses = operation.reduces() && !matches!(operation, Scan | ExclusiveScan);
    let some = random.next() as u32;
    // The ring that is named rounds at each hop.
    let halves = random.below(3) == 0 && world.agreed.algorithm != Some(Algorithm::Ring);
    let row = random.pick(&[1, 1, 3, 12]);
    Case {
        operation,
        row,
        halves,
        operator: if chooses && !halves { operator } else { Operator::Sum },
        count: if operation == Barrier {
            0
        } else {
            random.pick(counts).next_multiple_of(row as usize)
        },
        root: if operation.is_rooted() { random.below(ranks) } else { 0 },
        in_place: random.below(2) == 0,
        registered: random.pick(&[0, u32::MAX, u32::MAX, some]),
        biased_output: None,
    }
}

/// Each operation in a random order, all queued before any runs.
pub fn run_every_operation(world: &mut World, counts: &[usize]) {
    let mut operations: Vec<_> =
        Operation::ALL.iter().filter(|&&op| world.agreed.plans(op)).collect();
    let mut expectations = Vec::new();
    while !operations.is_empty() {
        let operation = *operations.swap_remove(world.random.below(operations.len()));
        expectations.extend(random_case(world, operation, counts).queue(world));
    }
    run_and_check(world, &expectations);
}

#[test]
fn every_plan_for_1_to_17_ranks() {
    for ranks in 1..=17 {
        for (index, algorithm) in ALGORITHMS.into_iter().enumerate() {
            let seed = (4 * ranks + index) as u64;
            println!("seed {seed}: {ranks} ranks, {algorithm:?}");
            let mut world = World::new(ranks, algorithm, TINY, seed);
            for _ in 0..if ranks <= 5 { 12 } else { 2 } {
                run_every_operation(&mut world, &[1, 2, 3, 7, 31, 32, 33, 131, 601]);
            }
        }
    }
}

#[test]
fn sums_may_come_back_in_the_slot_that_their_parts_went_in() {
    for (ranks, slots) in [(2, 2), (2, 8), (3, 2), (5, 4), (16, 2)] {
        let tuning = Tuning { answers_in_slot: true, slots, ..TINY };
        let mut world = World::new(ranks, Some(Algorithm::TwoShot), tuning, ranks as u64);
        for _ in 0..if ranks <= 5 { 12 } else { 2 } {
            run_every_operation(&mut world, &[1, 33, 131, 601]);
        }
    }
}

#[test]
fn bulk_may_have_fewer_channels_than_lines() {
    for (ranks, channels) in [(2, 8), (3, 7), (5, 3), (17, 4)] {
        let mut world = World::new(ranks, None, Tuning { channels, ..TINY }, ranks as u64);
        world.agreed = world.agreed.amortising_fences(256);
        assert!(world.agreed.geometry.collectives.bulk_channels < channels);
        for _ in 0..if ranks <= 5 { 6 } else { 1 } {
            run_every_operation(&mut world, &[1, 33, 131, 1201]);
        }
    }
}

#[test]
fn one_host_of_up_to_256_ranks() {
    for ranks in [18, 33, 256] {
        run_every_operation(&mut World::new(ranks, None, TINY, ranks as u64), &[1, 3]);
    }
    for algorithm in [None, Some(Algorithm::Ring)] {
        run_every_operation(&mut World::new(40, algorithm, TINY, 0), &[77]);
    }
}

#[test]
fn channels_may_be_any_members_of_a_wide_mask() {
    let mut world = World::new(3, None, Tuning { channels: 1024, ..TINY }, 1);
    let expectations = Case::new(AllReduce, 3 * 4 * 1024 * 5).queue_with(&mut world, |_, work| {
        assert!(work.channels.count() > 900);
        work.channels = (0..1024).step_by(3).fold(work.channels, |mask, gone| mask.without(gone));
    });
    run_and_check(&mut world, &expectations);
}

#[test]
fn extents_are_read_when_the_call_runs_and_chunks_need_not_be_ranks() {
    for (ranks, capacity) in [(2, 3), (3, 7), (3, 100), (16, 20)] {
        let mut world = World::new(ranks, None, TINY, capacity as u64);
        let expectations = uneven_all_to_all(&mut world, capacity);
        run_and_check(&mut world, &expectations);
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    for (ranks, algorithm) in [(2, None), (5, None), (5, Some(Algorithm::Ring)), (17, None)] {
        let mut world = World::new(ranks, algorithm, TINY, 2);
        Case::new(Barrier, 0).queue(&mut world);
        let early: Vec<_> = (0..ranks).filter(|&rank| rank != 1).collect();
        world.run_only(&early).unwrap_err();
        assert!((0..ranks).all(|rank| world.queued(rank) == 1));
        world.run().unwrap();
    }
}
