//! Networks that fail for a while, and firewalls that forget.

use std::{
    thread,
    time::{Duration, Instant},
};

use wccl_job::{Host, Job, Network};

use crate::subject::{expect_error, expect_stuck, expect_success, joined, obey, succeed, tell};

#[test]
fn an_outage_at_rest_is_not_held_against_a_later_call() {
    let job = Job::new(obey);
    let network = Network::new(2);
    let mut ranks = joined(job.start_on(&[&network[0], &network[1]], ""));
    network[1].cut_off();
    thread::sleep(Duration::from_secs(20));
    network[1].run("nft delete table inet off");
    ranks[0].tell("all_reduce 1000");
    expect_stuck(&mut ranks, Duration::from_secs(2));
    ranks[1].tell("all_reduce 1000");
    expect_success(&mut ranks);
    succeed(&mut ranks, "close");
}

/// Drops the packets of connections that have been idle for this long.
fn forget_after(host: &Host, seconds: u32) {
    host.run(&format!(
        "nft 'add table inet wall; \
         add chain inet wall in {{ type filter hook input priority 0; }}; \
         add rule inet wall in ct state invalid drop; \
         add chain inet wall out {{ type filter hook output priority 0; }}; \
         add rule inet wall out ct state invalid drop'
         cd /proc/sys/net/netfilter
         echo {seconds} >nf_conntrack_tcp_timeout_established; echo 0 >nf_conntrack_tcp_loose"
    ));
}

#[test]
fn connections_survive_a_firewall_that_forgets_idle_ones_or_fail() {
    let job = Job::new(obey);
    crate::each([(6, 9), (2, 4)], |(memory, rest)| {
        let network = Network::new(2);
        forget_after(&network[1], memory);
        let mut ranks = job.start_on(&[&network[0], &network[1]], "");
        ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
        thread::sleep(Duration::from_secs(rest));
        tell(&mut ranks, "all_reduce 1000");
        if memory > 3 {
            return expect_success(&mut ranks);
        }
        let cause = ["[Ones] Remote", "dropped off the network"];
        expect_error(&mut ranks, Instant::now(), Duration::from_secs(30), &cause);
    });
}

#[test]
fn past_16_ranks_a_first_call_outlasts_a_pulled_cable() {
    let (job, network) = (Job::new(obey), Network::new(2));
    let hosts = Vec::from_iter((0..17).map(|rank| &network[usize::from(rank > 0)]));
    let mut ranks = joined(job.start_on(&hosts, ""));
    network[0].run("ip link set eth0 down");
    ranks[0].tell("recv 10 peer 8");
    expect_stuck(&mut ranks, Duration::from_secs(2));
    network[0].run("ip link set eth0 up");
    succeed(&mut ranks[8..9], "send 10 peer 0");
    expect_success(&mut ranks[..1]);
}

#[test]
#[ignore = "slow: run by make test-full"]
fn slow_a_call_outlasts_the_end_of_a_long_outage() {
    let (job, network) = (Job::new(obey), Network::new(2));
    let mut ranks = joined(job.start_on(&[&network[0], &network[1]], ""));
    network[1].cut_off();
    succeed(&mut ranks[..1], "send 10 peer 1");
    thread::sleep(Duration::from_secs(24));
    ranks[0].tell("barrier");
    ranks[1].tell("recv 10 peer 0; barrier");
    expect_stuck(&mut ranks, Duration::from_secs(4));
    network[1].run("nft delete table inet off");
    expect_success(&mut ranks);
}
