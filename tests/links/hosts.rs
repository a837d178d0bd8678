//! Ranks on hosts that are network namespaces.

use std::fs;

use wccl::Operator;
use wccl_job::{Host, Job, Network};

use crate::workout::*;

#[test]
fn links_mix_across_hosts() {
    let job = Job::new(work_out);
    let network = Network::new(2);
    let (one, other) = (&network[0], &network[1]);
    finish(job.start_on(&[one, other, one, other], ""), "- tcp shm tcp");
}

#[test]
fn sixty_four_processes_on_eight_hosts_add_in_rank_order() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        exercise(&comm, &stream, &[70, 70_001]);
        comm.on(&stream).barrier().unwrap();
    });
    let network = Network::new(8);
    let hosts = Vec::from_iter((0..64).map(|rank| &network[rank / 8]));
    job.start_on(&hosts, "").iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn rank_0_connects_to_all_only_while_it_has_files_to_spare() {
    let job = Job::new(|me| {
        let open = || fs::read_dir("/proc/self/fd").unwrap().count();
        let limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
        // SAFETY: a local.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
        let (comm, stream) = join(me);
        let (mut kept, mut costs) = (Vec::new(), Vec::new());
        for _ in 0..6 {
            let before = open();
            kept.push(comm.split(Some(0), 0, &wccl::Config::default()).unwrap().unwrap());
            kept.last().unwrap().on(&stream).barrier().unwrap();
            costs.push(open() - before);
        }
        assert!(me.rank > 0 || costs[5] + 20 <= costs[0], "{costs:?}");
    });
    job.with([("WCCL_TRANSPORT", "tcp")]).start(17, "").iter_mut().for_each(|it| _ = it.finish());
}

#[test]
fn a_buffer_leaves_a_host_of_four_ranks_once() {
    const COUNT: usize = 2 << 20;
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let mut data = vec![1.0_f32; COUNT];
        comm.on(&stream).all_reduce(&mut data, Operator::Sum).unwrap();
        assert!(data.iter().all(|&sum| sum == 8.0));
    });
    let network = Network::new(2);
    let hosts = Vec::from_iter((0..8).map(|rank| &network[rank / 4]));
    job.start_on(&hosts, "").iter_mut().for_each(|rank| _ = rank.finish());
    for host in [0, 1] {
        // With the test transfers of joining.
        let buffers = bytes_sent(&network[host], "eth0") as f64 / (4 * COUNT) as f64;
        assert!((1.0..1.1).contains(&buffers), "{buffers}");
    }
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

/// Bytes that a host has sent by an interface.
fn bytes_sent(host: &Host, interface: &str) -> u64 {
    let table = host.run("cat /proc/self/net/dev");
    let row = table.lines().find_map(|line| line.trim().strip_prefix(interface)).unwrap();
    row.split_whitespace().nth(9).unwrap().parse().unwrap()
}

/// Gives each of two hosts a second card in the subnet of `eth0`, which the kernel would not use.
/// Returns the MiB that each sent by `eth0`, and what the ranks printed.
fn sum_by_second_card(
    job: &Job,
    on_switch: bool,
    prepare: impl Fn(usize) -> String,
) -> ([u64; 2], String) {
    let network = Network::new(2);
    match on_switch {
        true => (0..2).for_each(|number| network.plug_in(&network[number], "fast0")),
        false => network[0].cable("fast0", &network[1], "fast0"),
    }
    for number in 0..2 {
        network[number].run(&format!(
            "echo 0 > /proc/sys/net/ipv4/conf/all/rp_filter; \
             echo 0 > /proc/sys/net/ipv4/conf/fast0/rp_filter; \
             ip address add 10.77.0.1{number}/24 dev fast0; \
             ip address add fe80::1{number}/64 dev fast0 nodad; {}",
            prepare(number)
        ));
    }
    let mut ranks = job.start_on(&[&network[0], &network[1]], "");
    let printed = ranks.iter_mut().map(|rank| rank.finish()).collect();
    ([0, 1].map(|number| bytes_sent(&network[number], "eth0") >> 20), printed)
}

