//! Long messages over several sockets.

use std::{fs, time::Duration};

use wccl::{Buffer, Operator};
use wccl_job::{Job, Network};
use wccl_rigs::Rig;

use crate::{gpu::on_rig, one_host::start_each, workout::*};

const LONG: usize = 1 << 20;

/// This process's sockets that have sent more than joining does, and how many bytes each has.
fn data_sockets() -> Vec<(i32, u64)> {
    /// Where `tcpi_bytes_acked` is, among the words of the kernel's `tcp_info`.
    const ACKED: usize = 15;
    let sent = |socket: i32| {
        let (mut info, mut length) = ([0_u64; ACKED + 1], 8 * (ACKED as u32 + 1));
        let to = info.as_mut_ptr().cast();
        // SAFETY: the kernel writes at most `length` bytes.
        unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, to, &mut length) };
        (socket, info[ACKED])
    };
    let names = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().file_name());
    let all = names.map(|name| sent(name.to_str().unwrap().parse().unwrap()));
    all.filter(|&(_, bytes)| bytes > 32 << 10).collect()
}

/// A link that one socket cannot keep up with, even on a busy machine.
fn narrow_sockets() -> Network {
    let network = Network::new(2);
    for host in 0..2 {
        network[host].run(
            "echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_wmem; \
             tc qdisc add dev eth0 root tbf rate 40mbit burst 32kb latency 100ms",
        );
    }
    network
}

fn with_threads(job: &Job, threads: &str) -> Job {
    job.with([("WCCL_PROXY_THREADS", threads), ("WCCL_TRANSPORT", "tcp")])
}

#[test]
fn lanes_give_the_same_bits() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let counts: Vec<_> = me.case.split(' ').map(|count| count.parse().unwrap()).collect();
        exercise(&comm, &stream, &counts);
        say_links(me, &comm);
        comm.close().unwrap();
    });
    let (job, few) = (with_threads(&job, "4"), [("WCCL_PROXY_THREADS", "2")]);
    finish(start_each(&job, &[&[], &[], &few], "7 3000001 20011 1000003"), "- tcp tcp");
    finish(on_rig(&job, Rig::cuda(&[32])).start(2, "150001 3"), "- tcp");
}

#[test]
fn short_calls_take_one_socket_and_long_ones_several() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        for (count, calls) in [(64, 300), (60_000, 4), (LONG, 1)] {
            let mut data = Buffer::<f32>::zeroed(comm.device(), count).unwrap();
            for _ in 0..calls {
                comm.on(&stream).all_reduce(&mut data, Operator::Sum).unwrap();
            }
            me.say(data_sockets().len());
        }
        comm.on(&stream).barrier().unwrap();
    });
    let network = narrow_sockets();
    for mut rank in with_threads(&job, "3").start_on(&[&network[0], &network[1]], "") {
        let sockets = [(); 3].map(|()| rank.expect("").parse::<usize>().unwrap());
        assert!(matches!(sockets, [1, 1, 2 | 3]), "{sockets:?}");
        rank.finish();
    }
}

#[test]
fn what_lanes_took_arrives_however_the_sender_ends() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let (sent, mut received) = (values(2, 0, 0, LONG / 4), vec![0.0; LONG / 4]);
        if me.rank == 1 {
            comm.on(&stream).recv(&mut received, 0).unwrap();
            return assert!(received == sent);
        }
        comm.on(&stream).send(&sent, 1).unwrap();
        match &me.case[..] {
            "close" => comm.close().unwrap(),
            "exit" => std::process::exit(0),
            // SAFETY: ends the process, as a Go program's return from `main` does.
            _ => unsafe { libc::_exit(0) },
        }
    });
    let network = narrow_sockets();
    for way in ["close", "exit", "vanish"] {
        let ranks = with_threads(&job, "4").start_on(&[&network[0], &network[1]], way);
        ranks.into_iter().for_each(|mut rank| assert_eq!(rank.finish(), ""));
    }
}

#[test]
fn the_loss_of_one_lane_fails_the_calls_of_both_ranks() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let mut data = vec![0.0_f32; LONG];
        let mut sum = || comm.on(&stream).all_reduce(&mut data[..], Operator::Sum);
        let cut = sum().map(|()| {
            let &(lane, _) = data_sockets().iter().max().unwrap();
            // SAFETY: takes no pointer, and leaves the descriptor to its owner.
            (me.rank == 0).then(|| unsafe { libc::shutdown(lane, libc::SHUT_RDWR) })
        });
        me.say(cut.and_then(|_| sum()).and_then(|()| sum()).unwrap_err());
        me.hear();
    });
    let network = narrow_sockets();
    let mut ranks = with_threads(&job, "3").start_on(&[&network[0], &network[1]], "");
    for rank in &mut ranks {
        rank.patience = Duration::from_secs(30);
        let error = rank.expect("");
        assert!(error.contains("its data connection ended"), "{error}");
    }
}
