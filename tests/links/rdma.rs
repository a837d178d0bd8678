//! The `rdma` link. `make test-rdma` runs these in a virtual machine with soft-RoCE.

use std::{fs, time::Duration};

use wccl::{ErrorKind, Operator};
use wccl_job::Job;

use crate::{one_host::start_each, workout::*};

const RDMA: [(&str, &str); 1] = [("WCCL_TRANSPORT", "rdma")];
const FAR: (&str, &str) = ("NCCL_HOSTID", "far");

fn number_in(path: &str) -> u64 {
    fs::read_to_string(path).unwrap().trim().parse().unwrap()
}

/// Packets that the card has received, and bytes that sockets have.
fn traffic() -> [u64; 2] {
    // The kernel caches the card's counters for a moment.
    std::thread::sleep(Duration::from_millis(50));
    let card = "/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts";
    [card, "/sys/class/net/lo/statistics/rx_bytes"].map(number_in)
}

#[test]
#[ignore = "needs soft-RoCE"]
fn it_is_chosen_between_hosts_and_carries_the_data() {
    let job = Job::new(work_out);
    let before = traffic();
    finish(start_each(&job, &[&[], &[FAR]], ""), "- rdma");
    let [packets, socket_bytes] = [0, 1].map(|index| traffic()[index] - before[index]);
    let payload = 4 * 4 * COUNTS.iter().sum::<usize>() as u64;
    println!("{packets} packets by RDMA and {socket_bytes} bytes by TCP for over {payload} bytes");
    assert!(packets > payload / 4096 && socket_bytes < payload / 10);
}

#[test]
#[ignore = "needs soft-RoCE"]
fn it_gives_the_same_bits_beside_other_links() {
    let job = Job::new(work_out);
    let tcp = [("NCCL_HOSTID", "farther"), ("NCCL_IB_DISABLE", "1")];
    finish(start_each(&job, &[&[], &[], &[FAR], &tcp], "few"), "- shm rdma tcp");
    finish(job.with(RDMA).start(3, "few"), "- rdma rdma");
}

#[test]
#[ignore = "needs soft-RoCE"]
fn a_sender_may_run_ahead_and_close_at_once() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        for (seed, count) in [1; 300].into_iter().chain([2000; 20]).chain([200_000]).enumerate() {
            let sent = values(2, 0, seed, count);
            let mut buffer = if me.rank == 0 { sent.clone() } else { vec![0.0; count] };
            comm.on(&stream).broadcast(&mut buffer, 0).unwrap();
            assert!(buffer == sent);
        }
        say_links(me, &comm);
        comm.close().unwrap();
    });
    finish(job.with(RDMA).start(2, ""), "- rdma");
}

#[test]
#[ignore = "needs soft-RoCE"]
fn a_killed_peer_is_named() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let mut buffer = vec![0.0_f32; 50_000];
        let mut reduce = || comm.on(&stream).all_reduce(&mut buffer, Operator::Sum);
        reduce().unwrap();
        me.say("working");
        let error = std::iter::repeat_with(reduce).find_map(Result::err).unwrap();
        assert_eq!((error.kind(), error.rank()), (ErrorKind::Remote, Some(1)), "{error}");
        assert!(buffer.iter().all(|value| value.is_nan()));
        me.say(error);
    });
    let mut ranks = job.with(RDMA).start(2, "");
    ranks.iter_mut().for_each(|rank| _ = rank.expect("working"));
    ranks[1].kill();
    ranks[0].patience = Duration::from_secs(10);
    assert!(ranks[0].expect("").contains("rank 1"));
    ranks[0].finish();
}

#[test]
#[ignore = "needs soft-RoCE"]
fn a_low_locked_memory_limit_is_a_fallback_or_an_error() {
    let job = Job::new(|me| {
        let limit = libc::rlimit { rlim_cur: 64 << 10, rlim_max: 64 << 10 };
        if me.rank == 1 {
            // SAFETY: the pointer is to a local. Root would not be held to the limit.
            unsafe {
                assert!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) == 0 && libc::setuid(1) == 0)
            };
        }
        work_out(me);
    });
    let cause = "on rank 1, cannot register memory with rxe0: the locked-memory limit of 64 KiB";
    let log = finish(start_each(&job, &[&[], &[FAR]], "few"), "- tcp");
    assert!(log.contains(cause), "{log}");
    all_are_refused(job.with(RDMA).start(2, ""), cause);
}

#[test]
#[ignore = "needs soft-RoCE"]
fn the_card_and_the_gid_can_be_chosen() {
    let job = Job::new(work_out).with(RDMA).with([("WCCL_LOG", "info")]);
    let log = finish(job.start(2, "few"), "- rdma");
    assert!(log.contains("through rxe0:1 RoCE, GID 1 (10.78.0.1), MTU 4096"), "{log}");
    let chosen = |name, value| job.with([(name, value)]).start(2, "few");
    all_are_refused(chosen("NCCL_IB_HCA", "=rxe1"), "port 1 of rxe1 is down");
    all_are_refused(chosen("NCCL_IB_HCA", "mlx5"), "no RDMA card matches NCCL_IB_HCA");
    all_are_refused(chosen("NCCL_IB_GID_INDEX", "99"), "no GID at NCCL_IB_GID_INDEX");
}
