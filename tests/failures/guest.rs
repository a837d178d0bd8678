//! wccl as a guest in someone else's process.

use std::{
    fs, io,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use wccl::{Device, Stream};
use wccl_job::Job;

use crate::subject::{PROMPT, expect_error, obey, start, succeed};

#[test]
fn a_forked_child_does_not_hide_its_parents_death() {
    let job = Job::new(obey);
    crate::each(["shm", "tcp"], |link| {
        let mut ranks = start(&job.with([("WCCL_TRANSPORT", link)]), 2);
        succeed(&mut ranks[1..], "fork");
        succeed(&mut ranks, "all_reduce 1000");
        ranks[1].signal(libc::SIGKILL);
        ranks[0].tell("all_reduce 1000");
        expect_error(&mut ranks[..1], Instant::now(), PROMPT, &["rank 1 (host ", "died"]);
    });
}

fn signal_handlers() -> Vec<String> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let lines =
        status.lines().filter(|line| line.starts_with("SigCgt") || line.starts_with("SigIgn"));
    lines.map(String::from).collect()
}

fn descriptors_after_exec() -> Vec<u8> {
    Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout
}

#[test]
fn children_inherit_nothing_and_signals_and_stdout_are_left_alone() {
    let job = Job::new(|me| {
        // SAFETY: restores the default, as in a C program.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let before = (signal_handlers(), descriptors_after_exec());
        let communicator = me.join(&Device::cpu()).unwrap();
        let stream = Stream::null(communicator.device());
        assert_eq!((signal_handlers(), descriptors_after_exec()), before);
        // SAFETY: the child only drops its copy, as an interpreter's finalizers would.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(10);
                let refused = communicator.on(&stream).barrier().is_err();
                drop(communicator);
                libc::_exit(i32::from(!refused));
            }
            let mut status = -1;
            assert_eq!(
                libc::waitpid(child, &mut status, 0),
                child,
                "{}",
                io::Error::last_os_error()
            );
            assert_eq!(status, 0);
        }
        communicator.on(&stream).barrier().unwrap();
        if me.rank == 1 {
            std::process::exit(0);
        }
        // Writes to the dead rank's socket, which must not raise SIGPIPE.
        assert!(communicator.on(&stream).send(&vec![0u32; 4 << 20], 1).is_err());
    });
    crate::each(["shm", "tcp"], |link| {
        for mut rank in job.with([("WCCL_TRANSPORT", link), ("WCCL_LOG", "debug")]).start(2, "") {
            assert!(rank.finish().contains("wccl info"));
            rank.chatter.retain(|line| {
                !line.is_empty() && !line.starts_with("running") && !line.starts_with("test ")
            });
            assert_eq!(rank.chatter, [""; 0]);
        }
    });
}

/// Summed over the threads.
fn processor_time(process: u32) -> Duration {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let nanoseconds = threads.map(|thread| {
        let numbers = fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap();
        numbers.split(' ').next().unwrap().parse::<u64>().unwrap()
    });
    Duration::from_nanos(nanoseconds.sum())
}

#[test]
fn an_idle_communicator_uses_under_a_hundredth_of_a_core() {
    const WATCHED: Duration = Duration::from_secs(3);
    let job = Job::new(obey);
    crate::each(["shm", "tcp"], |link| {
        let ranks = start(&job.with([("WCCL_TRANSPORT", link)]), 4);
        thread::sleep(Duration::from_secs(1));
        let before = processor_time(ranks[0].id());
        thread::sleep(WATCHED);
        let used = processor_time(ranks[0].id()) - before;
        println!("{link}: {used:?} of {WATCHED:?}");
        assert!(used < WATCHED / 100, "{link}: {used:?}");
    });
}
