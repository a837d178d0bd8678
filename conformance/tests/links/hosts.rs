//! Ranks on hosts that are network namespaces.

use std::fs;

use wccl::Operator;
use wccl_conformance::job::{Job, Network};

use crate::workout::*;

#[test]
fn links_mix_across_hosts() {
    let job = Job::new(work_out);
    let network = Network::new(2);
    let (one, other) = (&network[0], &network[1]);
    finish(job.start_on(&[one, other, one, other], ""), "- tcp shm tcp");
}

fn packets_sent() -> u64 {
    let table = fs::read_to_string("/proc/self/net/dev").unwrap();
    let row = table.lines().find_map(|line| line.trim().strip_prefix("eth0:")).unwrap();
    row.split_whitespace().nth(9).unwrap().parse().unwrap()
}

#[test]
fn a_small_all_reduce_of_two_ranks_is_one_packet_each_way() {
    const CALLS: u64 = 1000;
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let before = packets_sent();
        for _ in 0..CALLS {
            comm.on(&stream).all_reduce(&mut [1.0_f32; 64], Operator::Sum).unwrap();
        }
        me.say(packets_sent() - before);
    });
    let network = Network::new(2);
    for mut rank in job.start_on(&[&network[0], &network[1]], "") {
        // The rest are TCP's own acknowledgements and the watchdog's.
        let packets: u64 = rank.expect("").parse().unwrap();
        assert!((CALLS / 2..CALLS * 7 / 4).contains(&packets), "{packets} packets");
        rank.finish();
    }
}

#[test]
fn a_path_that_drops_full_packets_fails_the_join() {
    let job = Job::new(work_out).with([("WCCL_TIMEOUT", "3")]);
    let network = Network::new(2);
    network[0].run("ip link set eth0 gso_max_size 1500");
    network[1].run(
        "nft 'add table inet narrow; \
         add chain inet narrow in { type filter hook input priority 0; }; \
         add rule inet narrow in iifname eth0 meta length > 1200 drop'",
    );
    all_are_refused(job.start_on(&[&network[0], &network[1]], ""), "MTU");
}

/// Many programs end with `ncclCommAbort`. The message fits the FIFO, but not a new socket.
#[test]
fn a_finished_send_arrives_though_its_rank_aborts_at_once() {
    let job = Job::new(|me| {
        let (sent, mut received) = (values(2, 0, 0, 1 << 18), vec![0.0; 1 << 18]);
        let (comm, stream) = join(me);
        if me.rank == 0 {
            comm.on(&stream).send(&sent, 1).unwrap();
            comm.abort();
        } else {
            comm.on(&stream).recv(&mut received, 0).unwrap();
            assert!(received == sent);
        }
    });
    let network = Network::new(2);
    network[0].run("tc qdisc add dev eth0 root tbf rate 200mbit burst 32kb latency 100ms");
    job.start_on(&[&network[0], &network[1]], "").iter_mut().for_each(|rank| _ = rank.finish());
}
