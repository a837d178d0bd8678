//! GPU ranks as processes: on the stand-in driver, and on a real GPU where there is one.

use std::{thread, time::Duration};

use wccl::{Buffer, Graph, Group, Operator};
use wccl_job::{Job, Rank};
use wccl_rigs::{Feature, Rig};

use crate::{one_host::start_each, registered::reduce_registered, workout::*};

pub fn on_rig(job: &Job, rig: Rig) -> Job {
    job.with(rig.compute_units(&[2]).environment()).with([("WCCL_BACKEND", "cuda")])
}

fn every_link(job: &Job, case: &str) {
    finish(job.start(2, case), "- p2p");
    for link in ["shm", "tcp"] {
        finish(job.with([("WCCL_TRANSPORT", link)]).start(2, case), &format!("- {link}"));
    }
    let (cpu, far) = (("WCCL_BACKEND", "cpu"), ("WCCL_TRANSPORT", "tcp"));
    finish(start_each(job, &[&[], &[], &[cpu], &[cpu, far]], case), "- p2p shm tcp");
}

#[test]
fn gpu_and_cpu_ranks_get_the_same_bits_over_every_link() {
    every_link(&on_rig(&Job::new(work_out), Rig::cuda(&[32])), "few");
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_and_cpu_ranks_get_the_same_bits_over_every_link() {
    every_link(&Job::new(work_out).on_real_gpu(), "");
}

#[test]
fn gpus_without_ipc_fall_back_to_shared_memory() {
    let job = on_rig(&Job::new(work_out), Rig::cuda(&[64]).without(Feature::Ipc));
    finish(job.start(2, "few"), "- shm");
    all_are_refused(job.with([("WCCL_TRANSPORT", "p2p")]).start(2, ""), "WCCL_TRANSPORT is p2p");
}

/// The case is the number of replays.
fn replay_a_graph(me: &Rank) {
    const COUNT: usize = 1000;
    let (comm, stream) = join(me);
    let [mut input, mut received, mut total] =
        [(); 3].map(|()| Buffer::<f32>::zeroed(comm.device(), COUNT).unwrap());
    let peer = 1 - me.rank;
    let graph = Graph::capture(&stream, || {
        let mut group = Group::new();
        group.on(&comm, &stream).send(&input, peer)?;
        group.on(&comm, &stream).recv(&mut received, peer)?;
        group.run()?;
        drop(group);
        comm.on(&stream).all_reduce((&received, &mut total), Operator::Sum)
    });
    let graph = graph.unwrap();
    for replay in 0..me.case.parse().unwrap() {
        input.slice_mut(..).copy_from(&values(2, me.rank, replay, COUNT)).unwrap();
        if replay == 5 {
            // Long enough for the proxy to fall asleep.
            thread::sleep(Duration::from_millis(300));
        }
        // SAFETY: the buffers and the communicator are alive.
        unsafe { graph.replay(&stream) }.unwrap();
        check("receive", &stream, &received, &values(2, peer, replay, COUNT));
        check("all-reduce", &stream, &total, &sum(2, replay, COUNT));
    }
    say_links(me, &comm);
}

#[test]
fn a_graph_replays_over_tcp_with_changing_data() {
    let job = on_rig(&Job::new(replay_a_graph), Rig::cuda(&[32]));
    finish(job.with([("WCCL_TRANSPORT", "tcp")]).start(2, "70"), "- tcp");
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_replays_a_graph_a_thousand_times_over_tcp() {
    let job = Job::new(replay_a_graph).on_real_gpu();
    finish(job.with([("WCCL_TRANSPORT", "tcp")]).start(2, "1000"), "- tcp");
}

fn registered_buffers(job: &Job) {
    for (case, mapped) in [("so", [2, 2]), ("-s", [0, 2])] {
        for (mut rank, mapped) in job.start(2, case).into_iter().zip(mapped) {
            rank.expect(&format!("mapped {mapped}"));
            rank.finish();
        }
    }
}

#[test]
fn gpu_processes_map_registered_buffers() {
    registered_buffers(&on_rig(&Job::new(reduce_registered), Rig::cuda(&[32])));
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_processes_map_registered_buffers() {
    registered_buffers(&Job::new(reduce_registered).on_real_gpu());
}

/// Of all the threads of this process so far.
fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Says how many millionths of a core the process uses after a call.
fn idle_after_a_call(me: &Rank) {
    let (comm, stream) = join(me);
    let mut buffer = Buffer::<f32>::zeroed(comm.device(), 8).unwrap();
    comm.on(&stream).all_reduce(&mut buffer, Operator::Sum).unwrap();
    stream.synchronize().unwrap();
    thread::sleep(Duration::from_millis(1500));
    let before = processor_time();
    thread::sleep(Duration::from_secs(2));
    me.say((processor_time() - before).as_micros() / 2);
    comm.on(&stream).barrier().unwrap();
}

#[test]
fn the_proxy_of_an_idle_gpu_rank_uses_under_a_hundredth_of_a_core() {
    let job = on_rig(&Job::new(idle_after_a_call), Rig::cuda(&[32]));
    for mut rank in job.with([("WCCL_TRANSPORT", "tcp")]).start(2, "") {
        let millionths: u32 = rank.expect("").parse().unwrap();
        assert!(millionths < 10_000, "{millionths} millionths of a core");
        rank.finish();
    }
}
