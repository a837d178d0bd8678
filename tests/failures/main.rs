//! Every way to fail, with real processes: each ends in an error that names the rank and the call.
//!
//! A row with a kernel in it runs on the CPU, on the stand-in GPU and, when asked for with
//! `cargo test --test failures -- --ignored ::gpu --test-threads 1`, on a real one. Processes take
//! over a second each to open it, one after the other, so a link takes about a minute.

/// Makes a test for each kind of device out of `fn row(job: &Job)`, whose ranks run `part`.
macro_rules! on_every_device {
    ($part:path => $($row:ident),+) => {$(
        mod $row {
            use wccl_job::Job;

            #[test]
            fn cpu() {
                crate::on_each_link(&Job::new($part), crate::Machine::Cpu, super::$row);
            }

            #[test]
            fn stand_in() {
                crate::on_each_link(&Job::new($part), crate::Machine::StandIn, super::$row);
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn gpu() {
                crate::on_each_link(&Job::new($part), crate::Machine::Gpu, super::$row);
            }
        }
    )+};
}

mod aborts;
mod deadlocks;
mod delivery;
mod departures;
mod exercise;
mod guest;
mod joining;
mod lateness;
mod limits;
mod mismatches;
mod outages;
mod regrouping;
mod resources;
mod soak;
mod strangers;
mod subgroups;
mod subject;

use std::{env, thread};

use wccl_job::{Job, device};
use wccl_rigs::Rig;

#[derive(Clone, Copy)]
enum Machine {
    Cpu,
    StandIn,
    Gpu,
}

impl Machine {
    fn host(self, job: &Job) -> Job {
        match self {
            Self::Cpu => job.with([("WCCL_BACKEND", "cpu")]),
            Self::StandIn => {
                let rig = Rig::cuda(&[32]).compute_units(&[32]);
                let small =
                    [("WCCL_BACKEND", "cuda"), ("WCCL_BLOCKS", "1"), ("WCCL_THREADS", "64")];
                // As on a host with cores to spare.
                job.with(rig.environment()).with(small).with([("WCCL_PROXY_THREADS", "3")])
            }
            Self::Gpu => job.on_real_gpu(),
        }
    }
}

fn is_cpu(job: &Job) -> bool {
    job.variable("WCCL_BACKEND") == Some("cpu")
}

fn is_stand_in(job: &Job) -> bool {
    job.variable("WCCL_RIG_GPUS").is_some()
}

/// The links run side by side, as a row mostly waits. `WCCL_TRANSPORT` picks one.
fn on_each_link(job: &Job, machine: Machine, row: fn(&Job)) {
    let job = machine.host(job);
    let links: &[&str] = match machine {
        _ if env::var_os("WCCL_TRANSPORT").is_some() => return row(&job),
        Machine::Cpu => &["shm", "tcp"],
        Machine::StandIn => &["p2p", "tcp"],
        Machine::Gpu => &["p2p", "shm", "tcp"],
    };
    each(links, |link| row(&job.with([("WCCL_TRANSPORT", link)])));
}

/// Runs `work` on a thread for each item.
fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the thread passes")).collect()
    })
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in: {message}"));
}
