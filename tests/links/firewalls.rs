//! Hosts that let in only some ports.

use std::{net::TcpListener, time::Duration};

use wccl::{Communicator, Config, Stream, UniqueId};
use wccl_job::{Host, Job, Network, Process, Rank};

use crate::workout::*;

const PORT: &str = "29600";
/// No rank listens there.
const NONE: &str = "9";

/// Connections from other hosts to any but these ports meet `fate`.
fn let_in(host: &Host, ports: &str, fate: &str) {
    host.run(&format!(
        "nft 'add table inet wall; \
         add chain inet wall in {{ type filter hook input priority 0; }}; \
         add rule inet wall in iifname eth0 ct state new tcp dport != {ports} {fate}'"
    ));
}

fn two_hosts(fate: &str) -> Network {
    let network = Network::new(2);
    let_in(&network[0], PORT, fate);
    let_in(&network[1], NONE, fate);
    network
}

/// A rank on each of the hosts with these numbers.
fn start(job: &Job, network: &Network, hosts: &[usize], case: &str) -> Vec<Process> {
    let address = format!("{}:{PORT}", network[0].address());
    let start = |(rank, &host): (usize, &usize)| {
        job.start_rank(Some(&network[host]), rank, hosts.len(), &address, case)
    };
    hosts.iter().enumerate().map(start).collect()
}

#[test]
fn two_hosts_need_only_the_port_of_rank_0() {
    let job = Job::new(work_out).with([("WCCL_PROXY_THREADS", "2")]);
    for fate in ["drop", "reject", "reject with tcp reset"] {
        let network = two_hosts(fate);
        assert_eq!(finish(start(&job, &network, &[0, 1], ""), "- tcp"), "");
        finish(start(&job, &network, &[0, 1, 1, 0, 1, 0], "few"), "- tcp tcp shm tcp shm");
    }
}

#[test]
fn the_port_of_rank_0_is_shared_only_if_either_host_has_a_firewall() {
    let job = Job::new(work_out).with([("WCCL_LOG", "info")]);
    for (walled, ports) in [(None, ""), (Some(0), PORT), (Some(1), NONE)] {
        let network = Network::new(2);
        walled.inspect(|&host| let_in(&network[host], ports, "reject"));
        let log = finish(start(&job, &network, &[0, 1, 0], "few"), "- tcp shm");
        assert_eq!(
            log.contains("do not reach each other's other ports"),
            walled.is_some(),
            "{log}"
        );
    }
}

#[test]
fn an_open_link_is_preferred_to_the_port_of_rank_0() {
    let (job, network) = (Job::new(work_out).with([("WCCL_LOG", "info")]), two_hosts("reject"));
    network[0].cable("fast0", &network[1], "fast0");
    (0..2).for_each(|n| {
        _ = network[n].run(&format!("ip address add 10.78.0.{}/24 dev fast0", n + 1))
    });
    let log = finish(start(&job, &network, &[0, 1], "few"), "- tcp");
    assert!(log.contains("reaches rank 1 through fast0"), "{log}");
}

#[test]
fn one_port_serves_further_communicators_and_those_of_survivors() {
    let job = Job::new(|me| {
        let work = |comm: &Communicator| exercise(comm, &Stream::null(comm.device()), &[5]);
        let (config, all) = (Config::default(), [(); 3].map(|()| join(me).0));
        all.iter().for_each(work);
        work(&all[0].split(Some(me.rank as u32 % 2), -(me.rank as i32), &config).unwrap().unwrap());
        if me.rank > 0 {
            work(&all[1].shrink(&[0], &config).unwrap());
        }
    });
    let network = two_hosts("reject");
    start(&job, &network, &[0, 0, 1, 1], "").iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn past_16_ranks_either_host_can_start_a_link_through_one_port() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let (sent, mut received) = (vec![me.rank as u32; me.size], vec![0_u32; me.size]);
        comm.on(&stream).all_to_all((&sent, &mut received)).unwrap();
        assert_eq!(received, Vec::from_iter(0..me.size as u32));
        comm.close().unwrap();
    });
    let (network, hosts) = (two_hosts("drop"), Vec::from_iter((0..20).map(|rank| rank / 10)));
    start(&job, &network, &hosts, "").iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn a_program_that_has_taken_the_only_port_is_named() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let take = || TcpListener::bind(format!("0.0.0.0:{PORT}")).ok();
        let _other = (me.rank == 0).then(|| std::iter::repeat_with(take).flatten().next());
        comm.on(&stream).barrier().unwrap();
        me.say(comm.split(Some(0), 0, &Config::default()).unwrap_err());
    });
    let network = two_hosts("reject");
    let mut ranks = start(&job, &network, &[0, 1], "");
    ranks[0].patience = Duration::from_secs(30);
    assert!(ranks[0].expect("").contains("cannot listen on port 29600"));
    assert!(ranks[1].expect("").contains("rank 0"));
}

/// Joins by an id that rank 0 makes and the test hands round.
fn work_out_by_id(me: &Rank) {
    if me.rank == 0 {
        me.say(UniqueId::new().unwrap().to_bytes().map(|byte| byte.to_string()).join(" "));
    }
    let bytes = Vec::from_iter(me.hear().split(' ').map(|byte| byte.parse::<u8>().unwrap()));
    let (id, cpu) = (UniqueId::from_bytes(&bytes.try_into().unwrap()).unwrap(), wccl_job::device());
    let comm = Communicator::join(&id, me.rank, me.size, &cpu, &Config::default()).unwrap();
    exercise(&comm, &Stream::null(&cpu), &FEW_COUNTS);
    say_links(me, &comm);
}

#[test]
fn more_hosts_need_only_the_range_that_is_set() {
    let job = Job::new(|me| if me.case == "id" { work_out_by_id(me) } else { work_out(me) });
    let (network, range) = (Network::new(3), "29600-29605");
    for host in 0..3 {
        let_in(&network[host], range, "reject");
        // With another interface, naming one takes a second port.
        network.plug_in(&network[host], "other0");
        network[host].run(&format!("ip address add 10.78.0.{}/24 dev other0", host + 1));
    }
    let job = job.with([("NCCL_SOCKET_IFNAME", "eth0")]);
    all_are_refused(start(&job, &network, &[0, 1, 2], "few"), "cannot be reached");
    let job = job.with([("WCCL_PORTS", range)]);
    assert_eq!(finish(start(&job, &network, &[0, 1, 2, 0], "few"), "- tcp tcp shm"), "");
    let mut ranks = start(&job, &network, &[0, 1, 2], "id");
    let id = ranks[0].expect("");
    ranks.iter_mut().for_each(|rank| rank.tell(&id));
    finish(ranks, "- tcp tcp");
    let narrow = job.with([("WCCL_PORTS", PORT)]);
    all_are_refused(start(&narrow, &network, &[0, 1, 2], "few"), "every port of WCCL_PORTS");
}
