//! Ranks that wait for each other.

use std::{
    thread,
    time::{Duration, Instant},
};

use wccl::{Config, Device, Stream};
use wccl_job::Job;

use crate::subject::{expect_error, expect_stuck, expect_success, obey, prompt, start, tell};

const SETTLING: Duration = Duration::from_secs(3);
const CAUSE: [&str; 2] = ["Mismatch", "the ranks wait for each other"];

/// Otherwise the thread of the test harness wakes by itself, and so might yet make a call.
fn with_one_thread(job: &Job) -> Job {
    job.with([("RUST_TEST_THREADS", "1")])
}

on_every_device!(crate::subject::obey => a_cycle_of_waits_is_an_error);

fn a_cycle_of_waits_is_an_error(job: &Job) {
    let mut ranks = start(&with_one_thread(job), 3);
    for (rank, call) in ranks.iter_mut().zip(["all_reduce 10", "recv 10 peer 2", "recv 10 peer 0"])
    {
        rank.tell(call);
    }
    expect_error(&mut ranks, Instant::now(), SETTLING + prompt(job), &CAUSE);
}

#[test]
fn a_cycle_is_found_along_a_ring_of_twenty() {
    let job = Job::new(obey);
    let mut ranks = start(&with_one_thread(&job), 20);
    let mut odd = [ranks.remove(3)];
    odd[0].tell("recv 10 peer 12");
    tell(&mut ranks, "all_reduce 1000");
    expect_error(&mut odd, Instant::now(), 5 * SETTLING, &CAUSE);
}

#[test]
fn a_cycle_is_found_through_two_communicators() {
    let job = Job::new(|me| {
        let first = me.join(&Device::cpu()).unwrap();
        let both = [first.split(Some(0), 0, &Config::default()).unwrap().unwrap(), first];
        let stream = Stream::new(&Device::cpu()).unwrap();
        let error = both[me.rank].on(&stream).barrier().unwrap_err();
        me.say(format_args!("error {error}"));
        me.hear();
    });
    let mut ranks = with_one_thread(&job).start(2, "");
    ranks.iter_mut().for_each(|rank| assert!(rank.expect("error").contains(CAUSE[1])));
}

#[test]
fn a_cycle_is_found_among_groups_on_two_communicators() {
    let job = Job::new(|me| {
        let first = me.join(&Device::cpu()).unwrap();
        let both = [first.split(Some(0), 0, &Config::default()).unwrap().unwrap(), first];
        let (stream, mut mail) = (Stream::new(&Device::cpu()).unwrap(), [[0u8]; 2]);
        let mut group = wccl::Group::new();
        for (comm, mail) in both.iter().zip(&mut mail) {
            group.on(comm, &stream).recv(&mut mail[..], 1 - me.rank).unwrap();
        }
        me.say(format_args!("error {}", group.run().unwrap_err()));
    });
    let mut ranks = with_one_thread(&job).start(2, "");
    assert!(ranks[0].expect("error").contains(CAUSE[1]));
}

#[test]
fn a_chain_of_waits_for_a_late_rank_is_none() {
    let job = Job::new(obey);
    let mut ranks = start(&with_one_thread(&job), 4);
    tell(&mut ranks[..2], "all_reduce 700000");
    ranks[2].tell("recv 10 peer 3; all_reduce 700000");
    expect_stuck(&mut ranks, 2 * SETTLING);
    ranks[3].tell("send 10 peer 2; all_reduce 700000");
    expect_success(&mut ranks);
}

#[test]
fn readers_may_wait_for_writers_on_other_threads() {
    let job = Job::new(|me| {
        let (comm, stream) =
            (me.join(&Device::cpu()).unwrap(), Stream::new(&Device::cpu()).unwrap());
        let mut mail = [9u8];
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(2 * SETTLING);
                comm.on(&stream).send(&[me.rank as u8][..], 1 - me.rank).unwrap();
            });
            comm.on(&stream).recv(&mut mail[..], 1 - me.rank).unwrap();
        });
        me.say(format_args!("got {}", mail[0]));
    });
    let mut ranks = with_one_thread(&job).start(2, "");
    assert_eq!([ranks[0].expect("got"), ranks[1].expect("got")], ["1", "0"]);
}
