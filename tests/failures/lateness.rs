//! Ranks that are alive, but late or stopped.

use std::time::{Duration, Instant};

use wccl_job::{Job, Network};

use crate::{
    assert_says,
    subject::{
        PROMPT, TIME_LIMIT, expect_error, expect_stuck, expect_success, joined, obey, prompt,
        start, succeed, tell,
    },
};

on_every_device!(crate::subject::obey_impatiently => the_timeout_names_the_late_rank);

fn the_timeout_names_the_late_rank(job: &Job) {
    let mut ranks = start(job, 3);
    let _late = ranks.pop();
    let begun = Instant::now();
    ranks[0].tell("graph recv 10 peer 1");
    ranks[1].tell("graph recv 10 peer 2");
    expect_stuck(&mut ranks, TIME_LIMIT / 2);
    let cause =
        ["[Ones] Timeout Some(2)", "WCCL_TIMEOUT", "waiting for rank 2 (host ", "last made call 0"];
    expect_error(&mut ranks, begun, TIME_LIMIT + prompt(job), &cause);
}

#[test]
fn the_timeout_names_a_rank_that_was_stopped_while_it_waited() {
    let mut ranks = start(&Job::new(crate::subject::obey_impatiently), 3);
    let mut stopped = [ranks.remove(1)];
    stopped[0].tell("recv 10 peer 0");
    expect_stuck(&mut stopped, TIME_LIMIT / 4);
    stopped[0].signal(libc::SIGSTOP);
    tell(&mut ranks, "all_reduce 10");
    let cause = ["Timeout Some(1)", "rank 1: not responding"];
    expect_error(&mut ranks, Instant::now(), TIME_LIMIT + PROMPT, &cause);
}

#[test]
fn a_call_that_makes_progress_may_outlast_the_timeout() {
    let job = Job::new(crate::subject::obey_impatiently);
    let network = Network::new(2);
    let mut ranks = joined(job.start_on(&[&network[0], &network[1]], ""));
    network[0].run("tc qdisc add dev eth0 root tbf rate 8mbit burst 64kb latency 50ms");
    let begun = Instant::now();
    succeed(&mut ranks, "broadcast 1200000");
    assert!(begun.elapsed() > TIME_LIMIT);
}

#[test]
#[ignore = "slow: run by make test-full"]
fn slow_a_stopped_rank_gets_one_warning_and_no_error() {
    let job = Job::new(obey);
    crate::each(["shm", "tcp"], |link| {
        let mut ranks = start(&job.with([("WCCL_TRANSPORT", link)]), 3);
        ranks[2].signal(libc::SIGSTOP);
        tell(&mut ranks, "all_reduce 1000000");
        expect_stuck(&mut ranks, Duration::from_secs(75));
        ranks[2].signal(libc::SIGCONT);
        expect_success(&mut ranks);
        succeed(&mut ranks, "close");
        let stderr = ranks[0].finish();
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        let calls =
            ["Rank 0 is in call 1: all_reduce", "rank 1: waiting in call 1", "rank 2: not resp"];
        assert_says(&stderr, &["wccl warn", "after 60s for rank 2 (host "]);
        assert_says(&stderr, &calls);
    });
}