#[test]
fn data_leaves_both_hosts_by_the_card_that_is_named() {
    let job = Job::new(|me| {
        drop_privileges();
        let (comm, stream) = join(me);
        let mut data = vec![1.0_f32; 1 << 20];
        comm.on(&stream).all_reduce(&mut data, Operator::Sum).unwrap();
        assert!(data.iter().all(|&sum| sum == 2.0));
    });
    let job = job.with([("NCCL_SOCKET_IFNAME", "fast0")]);
    let only_v4 = job.with([("NCCL_SOCKET_FAMILY", "AF_INET")]);
    let clean = ([0, 0], String::new());
    let nothing = |_| "true".into();
    assert_eq!(sum_by_second_card(&only_v4, false, nothing), clean);
    assert_eq!(
        sum_by_second_card(&only_v4.with([("NCCL_SOCKET_IFNAME", "^eth")]), false, nothing),
        clean
    );
    // On a switch, `eth0` may answer ARP for the other card. Here it alone does.
    let flux = |_| "echo 8 > /proc/sys/net/ipv4/conf/fast0/arp_ignore".into();
    assert_eq!(sum_by_second_card(&job, true, flux), clean);
    let (_, printed) = sum_by_second_card(&only_v4, true, flux);
    assert!(printed.contains("arp_ignore=1"), "{printed}");
    // Strict filtering drops all that arrives by the second card, until the advice is followed.
    let strict = "echo 1 > /proc/sys/net/ipv4/conf/fast0/rp_filter";
    let (_, printed) = sum_by_second_card(&only_v4, true, |_| strict.into());
    let advised =
        printed.split_whitespace().filter_map(|word| word.strip_prefix("net.ipv4.conf.all."));
    let advised = advised.filter_map(|setting| setting.split_once('='));
    let advice: String = advised
        .map(|(name, value)| format!("; echo {value} > /proc/sys/net/ipv4/conf/all/{name}"))
        .collect();
    assert_eq!(sum_by_second_card(&only_v4, true, |_| format!("{strict}{advice}")), clean);
}

#[test]
fn a_fast_cable_with_only_link_local_addresses_is_taken_if_it_reaches_the_peer() {
    let job = Job::new(work_out).with([("WCCL_LOG", "info")]);
    let (slow, v6) = ("eth0 (10.77.0.1), 1 Gb/s", "fe80::#/64 nodad");
    for (address, speed, is_dead, expected) in [
        (v6, "20000", false, "usb4 (fe80::1), 20 Gb/s"),
        ("169.254.7.#/16", "20000", false, "usb4 (169.254.7.1), 20 Gb/s"),
        (v6, "20000", true, slow),
        ("169.254.7.#/16", "20000", true, slow),
        (v6, "100", false, slow),
    ] {
        let network = Network::new(2);
        // Of two such cables, the first leads to no peer.
        for name in ["spare", "usb4"] {
            network[0].cable(name, &network[1], name);
        }
        for number in 0..2 {
            let (host, address) =
                (&network[number], address.replace('#', &(number + 1).to_string()));
            host.run(&format!(
                "ip -6 address flush dev usb4; ip address add {address} dev usb4; \
                 ip -6 address flush dev spare; ip address add fe80::a{number}/64 nodad dev spare"
            ));
            host.deafen(if is_dead { "{ spare, usb4 }" } else { "spare" });
            for (name, speed) in [("eth0", "1000"), ("spare", speed), ("usb4", speed)] {
                let file = |file| format!("class/net/{name}/{file}");
                host.show(&[(&file("device"), ""), (&file("speed"), speed)]);
            }
        }
        let log = finish(job.start_on(&[&network[0], &network[1]], ""), "- tcp");
        assert!(log.contains(&format!("rank 0 reaches rank 1 through {expected}")), "{log}");
        let is_by_cable = bytes_sent(&network[1], "usb4") > bytes_sent(&network[1], "eth0");
        assert_eq!(is_by_cable, expected != slow);
    }
}

/// Takes all capabilities from this thread, and from those that it starts.
fn drop_privileges() {
    let (mut header, none) = ([0x2008_0522_u32, 0], [0_u32; 6]);
    // SAFETY: the arrays have the layouts of version 3 of the header and the sets.
    assert_eq!(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), none.as_ptr()) }, 0);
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
