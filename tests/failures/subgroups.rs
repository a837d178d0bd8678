//! Groups of one job under `NCCL_COMM_ID`, where all meet at one port.

use std::{thread, time::Duration};

use wccl::{Communicator, Config, Device, Operator, Stream, UniqueId};
use wccl_job::{Job, Process, Rank, free_address};

use crate::{assert_says, each};

/// Takes orders: `id` makes one, and `RANK SIZE TERM ID` joins and sums on a thread of its own.
fn obey(me: &Rank) {
    let join_and_sum = |order: String| {
        let numbers: Vec<usize> = order.split(' ').map(|word| word.parse().unwrap()).collect();
        let id = UniqueId::from_bytes(&std::array::from_fn(|at| numbers[3 + at] as u8)).unwrap();
        let (device, mut sum) = (Device::cpu(), [numbers[2] as i32]);
        let stream = Stream::null(&device);
        let joined = Communicator::join(&id, numbers[0], numbers[1], &device, &Config::default());
        match joined.and_then(|comm| comm.on(&stream).all_reduce(&mut sum, Operator::Sum)) {
            Ok(()) => me.say(format_args!("sum {}", sum[0])),
            Err(error) => me.say(format_args!("error {error}")),
        }
    };
    thread::scope(|scope| {
        loop {
            match me.hear() {
                order if order.is_empty() => break,
                order if order == "id" => {
                    let bytes = UniqueId::new().unwrap().to_bytes();
                    me.say(format_args!("id {}", bytes.map(|byte| byte.to_string()).join(" ")));
                }
                order => _ = scope.spawn(|| join_and_sum(order)),
            }
        }
    });
}

/// A process for each list of variables, once all are listening.
fn start<const N: usize>(job: &Job, variables: [&str; N]) -> [Process; N] {
    let address = free_address();
    let job = job.with([("NCCL_COMM_ID", &address[..]), ("WCCL_SECRET", "")]);
    let mut all = variables.map(|variables| {
        let variables = variables.split(' ').filter_map(|pair| pair.split_once('='));
        job.with(variables).start_rank(None, 0, 1, &address, "")
    });
    all.iter_mut().for_each(|process| _ = new_id(process));
    all
}

fn new_id(process: &mut Process) -> String {
    process.tell("id");
    process.expect("id")
}

fn join(process: &mut Process, (rank, size): (usize, usize), term: u32, id: &str) {
    process.tell(&format!("{rank} {size} {term} {id}"));
}

fn join_by_own_ids(all: &mut [Process]) {
    let size = all.len();
    for (rank, process) in all.iter_mut().enumerate() {
        let id = new_id(process);
        join(process, (rank, size), 1, &id);
    }
}

fn pause(seconds: f64) {
    thread::sleep(Duration::from_secs_f64(seconds));
}

#[test]
fn one_group_whose_ranks_each_make_an_id_meets() {
    let job = Job::new(obey);
    each([[""; 2], ["RANK=0 WORLD_SIZE=2", "RANK=1 WORLD_SIZE=2"]], |variables| {
        let mut all = start(&job, variables);
        for _ in 0..2 {
            join_by_own_ids(&mut all);
            all.iter_mut().for_each(|process| assert_eq!(process.expect("sum"), "2"));
        }
    });
}

/// Rank 0 of one group and rank 1 of the other come first.
#[test]
fn groups_do_not_cross_whoever_made_their_ids() {
    let job = Job::new(obey);
    each([[0, 2], [0, 3], [1, 2], [1, 3]], |makers| {
        let mut all = start(&job, [""; 4]);
        let ids = makers.map(|maker| new_id(&mut all[maker]));
        for n in [0, 3, 1, 2] {
            join(&mut all[n], (n % 2, 2), 10_u32.pow(n as u32), &ids[n / 2]);
            pause(0.1);
        }
        assert_eq!(all.map(|mut process| process.expect("sum")), ["11", "11", "1100", "1100"]);
    });
}

#[test]
fn groups_in_one_process_do_not_cross() {
    let [mut process] = start(&Job::new(obey), [""]);
    let ids = [(); 2].map(|()| new_id(&mut process));
    for n in [0, 3, 1, 2] {
        join(&mut process, (n % 2, 2), 10_u32.pow(n as u32), &ids[n / 2]);
        pause(if n == 3 { 4.5 } else { 0.0 });
    }
    let mut sums = [(); 4].map(|()| process.expect("sum"));
    sums.sort();
    assert_eq!(sums, ["11", "11", "1100", "1100"]);
}

#[test]
fn ids_that_differ_are_refused_after_any_sign_of_other_groups() {
    let job = Job::new(obey).with([("WCCL_TIMEOUT", "8")]);
    each(["launcher", "larger communicator", "passed id", "second rank 0"], |sign| {
        let launch = if sign == "launcher" { "RANK=2 WORLD_SIZE=3" } else { "" };
        let mut all = start(&job, ["", launch, "", ""]);
        match sign {
            "larger communicator" => {
                join_by_own_ids(&mut all[1..]);
                all[1..].iter_mut().for_each(|process| _ = process.expect("sum 3"));
            }
            "passed id" => {
                let id = new_id(&mut all[1]);
                [(2, 0), (1, 1)]
                    .into_iter()
                    .for_each(|(n, rank)| join(&mut all[n], (rank, 2), 1, &id));
                [2, 1].into_iter().for_each(|n| _ = all[n].expect("sum 2"));
            }
            "second rank 0" => {
                let id = new_id(&mut all[2]);
                join(&mut all[2], (0, 2), 1, &id);
            }
            _ => {}
        }
        join_by_own_ids(&mut all[..2]);
        assert_says(&all[1].expect("error"), &["different unique ids", "pass one id"]);
    });
}

/// The first to take the port waits for a rank that will come only once the other group has met.
#[test]
fn groups_take_turns_however_late_a_rank_is() {
    let mut all = start(&Job::new(obey), [""; 3]);
    let ids = [0, 1].map(|maker| new_id(&mut all[maker]));
    join(&mut all[0], (0, 3), 1, &ids[0]);
    pause(0.3);
    join(&mut all[1], (0, 3), 10, &ids[1]);
    join(&mut all[2], (1, 3), 10, &ids[1]);
    pause(7.0);
    join(&mut all[2], (2, 3), 10, &ids[1]);
    [1, 2, 2].into_iter().for_each(|n| assert_eq!(all[n].expect("sum"), "30"));
    (1..3).for_each(|n| join(&mut all[n], (n, 3), 1, &ids[0]));
    assert_eq!(all.map(|mut process| process.expect("sum")), ["3"; 3]);
}

#[test]
fn ranks_of_different_launches_meet_if_they_have_one_id() {
    let job = Job::new(obey);
    let launches = ["0", "1"].map(|n| format!("RANK={n} WORLD_SIZE=2 TORCHELASTIC_RUN_ID={n}"));
    let mut all = start(&job, [&launches[0], &launches[1]]);
    let id = new_id(&mut all[0]);
    (0..2).for_each(|rank| join(&mut all[rank], (rank, 2), 1, &id));
    assert_eq!(all.map(|mut process| process.expect("sum")), ["2"; 2]);
}
