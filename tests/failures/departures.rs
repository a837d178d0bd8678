//! Ranks that die, leave or drop off the network.

use std::time::{Duration, Instant};

use wccl::{Buffer, Experts, Norm, Routing, Stream};
use wccl_job::{Job, Network, Rank};

use crate::{
    assert_says, each,
    subject::{PROMPT, expect_error, expect_stuck, joined, obey, prompt, start, succeed, tell},
};

const MOMENT: Duration = Duration::from_millis(500);

on_every_device!(crate::subject::obey =>
    a_death_ends_a_replay_and_the_survivors_shrink,
    leaving_fails_those_who_wait_through_others,
    a_death_is_found_behind_a_peer_that_was_late,
    leaving_after_the_last_call_is_no_error);

on_every_device!(crate::departures::call_and_report => a_death_ends_a_norm_and_a_dispatch);

/// It hears how many rows a norm has, or 0 for a dispatch of one.
fn call_and_report(me: &Rank) {
    let comm = me.join(&crate::device()).unwrap();
    let stream = Stream::new(comm.device()).unwrap();
    me.say("joined");
    let rows: usize = me.hear().parse().unwrap();
    let [mut values, mut residual, weight] = [if rows == 0 { 3 } else { rows }, rows, 1]
        .map(|rows| Buffer::from_slice(comm.device(), &vec![1.0_f32; rows * 1024]).unwrap());
    let (norm, added) = (Norm::new(&weight, 1e-6), Some((&mut residual).into()));
    let [ids, mut handle, mut received, mut counts] =
        [1, 6, 3, 4].map(|len| Buffer::zeroed(comm.device(), len).unwrap());
    let routing = Routing::new(Experts { count: 3, top_k: 1, capacity: 1 }, &ids, &mut handle);
    let made = match rows {
        0 => comm.on(&stream).dispatch(
            &weight,
            &mut values,
            routing.received(&mut received, &mut counts),
        ),
        _ => comm.on(&stream).all_reduce_norm(&mut values, added, norm),
    };
    stream.synchronize().unwrap();
    let results = [values, residual].map(|it| it.to_vec().unwrap()).concat();
    let is_ones = results.iter().all(|it| it.to_bits() == u32::MAX);
    me.say(format_args!("error ones={is_ones} {}", made.and(comm.status()).unwrap_err()));
}

fn a_death_ends_a_norm_and_a_dispatch(job: &Job) {
    for rows in ["1", "300", "0"] {
        let mut ranks = job.start(3, "");
        ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
        let mut victim = ranks.remove(1);
        tell(&mut ranks, rows);
        expect_stuck(&mut ranks, MOMENT);
        victim.kill();
        let norm = format!("all_reduce_norm({rows} x 1024 x f32)");
        let cause =
            ["ones=true rank 1 (host ", "died", if rows == "0" { "dispatch(" } else { &norm }];
        expect_error(&mut ranks, Instant::now(), prompt(job), &cause);
    }
}

on_every_device!(crate::departures::lend_and_report => a_death_ends_a_dispatch_whose_rows_are_lent);

/// It hears which rank gets all its tokens. They are enough for a GPU to lend them.
fn lend_and_report(me: &Rank) {
    const WIDTH: usize = 2048;
    let experts = Experts { count: me.size, top_k: 1, capacity: 48 };
    let comm = me.join(&crate::device()).unwrap();
    let (device, rows) = (comm.device(), me.size * experts.capacity);
    let stream = Stream::new(device).unwrap();
    let [tokens, mut arrived] =
        [experts.capacity, rows].map(|it| Buffer::<f32>::shareable(device, it * WIDTH).unwrap());
    let _registered = comm.register(&tokens).unwrap();
    let [mut handle, mut received, mut counts] = [experts.handle_len(me.size), rows, me.size + 1]
        .map(|len| Buffer::zeroed(device, len).unwrap());
    me.say("joined");
    let expert: i32 = me.hear().parse().unwrap();
    let ids = Buffer::from_slice(device, &vec![expert; experts.capacity]).unwrap();
    let routing = Routing::new(experts, &ids, &mut handle).received(&mut received, &mut counts);
    let made = comm.on(&stream).dispatch(&tokens, &mut arrived, routing);
    stream.synchronize().unwrap();
    let is_ones = arrived.to_vec().unwrap().iter().all(|it| it.to_bits() == u32::MAX);
    me.say(format_args!("error ones={is_ones} {}", made.and(comm.status()).unwrap_err()));
}

/// Rank 1 dies with rank 0's rows unread: before its call, or in it and with its own lent.
fn a_death_ends_a_dispatch_whose_rows_are_lent(job: &Job) {
    for victim_calls in [false, true] {
        let mut ranks = job.start(3, "");
        ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
        let mut victim = ranks.remove(1);
        tell(&mut ranks[..1], "1");
        if victim_calls {
            tell(std::slice::from_mut(&mut victim), "0");
        }
        expect_stuck(&mut ranks[..1], MOMENT);
        victim.kill();
        let cause = ["ones=true rank 1 (host ", "died", "dispatch("];
        expect_error(&mut ranks[..1], Instant::now(), prompt(job), &cause);
    }
}

