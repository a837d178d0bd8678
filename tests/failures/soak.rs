//! Random operations, sizes, delays and kills. Step counts always start just below their wrap.
//!
//! `WCCL_SOAK_OPERATIONS` makes a longer run, and `WCCL_SOAK_SEED` another one.

use std::{env, thread, time::Duration};

use wccl::{Communicator, Config, Error, Operation};
use wccl_conformance::random::mix;
use wccl_job::{Job, Rank};

use crate::{
    device, each,
    exercise::{Bench, Exercise, Output},
};

/// Operations between two looks at the results.
const BATCH: u64 = 32;
const ELEMENTS: usize = 4 << 20;
const OPERATIONS: [Operation; 12] = {
    use Operation::*;
    [
        AllReduce,
        AllReduce,
        AllGather,
        ReduceScatter,
        Broadcast,
        Reduce,
        AllToAll,
        Gather,
        Scatter,
        Scan,
        Barrier,
        Send,
    ]
};

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Mostly small, so that many fit in the time. Only the first of a batch can be huge.
fn draw(seed: u64, number: u64, size: usize) -> Exercise {
    let random = |field, bound: usize| mix(mix(seed, number), field) as usize % bound;
    let bits = match random(0, 64) {
        0..4 if number.is_multiple_of(BATCH) => 19,
        0 => 14,
        _ => 8,
    };
    let count = random(1, 2 << random(2, bits));
    let exercise = Exercise::new(OPERATIONS[random(3, OPERATIONS.len())], count, random(4, size));
    Exercise { offset: random(5, 1 << 16), ..exercise }
}

/// Each output is right, until one is all ones, as are those queued behind it.
fn run_batch(bench: &mut Bench, seed: u64, batch: u64) -> Result<(), Error> {
    let (rank, size) = (bench.communicator.rank(), bench.communicator.size());
    let made = (batch * BATCH..(batch + 1) * BATCH).try_for_each(|number| {
        let whim = mix(mix(seed, number), 100 + rank as u64);
        if whim.is_multiple_of(500) {
            thread::sleep(Duration::from_micros(whim / 500 % 2000));
        }
        let exercise = draw(seed, number, size);
        let calls = if exercise.operation == Operation::Send {
            let [to, from] =
                [rank + exercise.other, rank + size - exercise.other].map(|peer| peer % size);
            let receive = Exercise { operation: Operation::Recv, other: from, ..exercise };
            vec![bench.prepare(Exercise { other: to, ..exercise }), bench.prepare(receive)]
        } else {
            vec![bench.prepare(exercise)]
        };
        bench.make(&calls)
    });
    let outputs = bench.inspect();
    let outcome = made.clone().and(bench.communicator.status());
    let mut failed = false;
    for (index, &(exercise, output)) in outputs.iter().enumerate() {
        let allowed = match output {
            Output::None => true,
            Output::Right => !failed,
            Output::Ones => outcome.is_err(),
            Output::Blank => made.is_err() && index + 1 == outputs.len(),
            Output::Wrong => false,
        };
        assert!(
            allowed,
            "seed {seed}, batch {batch}, rank {rank}: {output:?} from {exercise:?}, {outcome:?}"
        );
        failed |= output == Output::Ones;
    }
    outcome
}

fn soak_threads(me: &Rank) {
    let (seed, operations) = (setting("WCCL_SOAK_SEED", 1), me.case.parse::<u64>().unwrap());
    let ranks = Communicator::local(&vec![device(); 3], &Config::default()).unwrap();
    let benches: Vec<_> = ranks.into_iter().map(|rank| Bench::new(rank, ELEMENTS)).collect();
    let batches = operations.div_ceil(BATCH);
    let benches = each(benches, |mut bench| {
        (0..batches).for_each(|batch| run_batch(&mut bench, seed, batch).unwrap());
        bench
    });
    benches.iter().for_each(|bench| bench.communicator.close().unwrap());
    me.say(format_args!("done {}", batches * BATCH));
}

/// Goes on until a rank dies, shrinks, and makes as many operations again.
fn soak_process(me: &Rank) {
    let (seed, batches) = me.case.split_once(' ').unwrap();
    let [seed, batches] = [seed, batches].map(|number| number.parse::<u64>().unwrap());
    let mut bench = Bench::new(me.join(&device()).unwrap(), ELEMENTS);
    (0..batches).for_each(|batch| run_batch(&mut bench, seed, batch).unwrap());
    me.say("ripe");
    let error = (batches..).find_map(|batch| run_batch(&mut bench, seed, batch).err()).unwrap();
    let culprit = error.rank().unwrap();
    me.say(format_args!("lost {culprit}"));
    bench =
        Bench::new(bench.communicator.shrink(&[culprit], &Config::default()).unwrap(), ELEMENTS);
    (0..batches).for_each(|batch| run_batch(&mut bench, !seed, batch).unwrap());
    bench.communicator.close().unwrap();
}

on_every_device!(super::soak_threads => threads);
on_every_device!(super::soak_process => processes_with_kills);

fn operations(job: &Job, usual: u64) -> u64 {
    setting("WCCL_SOAK_OPERATIONS", if crate::is_stand_in(job) { usual / 20 } else { usual })
}

fn threads(job: &Job) {
    let mut process = job.start(1, &operations(job, 5000).to_string()).remove(0);
    process.patience *= 30;
    println!("{} operations", process.expect("done"));
    assert_eq!(process.finish(), "");
}

fn processes_with_kills(job: &Job) {
    let (seed, operations) = (setting("WCCL_SOAK_SEED", 1), operations(job, 2000));
    let rounds = operations.div_ceil(1000);
    let batches = operations.div_ceil(2 * rounds * BATCH);
    for seed in (0..rounds).map(|round| mix(seed, round)) {
        let mut ranks = job.start(3, &format!("{seed} {batches}"));
        ranks.iter_mut().for_each(|rank| _ = rank.expect("ripe"));
        thread::sleep(Duration::from_micros(mix(seed, 0) % 50_000));
        let victim = mix(seed, 1) as usize % ranks.len();
        ranks.remove(victim).kill();
        for rank in &mut ranks {
            assert_eq!(rank.expect("lost"), victim.to_string(), "seed {seed}");
        }
        ranks.iter_mut().for_each(|rank| _ = rank.finish());
    }
    println!("{} operations and {rounds} kills", 2 * rounds * batches * BATCH);
}
