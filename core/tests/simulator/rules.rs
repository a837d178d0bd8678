//! The rules of docs/architecture.md that a simulator can check. Where it can be done from outside,
//! a test also breaks the rule and sees that fail.

use wccl_core::{
    Operation::*,
    Operator,
    descriptor::{ChannelMask, FIRST_STEP, SCRUB_PERIOD, Track},
    signature::Signature,
    tuning::{Algorithm, Reach, Tuning},
};

use crate::{
    cases::{Case, message, queue_group, run_and_check},
    memory::Sabotage,
    world::{Failure, Launch, TINY, World},
};

#[test]
#[should_panic(expected = "wrong result")]
fn agreement_a_rank_that_tiles_otherwise_is_noticed() {
    let mut world = World::new(2, Some(Algorithm::OneShot), TINY, 1);
    let expectations = Case::new(AllReduce, 96).queue_with(&mut world, |rank, work| {
        work.channels = ChannelMask::first(if rank == 0 { 2 } else { 3 });
    });
    let _ = world.run();
    expectations.iter().for_each(|expectation| expectation.check(&mut world));
}

#[test]
fn agreement_buffers_are_used_in_place_only_if_all_are_registered() {
    for (registered, in_place) in [(0b111, true), (0b011, false), (0b100, false)] {
        let mut world = World::new(3, None, TINY, 2);
        let expectations = Case { registered, ..Case::new(ReduceScatter, 999) }.queue(&mut world);
        run_and_check(&mut world, &expectations);
        assert_eq!(world.memory.bytes_sent(0) < 999, in_place);
    }
}

#[test]
fn agreement_each_host_works_in_place_by_itself() {
    const WORDS: usize = 6000;
    for (operation, count) in [(AllReduce, WORDS), (Reduce, WORDS), (ReduceScatter, WORDS / 6)] {
        let sent = |registered| {
            let mut world = World::on_hosts(&[0, 0, 0, 1, 1, 1], None, TINY, 2);
            let expectations = Case { registered, ..Case::new(operation, count) }.queue(&mut world);
            run_and_check(&mut world, &expectations);
            [1, 4].map(|rank| world.memory.bytes_sent(rank))
        };
        // Two thirds of the input are no longer scattered.
        let (copied, spared) = (sent(0), 4 * WORDS as u64 * 2 / 3);
        for (registered, in_place) in [(0b111_111, [true; 2]), (0b111_011, [false, true])] {
            let found = sent(registered);
            assert_eq!([0, 1].map(|host| found[host] + spared <= copied[host]), in_place);
        }
    }
}

#[test]
fn agreement_a_bias_goes_in_place_unless_it_lies_in_an_output() {
    for biased_output in [None, Some(1)] {
        let mut world = World::new(3, Some(Algorithm::TwoShot), TINY, 2);
        let case = Case { registered: 0b111, biased_output, ..Case::new(AllReduceBias, 999) };
        let expectations = case.queue_with(&mut world, |rank, work| {
            assert_eq!(work.in_place.repeat > 0, biased_output != Some(rank));
        });
        run_and_check(&mut world, &expectations);
    }
}

#[test]
#[should_panic(expected = "one writer")]
fn one_writer_a_store_to_an_inbox_is_noticed() {
    let mut world = World::new(2, None, TINY, 3);
    Case::new(AllReduce, 8)
        .queue_with(&mut world, |_, work| work.links[1].outbox = work.links[1].inbox);
    let _ = world.run();
}

fn bulk_broadcast(sabotage: Sabotage) {
    let mut world = World::new(2, None, TINY, 4);
    world.memory.sabotage = sabotage;
    let expectations = Case::new(Broadcast, 999).queue(&mut world);
    run_and_check(&mut world, &expectations);
}

#[test]
#[should_panic(expected = "a credit can overtake")]
fn fences_a_missing_release_is_noticed() {
    bulk_broadcast(Sabotage { no_release: true, ..Sabotage::default() });
}

#[test]
#[should_panic(expected = "no acquire")]
fn fences_a_missing_acquire_is_noticed() {
    bulk_broadcast(Sabotage { no_acquire: true, ..Sabotage::default() });
}

#[test]
fn slot_reuse_a_root_may_be_10_000_calls_ahead() {
    let mut world = World::new(3, None, TINY, 5);
    let counts = [1, 20, 60].into_iter().cycle().take(10_000);
    let expectations: Vec<_> =
        counts.flat_map(|count| Case::new(Broadcast, count).queue(&mut world)).collect();
    assert_eq!(world.run_only(&[0]), Err(Failure::Deadlock));
    run_and_check(&mut world, &expectations);
}

/// As if two ranks had done this many more steps on channel 0, without touching its lines.
fn skip_steps(world: &mut World, steps: u32) {
    let bank = world.agreed.geometry.collectives;
    for (rank, peer) in [(0, 1), (1, 0)] {
        let link = world.link(rank, peer);
        let sent = link.tracks + bank.track(0);
        for address in [sent, sent + size_of::<Track>() as u64, link.inbox + bank.credit(0)] {
            let count = world.memory.bytes(address, 4);
            let skipped = u32::from_le_bytes(count.try_into().unwrap()).wrapping_add(steps);
            count.copy_from_slice(&skipped.to_le_bytes());
        }
    }
}

fn all_reduce_times(world: &mut World, times: usize, count: usize) {
    for _ in 0..times {
        let expectations = Case::new(AllReduce, count).queue(world);
        run_and_check(world, &expectations);
    }
}