fn a_death_ends_a_replay_and_the_survivors_shrink(job: &Job) {
    let mut ranks = start(job, 3);
    let mut victim = ranks.remove(0);
    tell(&mut ranks, "graph all_reduce 300000; all_gather 10");
    expect_stuck(&mut ranks, MOMENT);
    let (name, death) = (format!("pid {}) died", victim.id()), Instant::now());
    victim.kill();
    let cause = ["Remote Some(0) rank 0 (host ", &name, "call 1: all_reduce(300000 x u32, sum)"];
    for rank in &mut ranks {
        let message = rank.expect("error");
        assert!(rank.heard_at - death < prompt(job), "{:?}", rank.heard_at - death);
        assert_says(&message, &cause);
        // On the CPU nothing is queued: the second call is never made.
        assert_says(&message, &[if crate::is_cpu(job) { "[Ones, Blank]" } else { "[Ones, Ones]" }]);
    }
    tell(&mut ranks, "barrier");
    expect_error(&mut ranks, Instant::now(), prompt(job), &cause);
    succeed(&mut ranks, "shrink 0");
    succeed(&mut ranks, "all_reduce 1000");
    for mut rank in ranks {
        let stderr = rank.finish();
        assert_eq!(stderr.matches(&name).count(), 1, "{stderr}");
    }
}

fn leaving_fails_those_who_wait_through_others(job: &Job) {
    for (way, phrase) in [("exit", "exited"), ("abort", "aborted"), ("close", "closed")] {
        let mut ranks = start(job, 3);
        let mut leaver = ranks.remove(2);
        ranks[0].tell("recv 10 peer 1");
        ranks[1].tell("recv 10 peer 2");
        expect_stuck(&mut ranks, MOMENT);
        leaver.tell(way);
        let cause = ["[Ones] Remote Some(2) rank 2 (host ", phrase, "recv(10 x u32)"];
        expect_error(&mut ranks, Instant::now(), prompt(job), &cause);
    }
}

fn a_death_is_found_behind_a_peer_that_was_late(job: &Job) {
    for count in [10, 5000] {
        let mut ranks = start(job, 3);
        let call = format!("gather {count} root 0");
        ranks[0].tell(&call);
        expect_stuck(&mut ranks[..1], MOMENT);
        succeed(&mut ranks[1..2], &call);
        ranks[2].kill();
        let cause = ["Remote Some(2) rank 2 (host ", "died", "gather("];
        expect_error(&mut ranks[..1], Instant::now(), prompt(job), &cause);
    }
}

fn leaving_after_the_last_call_is_no_error(job: &Job) {
    let mut ranks = start(job, 3);
    let mut early = [ranks.remove(0)];
    succeed(&mut early, "send 1000 peer 1; gather 10 root 2");
    succeed(&mut early, "close");
    assert_eq!(early[0].finish(), "");
    ranks[1].tell("gather 10 root 2");
    expect_stuck(&mut ranks, PROMPT);
    succeed(&mut ranks[..1], "recv 1000 peer 0; gather 10 root 2");
    assert_eq!(ranks[1].expect("ok"), "[Right]");
    succeed(&mut ranks, "close");
    ranks.iter_mut().for_each(|rank| assert_eq!(rank.finish(), ""));
}

#[test]
fn closing_a_call_early_is_named() {
    let mut ranks = start(&Job::new(obey), 3);
    succeed(&mut ranks[2..], "close");
    ranks[0].tell("all_gather 10");
    let cause = ["[Ones] Remote Some(2)", "closed its communicator", "call 1: all_gather"];
    expect_error(&mut ranks[..1], Instant::now(), PROMPT, &cause);
}

#[test]
fn a_death_is_named_around_a_ring_of_twenty() {
    let mut ranks = start(&Job::new(obey), 20);
    let mut victim = ranks.remove(7);
    tell(&mut ranks, "all_reduce 1000");
    expect_stuck(&mut ranks, MOMENT);
    victim.kill();
    expect_error(&mut ranks, Instant::now(), PROMPT, &["[Ones] Remote Some(7) rank 7 (host "]);
    succeed(&mut ranks, "shrink 7");
    succeed(&mut ranks, "all_reduce 1000");
}

#[test]
fn a_host_that_drops_off_the_network_is_named_within_30_s() {
    let job = Job::new(obey);
    // A call that begins just before the kernel would give up is the slowest case.
    each([0, 11], |idle_seconds| {
        let network = Network::new(3);
        let mut ranks = joined(job.start_on(&[&network[0], &network[1], &network[2]], ""));
        let _lost = ranks.pop();
        network[2].cut_off();
        let cut = Instant::now();
        std::thread::sleep(Duration::from_secs(idle_seconds));
        tell(&mut ranks, "all_reduce 1000");
        let cause = ["[Ones] Remote Some(2) rank 2 (host host2, "];
        expect_error(&mut ranks, cut, Duration::from_secs(30), &cause);
    });
}
