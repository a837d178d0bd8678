//! CPU ranks as processes of one host.

use std::{fs, process::Command, thread, time::Duration};

use wccl::{Cancel, Communicator, Config, Device, Group, Stream};
use wccl_job::{Job, Process, free_address};

use crate::workout::*;

const TCP: [(&str, &str); 1] = [("WCCL_TRANSPORT", "tcp")];

/// Gives each rank its own variables.
pub fn start_each(job: &Job, variables: &[&[(&str, &str)]], case: &str) -> Vec<Process> {
    let (address, size) = (free_address(), variables.len());
    let start = |rank: usize| {
        job.with(variables[rank].iter().copied()).start_rank(None, rank, size, &address, case)
    };
    (0..size).map(start).collect()
}

#[test]
fn every_link_gives_the_same_bits() {
    let job = Job::new(work_out);
    finish(job.start(3, ""), "- shm shm");
    finish(job.with(TCP).start(3, ""), "- tcp tcp");
}

#[test]
fn the_setting_of_one_rank_binds_its_peers() {
    let job = Job::new(work_out);
    finish(start_each(&job, &[&[], &[], &TCP], "few"), "- shm tcp");
    let without_shm = [("NCCL_SHM_DISABLE", "1"), ("NCCL_IB_DISABLE", "1")];
    finish(start_each(&job, &[&[], &without_shm, &[]], "few"), "- tcp shm");
}

#[test]
fn a_link_that_cannot_be_had_fails_the_join_on_every_rank() {
    let job = Job::new(work_out);
    let shm = [("WCCL_TRANSPORT", "shm")];
    all_are_refused(start_each(&job, &[&shm, &TCP], ""), "shm on rank 0 and tcp on rank 1");
    all_are_refused(start_each(&job, &[&shm, &[("NCCL_HOSTID", "far")]], ""), "different hosts");
    all_are_refused(job.with([("WCCL_TRANSPORT", "p2p")]).start(2, ""), "two GPUs");
    let no_card = [("WCCL_TRANSPORT", "rdma"), ("NCCL_IB_HCA", "=none")];
    all_are_refused(job.with(no_card).start(2, ""), "WCCL_TRANSPORT is rdma");
}

/// Runs this test's two ranks from a shell in namespaces of its own, and returns what they print.
fn in_namespaces(script: &str) -> String {
    let test = thread::current().name().unwrap().to_owned();
    let prelude = format!(
        "rank() {{ export WCCL_TEST_PART=\"$1 2 {} few\"; shift; \"$@\" \"$0\" {test} --exact \
         --nocapture; }}",
        free_address()
    );
    let mut shell = Command::new("timeout");
    shell.args(["60", "unshare", "--map-root-user", "--mount", "sh", "-ec"]);
    shell.arg(format!("{prelude}; {script}")).arg(std::env::current_exe().unwrap());
    let output = shell.env("NCCL_IB_DISABLE", "1").env("WCCL_SECRET", "tests").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
fn shared_memory_needs_no_dev_shm() {
    Job::new(work_out);
    let printed = in_namespaces("mount -t tmpfs -o ro none /dev/shm; rank 1 & rank 0; wait $!");
    assert!(printed.contains("links - shm"), "{printed}");
}

#[test]
fn ranks_that_cannot_share_memory_fall_back_and_say_why() {
    Job::new(work_out);
    let printed = in_namespaces("rank 1 unshare --pid --fork --mount-proc & rank 0; wait $!");
    assert!(printed.contains("links - tcp"), "{printed}");
    assert!(printed.contains("shm does not reach rank 1"), "{printed}");
}

#[test]
fn shared_memory_has_no_file_to_leave_behind() {
    let job = Job::new(|me| {
        let _joined = join(me);
        me.say("joined");
        me.hear();
    });
    let mut ranks = job.start(2, "");
    ranks[0].expect("joined");
    let maps = fs::read_to_string(format!("/proc/{}/maps", ranks[0].id())).unwrap();
    let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
    assert_eq!(shared.len(), 2, "{maps}");
    assert!(shared.iter().all(|line| line.contains("/memfd:wccl-")), "{maps}");
}

fn sockets() -> usize {
    let targets = fs::read_dir("/proc/self/fd").unwrap().flat_map(|fd| fs::read_link(fd?.path()));
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

#[test]
fn thirty_two_ranks_keep_few_connections() {
    let job = Job::new(|me| {
        let (cpu, cancel, mut config) = (Device::cpu(), Cancel::default(), Config::default());
        config.cancel = Some(cancel.clone());
        let comm = Communicator::connect(&me.address, me.rank, me.size, &cpu, &config).unwrap();
        let stream = Stream::null(&cpu);
        // Too late to matter, also to the links that are made on demand.
        cancel.cancel();
        let before = sockets();
        exercise(&comm, &stream, &[5, 4099]);
        // Over a network, rank 0 takes every rank's short sums.
        let most = 12 + 3 * if me.rank == 0 { me.size } else { 1 };
        assert!(sockets() <= before && before <= most, "{before} then {} sockets", sockets());
        comm.on(&stream).barrier().unwrap();
        me.say("sending");
        // Off the ring, and with the receiver busy elsewhere until the sender has closed.
        let (message, mut received) = ([me.rank as u32; 3], [0_u32; 3]);
        match me.rank {
            3 | 30 => comm.on(&stream).send(&message, 17).unwrap(),
            17 => {
                me.hear();
                for sender in [3, 30] {
                    comm.on(&stream).recv(&mut received, sender).unwrap();
                    assert_eq!(received, [sender as u32; 3]);
                }
            }
            _ => {}
        }
        comm.close().unwrap();
    });
    for job in [job.clone(), job.with(TCP)] {
        let mut ranks = job.start(32, "");
        let mut receiver = ranks.remove(17);
        ranks.iter_mut().for_each(|rank| _ = rank.finish());
        receiver.finish();
    }
}

#[test]
fn full_sockets_in_both_directions_do_not_deadlock() {
    let job = Job::new(|me| {
        let (comm, stream) = join(me);
        let (peer, count) = (1 - me.rank, 8 << 20);
        let (input, mut output) = (vec![me.rank as u32 + 1; count], vec![0_u32; count]);
        let mut group = Group::new();
        group.on(&comm, &stream).send(&input, peer).unwrap();
        group.on(&comm, &stream).recv(&mut output, peer).unwrap();
        group.run().unwrap();
        drop(group);
        assert!(output.iter().all(|&value| value == peer as u32 + 1));
        // A root that runs far ahead.
        thread::sleep(Duration::from_millis(100 * me.rank as u64));
        for call in 0..2000_u32 {
            let mut value = [if me.rank == 0 { call } else { 0 }];
            comm.on(&stream).broadcast(&mut value, 0).unwrap();
            assert_eq!(value, [call]);
        }
    });
    job.with(TCP).start(2, "").iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn split_communicators_work_at_once_from_different_threads() {
    let job = Job::new(|me| {
        let (whole, _) = join(me);
        let split = |color: usize| whole.split(Some(color as u32), 0, &Config::default());
        let [row, column] = [me.rank / 2, me.rank % 2].map(|color| split(color).unwrap().unwrap());
        thread::scope(|scope| {
            for comm in [&whole, &row, &column] {
                scope.spawn(|| exercise(comm, &wccl::Stream::null(comm.device()), &FEW_COUNTS));
            }
        });
        say_links(me, &whole);
    });
    let far = [("NCCL_HOSTID", "far"), ("NCCL_IB_DISABLE", "1")];
    finish(start_each(&job, &[&[], &[], &far, &far], ""), "- shm tcp tcp");
}
