//! `wccl perf` on two hosts, which are network namespaces.

use super::*;
use wccl_job::{Network, Process};

#[test]
fn twelve_programs_are_right_between_two_hosts() {
    let network = Network::new(2);
    let [mut first, mut second] = [0, 1].map(|rank| {
        let mut command = network[rank].command(WCCL);
        command.args("perf all --sizes 8,5000,3M -n 2 -w 0 --samples 1".split(' '));
        command.env("RANK", rank.to_string()).env("NCCL_COMM_ID", network[0].address() + ":29600");
        command.envs([("WORLD_SIZE", "2"), ("WCCL_BACKEND", "cpu"), ("WCCL_LOG", "info")]);
        Process::start(format!("rank {rank}"), command)
    });
    let log = first.finish();
    second.finish();
    assert!(log.contains("rank 0 uses tcp to [1]"), "{log}");
    let table = first.chatter.join("\n");
    assert_eq!(table.matches(", 2 ranks, ").count(), 12, "{table}");
    assert!(table.contains("# Out of bounds values : 0 OK"), "{table}");
}
