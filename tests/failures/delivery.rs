//! What a call has reported as sent arrives, however its rank then ends.

use std::time::{Duration, Instant};

use wccl_job::{Job, Network, Process};

use crate::{
    Machine, each,
    subject::{
        PROMPT, expect_error, expect_stuck, expect_success, joined, obey, start, succeed, tell,
    },
};

fn two_hosts(job: &Job) -> (Network, Vec<Process>) {
    let network = Network::new(2);
    let ranks = joined(job.start_on(&[&network[0], &network[1]], ""));
    (network, ranks)
}

#[test]
fn the_last_call_arrives_over_a_slow_link() {
    let job = Job::new(obey);
    let ways = [(Machine::Cpu, "exit"), (Machine::Cpu, "vanish"), (Machine::Cpu, "close")];
    let gpu_ways = [(Machine::StandIn, "exit"), (Machine::StandIn, "synchronize\nvanish")];
    each(ways.into_iter().chain(gpu_ways), |(machine, way)| {
        let (network, mut ranks) = two_hosts(&machine.host(&job));
        network[0].run("tc qdisc add dev eth0 root tbf rate 8mbit burst 64kb limit 8mb");
        ranks[1].tell("broadcast 500000");
        ranks[0].tell(&format!("broadcast 500000\n{way}"));
        assert_eq!(ranks[1].expect("ok"), "[Right]", "after {way}");
        expect_success(&mut ranks[..1]);
    });
}

#[test]
fn a_stopped_receiver_gets_its_data_when_it_resumes() {
    let job = Job::new(obey);
    each([Machine::Cpu, Machine::StandIn], |machine| {
        let (_network, mut ranks) = two_hosts(&machine.host(&job));
        ranks[1].signal(libc::SIGSTOP);
        ranks[0].tell("send 250000 peer 1\nclose\nexit");
        std::thread::sleep(2 * PROMPT);
        ranks[1].signal(libc::SIGCONT);
        succeed(&mut ranks[1..], "recv 250000 peer 0");
        (0..2).for_each(|_| expect_success(&mut ranks[..1]));
    });
}

#[test]
fn closing_fails_if_a_live_receiver_cannot_be_reached() {
    let (network, mut ranks) = two_hosts(&Job::new(obey));
    network[1].cut_off();
    let cut = Instant::now();
    succeed(&mut ranks[..1], "send 10 peer 1");
    ranks[0].tell("close");
    let cause = ["Remote Some(1) rank 1 (host host1", "lacks data that was reported as sent"];
    expect_error(&mut ranks[..1], cut, Duration::from_secs(30), &cause);
}

#[test]
fn a_rank_that_has_done_its_part_may_end_in_any_way() {
    let job = Job::new(obey);
    let cases = ["shm", "tcp"].map(|link| ["exit", "vanish", "abort"].map(|way| (link, way)));
    each(cases.as_flattened(), |&(link, way)| {
        let mut ranks = start(&job.with([("WCCL_TRANSPORT", link)]), 3);
        let mut early = [ranks.remove(1)];
        ranks[0].tell("reduce 4");
        succeed(&mut early, &format!("reduce 4\n{way}"));
        expect_stuck(&mut ranks, PROMPT);
        succeed(&mut ranks[1..], "reduce 4");
        assert_eq!(ranks[0].expect("ok"), "[Right]");
    });
}

#[test]
fn a_death_is_named_while_another_rank_is_late() {
    let mut ranks = start(&Job::new(obey), 3);
    ranks[0].tell("all_reduce 4");
    ranks[2].kill();
    expect_error(&mut ranks[..1], Instant::now(), PROMPT, &["[Ones] Remote Some(2)"]);
}

#[test]
fn past_16_ranks_a_wait_for_a_distant_rank_that_has_closed_fails() {
    let job = Job::new(obey);
    each(["recv 4 peer 8", "send 180000 peer 8; send 180000 peer 8", "scatter 4 root 8"], |call| {
        let mut ranks = start(&job, 17);
        succeed(&mut ranks[8..9], "close");
        tell(&mut ranks[..1], call);
        expect_error(&mut ranks[..1], Instant::now(), 2 * PROMPT, &["Remote Some(8) rank 8 (host"]);
    });
}

#[test]
fn lost_packets_are_repeated_for_a_process_that_has_vanished() {
    let (network, mut ranks) = two_hosts(&Job::new(obey));
    succeed(&mut ranks[..1], "send 1000 peer 1; send 1000 peer 1");
    network[1].run(
        "nft 'add table inet lossy; add chain inet lossy in { type filter hook input priority 0; }; \
         add rule inet lossy in meta length > 1000 drop'",
    );
    succeed(&mut ranks[..1], "send 1000 peer 1\nvanish");
    ranks[0].finish();
    // These make a credit due.
    succeed(&mut ranks[1..], "recv 1000 peer 0; recv 1000 peer 0");
    network[1].run("nft delete table inet lossy");
    succeed(&mut ranks[1..], "recv 1000 peer 0");
}

#[test]
fn a_receiver_that_is_held_up_does_not_blame_a_sender_that_has_finished() {
    extern "C" fn dawdle(_: i32) {
        std::thread::sleep(PROMPT);
    }
    let job = Job::new(|me| {
        // SAFETY: the handler only sleeps, and this thread outlives the one that signals it.
        let caller = unsafe {
            libc::signal(libc::SIGUSR1, dawdle as *const () as _);
            libc::pthread_self()
        };
        if me.rank == 1 {
            std::thread::spawn(move || {
                std::thread::sleep(PROMPT / 2);
                // SAFETY: as above.
                unsafe { libc::pthread_kill(caller, libc::SIGUSR1) };
            });
        }
        obey(me)
    });
    let mut ranks = start(&job, 2);
    ranks[1].tell("recv 10 peer 0");
    std::thread::sleep(PROMPT / 2);
    succeed(&mut ranks[..1], "send 10 peer 1\nexit");
    expect_success(&mut ranks[1..]);
}

#[test]
fn ranks_connect_and_deliver_through_tiny_socket_buffers() {
    let (job, network) = (Job::new(obey), Network::new(2));
    for host in 0..2 {
        network[host].run("cd /proc/sys/net/ipv4; echo 4096 4096 4096 | tee tcp_rmem >tcp_wmem");
    }
    succeed(&mut joined(job.start_on(&[&network[0], &network[1]], "")), "all_reduce 20000");
}