/// Fills the line slots, then uses all of them again when the flags have come round.
fn reuse_lines_after_a_period(passes_scrub: bool) {
    for seed in 0..40 {
        let mut world = World::new(2, None, Tuning { line_tile: 32, ..TINY }, seed);
        all_reduce_times(&mut world, 2, 8);
        let to_scrub = FIRST_STEP.wrapping_neg() - 4 + if passes_scrub { 0 } else { 2 };
        skip_steps(&mut world, to_scrub);
        all_reduce_times(&mut world, 2, 1);
        skip_steps(&mut world, 2 * SCRUB_PERIOD - to_scrub - 4);
        // Stands in for a header that overtakes its lines, which GPUs allow.
        world.memory.sabotage.no_release = true;
        all_reduce_times(&mut world, 2, 8);
    }
}

#[test]
fn slot_reuse_lines_are_scrubbed_before_flags_wrap() {
    reuse_lines_after_a_period(true);
}

#[test]
#[should_panic(expected = "wrong result")]
fn slot_reuse_a_missed_scrub_is_noticed() {
    reuse_lines_after_a_period(false);
}

#[test]
fn graphs_the_same_descriptor_can_run_again_and_again() {
    let mut world = World::new(3, None, TINY, 6);
    let mut captured = Vec::new();
    let replayed = Case::new(AllReduce, 200).queue_with(&mut world, |_, work| captured.push(*work));
    for _ in 0..50 {
        let eager = Case::new(Broadcast, 7).queue(&mut world);
        run_and_check(&mut world, &eager);
        replayed.iter().for_each(|expectation| expectation.check(&mut world));
        for (rank, work) in captured.iter().enumerate() {
            world.memory.bytes(work.task.output, 800).fill(0);
            world.queue(rank, Launch::Plan(Box::new(*work)));
        }
    }
}

#[test]
fn groups_1000_messages_may_be_grouped_differently_on_each_side() {
    let mut world = World::new(3, None, TINY, 7);
    let (mut ends, mut expectations) = ([const { Vec::new() }; 3], Vec::new());
    for _ in 0..1000 {
        let from = world.random.below(3);
        let to = (from + 1 + world.random.below(2)) % 3;
        let count = world.random.pick(&[0, 1, 9, 100, 400]);
        let (sent, received, expectation) = message(&mut world, from, to, count);
        ends[from].push(sent);
        ends[to].push(received);
        expectations.push(expectation);
    }
    for (rank, size) in [1, 17, 1000].into_iter().enumerate() {
        ends[rank].chunks(size).for_each(|group| queue_group(&mut world, rank, group));
    }
    run_and_check(&mut world, &expectations);
}

#[test]
fn groups_an_exchange_needs_its_group() {
    for (group, outcome) in [(2, Ok(())), (1, Err(Failure::Deadlock))] {
        let mut world = World::new(2, None, TINY, 8);
        let (there, back) = (message(&mut world, 0, 1, 999), message(&mut world, 1, 0, 999));
        for (rank, ends) in [[there.0, back.1], [back.0, there.1]].iter().enumerate() {
            ends.chunks(group).for_each(|ends| queue_group(&mut world, rank, ends));
        }
        assert_eq!(world.run(), outcome);
    }
}

#[test]
fn signatures_a_different_call_is_reported_before_its_data_is_used() {
    let ours = Case::new(AllReduce, 100);
    let others = [
        Case::new(AllReduce, 101),
        Case::new(AllReduce, 5),
        Case::new(AllReduce, 5000),
        Case { registered: 2, ..Case::new(AllReduce, 5000) },
        Case::new(Scan, 100),
        Case { operator: Operator::Max, ..ours },
    ];
    for other in others {
        let mut world = World::new(2, None, TINY, 9);
        let mut outputs = Vec::new();
        for (rank, case) in [other, ours].into_iter().enumerate() {
            let case = Case { registered: case.registered >> 1, ..case };
            let (passes, output) =
                case.passes(&mut world, rank, &vec![1; case.count], case.count, &[]);
            world.queue(rank, Launch::Plan(Box::new(passes[0])));
            outputs.push(output);
        }
        let Err(Failure::Mismatch { rank, stall }) = world.run() else {
            panic!("{other:?} went unseen")
        };
        let counts = [stall.ours, stall.theirs.unwrap()]
            .map(|w| Signature::from_words(w).unwrap().count as usize);
        assert_eq!(counts, if rank == 0 { [other.count, 100] } else { [100, other.count] });
        assert!(world.memory.bytes(outputs[1], 400).iter().all(|&byte| byte == 0xCD));
    }
}

#[test]
fn links_cost_a_bulk_all_reduce_sends_little_more_than_it_must() {
    const COUNT: usize = 1 << 18;
    for (reach, sizes) in
        [(Reach::Device, &[2, 5][..]), (Reach::Cpu, &[3]), (Reach::Network, &[2, 4])]
    {
        for &ranks in sizes {
            let tuning = Tuning { lines_bytes: 0, channels: 8, ..Tuning::of(reach) };
            let mut world = World::new(ranks, None, tuning, 10);
            let expectations = Case::new(AllReduce, COUNT).queue(&mut world);
            run_and_check(&mut world, &expectations);
            let least = 2.0 * (ranks - 1) as f64 / ranks as f64 * 4.0 * COUNT as f64;
            for rank in 0..ranks {
                assert!(
                    world.memory.bytes_sent(rank) as f64 <= 1.05 * least,
                    "{reach:?}, {ranks} ranks"
                );
            }
        }
    }
}
