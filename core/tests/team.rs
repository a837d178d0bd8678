//! Real threads, through what an embedder uses.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::{Duration, Instant},
};

use wccl_core::{
    Bf16, Element, Error,
    Operation::{self, *},
    Operator,
    host::{Call, Rank, Team, Wait},
    operations::Role,
    primitives::{self, Cumsum},
};

type Waiting<'a> = &'a mut dyn FnMut(Wait) -> ControlFlow<()>;

fn least_bytes(ranks: usize) -> usize {
    match Team::new(ranks, 0) {
        Err(Error::Memory { given: 0, needed }) => needed,
        _ => panic!("no memory was enough"),
    }
}

/// A hang becomes an error.
fn patiently() -> impl FnMut(Wait) -> ControlFlow<()> {
    let deadline = Instant::now() + Duration::from_secs(60);
    move |_| {
        thread::yield_now();
        if Instant::now() < deadline { Continue(()) } else { Break(()) }
    }
}

/// What `body` returns on each rank. Their memory is dirty, and each is aligned differently.
fn run<R: std::marker::Send>(
    ranks: usize,
    bytes: usize,
    body: impl Fn(&Team, usize, Rank<Waiting>) -> R + Sync,
) -> Vec<R> {
    let mut memory: Vec<_> = (0..ranks).map(|rank| vec![0xFF; bytes + rank]).collect();
    let (team, body) = (&Team::new(ranks, bytes).unwrap(), &body);
    thread::scope(|scope| {
        let threads = memory.iter_mut().enumerate().map(|(rank, memory)| {
            scope.spawn(move || {
                let wait: Waiting = &mut patiently();
                body(team, rank, team.join(rank, &mut memory[rank..], wait).unwrap())
            })
        });
        threads.collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn value(rank: usize, index: usize) -> i32 {
    (rank * 1_000_003 + index * 7) as i32
}

fn expected(operation: Operation, [rank, ranks, root, count]: [usize; 4], index: usize) -> i32 {
    let sum = |below, index| (0..below).map(|rank| value(rank, index)).sum();
    match operation {
        AllReduce | Reduce => sum(ranks, index),
        ReduceScatter => sum(ranks, rank * count + index),
        Scan => sum(rank + 1, index),
        ExclusiveScan => sum(rank, index),
        AllGather | Gather => value(index / count, index % count),
        AllToAll => value(index / count, rank * count + index % count),
        Broadcast => value(root, index),
        Scatter => value(root, rank * count + index),
        other => unreachable!("{other}"),
    }
}

#[test]
fn every_collective_is_right_in_the_least_memory_and_in_plenty() {
    let unrooted = [AllReduce, AllGather, ReduceScatter, AllToAll, Scan, ExclusiveScan];
    let operations = unrooted.into_iter().chain([Broadcast, Reduce, Gather, Scatter]);
    let teams = [1, 2, 3, 16].map(|ranks| (ranks, least_bytes(ranks)));
    for (ranks, bytes) in teams.into_iter().chain([(2, 4 << 20), (3, 4 << 20)]) {
        let (root, long) = (ranks - 1, if ranks > 3 { 1500 } else { 70_001 });
        run(ranks, bytes, |_, number, mut rank| {
            for (operation, count) in operations.clone().flat_map(|o| [(o, 0), (o, 3), (o, long)]) {
                let (inputs, outputs) = operation.extents(ranks as u32, number == root);
                let input: Vec<_> =
                    (0..count * inputs as usize).map(|i| value(number, i)).collect();
                let mut output = vec![7; count * outputs as usize];
                rank.call(Call::from(operation).root(root), &input, &mut output).unwrap();
                let right = |index| expected(operation, [number, ranks, root, count], index);
                let wrong = (0..output.len()).find(|&index| output[index] != right(index));
                assert_eq!(wrong, None, "{operation} of {count} on rank {number} of {ranks}");
            }
            rank.barrier().unwrap();
        });
    }
}

#[test]
fn a_reduction_in_place_folds_in_rank_order_and_rounds_once() {
    fn check<T: Element>(rank: &mut Rank<Waiting>, own: f64, operator: Operator, result: f64) {
        for count in [1, 9001] {
            let mut values = vec![T::from_f64(own); count];
            rank.all_reduce(&mut values, operator).unwrap();
            assert!(values.iter().all(|value| value.to_f64() == result), "{}", T::DATA_TYPE);
        }
    }
    run(3, 1 << 19, |_, number, mut rank| {
        check::<Bf16>(&mut rank, [256.0, 1.0, 1.0][number], Operator::Sum, 258.0);
        check::<f64>(&mut rank, [1e30, -1e30, 3.0][number], Operator::Avg, 1.0);
        check::<i8>(&mut rank, [5.0, -9.0, 1.0][number], Operator::Min, -9.0);
    });
}

#[test]
fn a_team_needs_no_more_memory_than_the_manual_says() {
    for ranks in 1..=16 {
        let least = least_bytes(ranks);
        assert!(least <= (260 + 13 * (ranks - 1)) << 10, "{least} for {ranks}");
        assert!(Team::new(ranks, least - 1).is_err());
    }
    let used = |bytes| Team::new(2, bytes).unwrap().bytes();
    assert!(used(300 << 10) < used(1 << 20) && used(1 << 20) <= 1 << 20);
}

#[test]
fn a_bad_join_is_refused_and_changes_nothing() {
    assert_eq!(Team::new(0, 1 << 20).err(), Some(Error::Size(0)));
    assert_eq!(Team::new(17, 1 << 20).err(), Some(Error::Size(17)));
    let needed = least_bytes(1);
    let [a, b, c, d] = &mut [(); 4].map(|()| vec![0; needed]);
    let team = Team::new(1, needed).unwrap();
    let join = |rank, memory| team.join(rank, memory, patiently());
    assert_eq!(join(1, a).err(), Some(Error::NoSuchRank { rank: 1, ranks: 1 }));
    assert_eq!(join(0, &mut b[1..]).err(), Some(Error::Memory { given: needed - 1, needed }));
    let mut rank = join(0, c).unwrap();
    assert_eq!(join(0, d).err(), Some(Error::Joined(0)));
    assert_eq!(rank.barrier(), Ok(()));
}

#[test]
fn a_bad_call_is_refused_and_changes_nothing() {
    run(2, 1 << 19, |_, number, mut rank| {
        let mut refusal = |call: Call, inputs, outputs| {
            let mut output = vec![7; outputs];
            let error = rank.call(call, &vec![1; inputs], &mut output).unwrap_err();
            assert_eq!(output, vec![7; outputs]);
            error.to_string()
        };
        let with = |operation, operator| Call::from(operation).operator(operator);
        if number == 0 {
            for (call, inputs, outputs, message) in [
                (AllReduce.into(), 3, 2, "the output has 2 elements, but needs 3"),
                (AllGather.into(), 3, 3, "the output has 3 elements, but needs 6"),
                (ReduceScatter.into(), 5, 3, "the input has 5 elements, but needs 6"),
                (AllToAll.into(), 3, 3, "the input has 3 elements, but needs 4"),
                (Call::from(Broadcast).root(2), 1, 1, "a team of 2 has no rank 2"),
                (Send.into(), 1, 0, "send needs the wccl runtime"),
                (AllToAllV.into(), 2, 2, "all_to_all_v needs the wccl runtime"),
                (AllReduceBias.into(), 1, 1, "all_reduce_bias needs the wccl runtime"),
                (with(Scan, Operator::Max), 1, 1, "this call cannot take the operator max"),
                (
                    with(Reduce, Operator::PreMulSum),
                    1,
                    1,
                    "this call cannot take the operator premulsum",
                ),
            ] {
                assert_eq!(refusal(call, inputs, outputs), message);
            }
            let error = rank.call(Scan, &[1], &mut []);
            assert_eq!(error, Err(Error::Length { buffer: Role::Output, given: 0, needed: 1 }));
        }
        let mut values = [1];
        assert_eq!((rank.all_reduce(&mut values, Operator::Sum), values), (Ok(()), [2]));
    });
}

#[test]
fn ranks_that_disagree_all_get_an_error_that_names_both_calls() {
    let errors = run(3, 1 << 19, |_, number, mut rank| {
        rank.barrier().unwrap();
        let mut values = vec![1; if number == 2 { 50_000 } else { 4 }];
        let error = rank.all_reduce(&mut values, Operator::Sum).unwrap_err();
        assert!(values.iter().all(|&value| value == -1));
        assert_eq!(rank.barrier(), Err(error));
        error
    });
    let message = errors[0].to_string();
    assert!(errors.iter().all(|&error| error == errors[0]), "{errors:?}");
    assert!(message.contains("rank 2 made call 1: all_reduce(50000 x i32, sum)"), "{message}");
    assert!(message.contains("made call 1: all_reduce(4 x i32, sum)"), "{message}");
}

#[test]
fn ranks_that_each_wait_for_the_other_do_not_hang() {
    let errors = run(2, 1 << 19, |_, number, mut rank| {
        rank.call(Call::from(Broadcast).root(1 - number), &[], &mut [0u8]).unwrap_err()
    });
    for error in errors {
        let Error::Mismatch { rank, ours, peer, theirs } = error else { panic!("{error}") };
        assert_eq!([ours.root, theirs.root], [peer as u32, rank as u32]);
    }
}

#[test]
fn what_a_rank_sent_before_it_left_arrives_and_a_further_wait_names_it() {
    run(2, 1 << 19, |_, number, mut rank| {
        let mut output = [0];
        rank.call(Broadcast, &[5], &mut output).unwrap();
        assert_eq!(output, [5]);
        if number == 1 {
            assert_eq!(rank.barrier(), Err(Error::Left { rank: 1, peer: 0 }));
        }
    });
}

#[test]
fn an_abort_ends_waits_and_later_calls() {
    let outcomes = run(3, 1 << 19, |team, number, mut rank| {
        if number == 0 {
            thread::sleep(Duration::from_millis(20));
            team.abort();
        }
        rank.barrier()
    });
    assert_eq!(outcomes, [Err(Error::Aborted); 3]);
}

#[test]
fn a_join_that_gives_up_names_the_missing_rank_and_fails_the_team() {
    let [a, b] = &mut [(); 2].map(|()| vec![0; 1 << 19]);
    let (team, mut rounds) = (Team::new(3, 1 << 19).unwrap(), Vec::new());
    let wait = |wait: Wait| {
        rounds.push((wait.peer, wait.rounds));
        if wait.rounds < 2 { Continue(()) } else { Break(()) }
    };
    let error = Some(Error::GaveUp { rank: 0, peer: 1 });
    assert_eq!(team.join(0, a, wait).err(), error);
    assert_eq!(rounds, [(1, 0), (1, 1), (1, 2)]);
    assert_eq!(team.join(1, b, patiently()).err(), error);
}

/// What rank 0 gets from two barriers that rank 1 never reaches.
fn wait_in_vain(wait: fn() -> ControlFlow<()>) -> [Option<Result<(), Error>>; 2] {
    let [a, b] = &mut [(); 2].map(|()| vec![0; 1 << 19]);
    let (team, mut joined) = (Team::new(2, 1 << 19).unwrap(), None);
    let mut b = Some(&mut b[..]);
    let rank = team.join(0, a, |_| match b.take() {
        Some(b) => {
            joined = Some(team.join(1, b, patiently()).unwrap());
            Continue(())
        }
        None => wait(),
    });
    let mut rank = rank.unwrap();
    [(); 2].map(|()| catch_unwind(AssertUnwindSafe(|| rank.barrier())).ok())
}

#[test]
fn a_wait_that_gives_up_or_unwinds_fails_the_team() {
    assert_eq!(wait_in_vain(|| Break(())), [Some(Err(Error::GaveUp { rank: 0, peer: 1 })); 2]);
    assert_eq!(wait_in_vain(|| panic!("on purpose")), [None, Some(Err(Error::Aborted))]);
}

#[test]
fn a_slice_of_any_length_is_reduced_and_summed() {
    for length in [0, 1, 511, 4096, 300_001] {
        let values: Vec<_> = (1..=length).collect::<Vec<u64>>();
        let triangle = |last: u64| last * (last + 1) / 2;
        assert_eq!(primitives::reduce(&values, Operator::Sum), Ok(triangle(length)));
        assert_eq!(primitives::reduce(&values, Operator::Max), Ok(length));
        let sums = |kind| {
            let mut sums = values.clone();
            primitives::cumsum(&mut sums, kind);
            sums.into_iter()
        };
        assert!(sums(Cumsum::default()).eq((1..=length).map(triangle)));
        let after = (1..=length).map(|last| triangle(length) - triangle(last));
        assert!(sums(Cumsum::default().exclusive(true).reverse(true)).eq(after));
    }
    assert_eq!(primitives::reduce(&[1], Operator::Avg), Err(Error::Operator(Operator::Avg)));
}
