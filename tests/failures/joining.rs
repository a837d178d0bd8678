//! Joining that goes wrong, or has to find its way.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    thread,
    time::{Duration, Instant},
};

use wccl_conformance::random::mix;
use wccl_job::{Job, Network, Process, free_address};

use crate::{
    each,
    subject::{PROMPT, expect_error, joined, obey, succeed},
};

/// Allows for starting the processes.
const SOON: Duration = Duration::from_secs(10);

/// The ports on which a process listens or to which it is connected, by the state's number.
fn ports(process: &Process, state: &str) -> Vec<u16> {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap();
    let open: Vec<_> =
        descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let its = |row: &Vec<&str>| {
        open.iter().any(|link| link.as_os_str() == &*format!("socket:[{}]", row[9]))
    };
    let port = |row: Vec<&str>| u16::from_str_radix(row[1].split_once(':').unwrap().1, 16).unwrap();
    rows.filter(|row| row[3] == state).filter(its).map(port).collect()
}

/// A rank opens its own port just before it checks in.
fn wait_until_listening(process: &Process, count: usize) -> Vec<u16> {
    for _ in 0..3000 {
        match ports(process, "0A") {
            ports if ports.len() >= count => return ports,
            _ => thread::sleep(Duration::from_millis(10)),
        }
    }
    panic!("the rank never listened");
}

#[test]
fn a_death_while_joining_is_named() {
    let job = Job::new(obey);
    each([0, 2], |victim| {
        let address = free_address();
        let mut ranks: Vec<_> =
            (0..3).map(|rank| job.start_rank(None, rank, 4, &address, "")).collect();
        (0..3)
            .for_each(|rank| _ = wait_until_listening(&ranks[rank], if rank == 0 { 2 } else { 1 }));
        thread::sleep(Duration::from_millis(500));
        ranks.remove(victim).kill();
        let name = format!("Remote Some({victim}) rank {victim} (");
        expect_error(&mut ranks, Instant::now(), PROMPT, &[&name, "died or exited"]);
    });
}

#[test]
fn a_rank_that_fails_before_it_can_listen_tells_the_others_why() {
    let job = Job::new(obey);
    each(0..2, |culprit| {
        let network = Network::new(2);
        let address = format!("{}:29500", network[0].address());
        let start = |job: &Job, rank| job.start_rank(Some(&network[rank]), rank, 2, &address, "");
        let mut other = [start(&job, 1 - culprit)];
        let mut failed = [start(&job.with([("NCCL_SOCKET_IFNAME", "missing0")]), culprit)];
        let why = "NCCL_SOCKET_IFNAME matches no interface";
        expect_error(&mut failed, Instant::now(), SOON, &["InvalidArgument", why]);
        expect_error(&mut other, Instant::now(), SOON, &[&format!("Remote Some({culprit})"), why]);
    });
}

fn threads_and_descriptors() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| fs::read_dir(folder).unwrap().count())
}

