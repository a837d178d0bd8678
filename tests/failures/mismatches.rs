//! Ranks that make different calls.

use std::{thread, time::Instant};

use wccl_job::Job;

use crate::subject::{PROMPT, expect_error, obey, prompt, start, tell};

/// Each rank's calls, and what the error shows of the two that differ.
const CASES: &[[&str; 4]] = &[
    ["all_reduce 10", "all_gather 10", "call 1: all_reduce(10 x", "call 1: all_gather(10 x"],
    ["all_reduce 10", "all_reduce 1000000", "(10 x u32", "(1000000 x u32"],
    ["all_reduce 99", "all_reduce 99 i32", "x u32", "x i32"],
    ["reduce_scatter 9", "reduce_scatter 9 max", "sum)", "max)"],
    // Both wait, and neither sends.
    ["broadcast 10 root 1", "broadcast 10 root 0", "root 1)", "root 0)"],
    // The first call is skipped by rank 1, and needs no answer from it.
    ["broadcast 5; barrier", "barrier", "call 1: broadcast(5 x", "call 1: barrier"],
    ["recv 10 peer 1", "send 20 peer 0; barrier", "recv(10 x", "send(20 x"],
    // A call with nothing to move counts too.
    ["all_reduce 4", "all_reduce 0; barrier", "call 1: all_reduce(4 x", "call 1: all_reduce(0 x"],
    ["all_gather 4", "all_gather 0; barrier", "call 1: all_gather(4 x", "call 1: all_gather(0 x"],
];

on_every_device!(crate::subject::obey => both_calls_are_shown);

fn both_calls_are_shown(job: &Job) {
    // Other machines take a case of each sort: found by a header, and by the watchdogs.
    let on_cpu = crate::is_cpu(job);
    for &[first, second, one, other] in
        CASES.iter().skip(!on_cpu as usize).step_by(if on_cpu { 1 } else { 3 })
    {
        let mut ranks = start(job, 2);
        ranks[0].tell(&format!("graph {first}"));
        ranks[1].tell(second);
        let shown = ["Ones", "Mismatch", "rank 0 (host ", one, "rank 1 (host ", other];
        let cause = Instant::now();
        let no_output = |calls: &str| calls.contains("barrier");
        for (rank, calls) in ranks.chunks_mut(1).zip([first, second]) {
            expect_error(rank, cause, prompt(job), &shown[no_output(calls).into()..]);
        }
    }
}

#[test]
fn calls_that_never_read_from_each_other_fail_afterwards() {
    let mut ranks = start(&Job::new(obey), 2);
    ranks[0].tell("broadcast 10 root 0");
    ranks[1].tell("broadcast 10 root 1");
    thread::sleep(PROMPT);
    ranks.iter_mut().for_each(|rank| assert!(rank.next_line(PROMPT).is_some()));
    tell(&mut ranks, "status");
    expect_error(&mut ranks, Instant::now(), PROMPT, &["Mismatch", "root 0)", "root 1)"]);
}

#[test]
fn a_bystander_learns_who_disagreed() {
    let mut ranks = start(&Job::new(obey), 4);
    tell(&mut ranks[..3], "all_reduce 500000");
    ranks[3].tell("all_reduce 500001");
    let shown = ["[Ones] Mismatch", "rank 3 (host ", "500000 x", "500001 x"];
    expect_error(&mut ranks, Instant::now(), PROMPT, &shown);
}