#[test]
fn unused_ids_share_one_thread_and_one_port_also_after_a_fork() {
    fn make_many_and_use_one() -> wccl::UniqueId {
        let before = threads_and_descriptors();
        let ids: Vec<_> = (0..300).map(|_| wccl::UniqueId::new().unwrap()).collect();
        assert_eq!(threads_and_descriptors(), before.map(|count| count + 1));
        join_alone(&ids[150]);
        ids[0]
    }
    fn join_alone(id: &wccl::UniqueId) {
        wccl::Communicator::join(id, 0, 1, &wccl::Device::cpu(), &wccl::Config::default()).unwrap();
    }
    let job = Job::new(|_| {
        let parents = make_many_and_use_one();
        let mut status = -1;
        // SAFETY: the child ends with `_exit`, and `status` is a valid place.
        unsafe {
            match libc::fork() {
                0 => {
                    let work = || (make_many_and_use_one(), join_alone(&parents));
                    libc::_exit(std::panic::catch_unwind(work).is_err().into())
                }
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    });
    job.start(1, "")[0].finish();
}

#[test]
fn ranks_that_never_join_join_twice_or_give_another_size_are_listed() {
    let job = Job::new(obey);
    let cases: [(&[_], _, &[&str]); 3] = [
        (&[(0, 4), (2, 4)], "3", &["Timeout", "rank 1 and rank 3 to join"]),
        (
            &[(0, 3), (1, 3), (1, 3)],
            "",
            &["Mismatch Some(1) rank 1 joined twice", "rank 2 had not"],
        ),
        (&[(0, 3), (1, 3), (2, 4)], "", &["Mismatch Some(2) rank 2 (host ", "size 4", "size 3"]),
    ];
    each(cases, |(places, limit, parts)| {
        let (job, address) = (job.with([("WCCL_TIMEOUT", limit)]), free_address());
        let start = |&(rank, size)| job.start_rank(None, rank, size, &address, "");
        let mut ranks: Vec<_> = places.iter().map(start).collect();
        expect_error(&mut ranks, Instant::now(), SOON, parts);
    });
}

/// Connects to a rank's port a few hundred times: with junk, with half a handshake and in silence.
fn pester(port: u16) -> Vec<TcpStream> {
    let visit = |number: u64| {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
        let junk = (0..mix(number, 0) % 200).map(|index| mix(number, index) as u8);
        let bytes: Vec<u8> = match number % 3 {
            0 => junk.collect(),
            1 => b"wccl\x01\0".iter().copied().chain(junk).collect(),
            _ => Vec::new(),
        };
        stream.write_all(&bytes).ok().map(|()| stream)
    };
    (0..300).filter_map(visit).collect()
}

#[test]
fn junk_silence_and_floods_are_dropped_and_the_job_goes_on() {
    let (job, address) = (Job::new(obey), free_address());
    let first = job.start_rank(None, 0, 2, &address, "");
    let before: Vec<_> = wait_until_listening(&first, 2).into_iter().map(pester).collect();
    let mut ranks = joined(vec![first, job.start_rank(None, 1, 2, &address, "")]);
    let after: Vec<_> = ranks.iter().flat_map(|rank| ports(rank, "0A")).map(pester).collect();
    assert!(after.len() >= 2 && before.iter().chain(&after).all(|streams| streams.len() > 250));
    succeed(&mut ranks, "all_reduce 1000");
    ranks.iter().for_each(|rank| assert!(ports(rank, "01").len() < 80));
    succeed(&mut ranks[..1], "shrink 1");
    ranks.iter_mut().for_each(|rank| assert_eq!(rank.finish(), ""));
}

#[test]
fn the_one_working_path_is_found_among_bridges_and_dead_links() {
    let job = Job::new(obey);
    let paths = [
        ["10.9.0.1/24", "10.9.0.2/24", "10.9.0.1"],
        ["169.254.7.1/16", "169.254.7.2/16", "169.254.7.1"],
        ["fd09::1/64 nodad", "fd09::2/64 nodad", "[fd09::1]"],
    ];
    each(paths, |[first, second, host]| {
        let network = Network::new(2);
        network[0].cable("good", &network[1], "good");
        for (number, address) in [first, second].into_iter().enumerate() {
            network[number].run(&format!(
                "ip link add docker0 type bridge; ip link add v type veth peer name w; \
                 ip link set v master docker0; ip address add 172.17.0.1/16 dev docker0; \
                 for link in docker0 v w; do ip link set $link up; done; \
                 ip address add {address} dev good"
            ));
            network[number].deafen("eth0");
        }
        let address = format!("{host}:29500");
        let start = |rank| job.start_rank(Some(&network[rank]), rank, 2, &address, "");
        succeed(&mut joined(vec![start(1), start(0)]), "all_gather 100000");
    });
}

#[test]
fn a_unique_id_crosses_hosts_and_works_with_loopback_alone() {
    let job = Job::new(|me| {
        if me.rank == 0 {
            let bytes = wccl::UniqueId::new().unwrap().to_bytes();
            me.say(format_args!("id {}", bytes.map(|byte| byte.to_string()).join(" ")));
        }
        let bytes: Vec<u8> = me.hear().split(' ').map(|byte| byte.parse().unwrap()).collect();
        let id = wccl::UniqueId::from_bytes(&bytes.try_into().unwrap()).unwrap();
        let (device, config) = (wccl::Device::cpu(), wccl::Config::default());
        let communicator = wccl::Communicator::join(&id, me.rank, 2, &device, &config).unwrap();
        communicator.on(&wccl::Stream::null(&device)).barrier().unwrap();
        me.say(communicator.transport(1 - me.rank).unwrap());
    });
    let only_link_local = "ip -4 address flush dev eth0; ip address add fe80::$$/64 dev eth0 nodad";
    each(
        [("true", 1, "tcp"), (only_link_local, 1, "tcp"), ("ip link del eth0", 0, "shm")],
        |(change, other, link)| {
            let network = Network::new(2);
            (0..2).for_each(|number| {
                _ = network[number].run(&change.replace("$$", &format!("a{number}")))
            });
            let mut ranks = [(0, 0), (1, other)]
                .map(|(rank, host)| job.start_rank(Some(&network[host]), rank, 2, "-", ""));
            let id = ranks[0].expect("id");
            crate::subject::tell(&mut ranks, &id);
            ranks.iter_mut().for_each(|rank| _ = rank.expect(link));
        },
    );
}

#[test]
fn after_five_seconds_a_rank_says_where_it_listens_or_whom_it_calls() {
    let job = Job::new(obey).with([("WCCL_TIMEOUT", "7.5")]);
    let cases: [&[_]; 2] = [
        &[(0, "rank 2 to join; it listens at "), (1, "rank 2 to join; it has reached rank 0 (at ")],
        &[(1, "rank 0 (at ")],
    ];
    each(cases, |ranks| {
        let address = free_address();
        let start = |&(rank, _)| job.start_rank(None, rank, 3, &address, "");
        let mut processes: Vec<_> = ranks.iter().map(start).collect();
        expect_error(&mut processes, Instant::now(), 2 * SOON, &["Timeout"]);
        for (process, (rank, place)) in processes.iter_mut().zip(ranks) {
            let stderr = process.kill();
            let line = format!("on rank {rank}: still waiting after 5s for {place}{address}");
            assert_eq!(stderr.matches(&line).count(), 1, "{stderr}");
        }
    });
}

#[test]
fn a_rank_that_waits_with_an_id_says_where_to_the_log_callback() {
    let job = Job::new(|_| {
        let (sender, lines) = std::sync::mpsc::channel();
        wccl::set_log_callback(Some(Box::new(move |level, text| {
            sender.send((level, text.to_owned())).unwrap();
        })));
        let (id, mut config) = (wccl::UniqueId::new().unwrap(), wccl::Config::default());
        config.timeout = Some(Duration::from_secs_f64(7.5));
        wccl::Communicator::join(&id, 0, 2, &wccl::Device::cpu(), &config).unwrap_err();
        let (level, text) = lines.try_recv().unwrap();
        assert_eq!(level, wccl::LogLevel::Warn);
        assert!(text.contains("rank 1 to join; the process that made the unique id"), "{text}");
        assert!(text.contains("listens at 127.0.0.1:"), "{text}");
    });
    assert_eq!(job.start(1, "")[0].finish(), "");
}
