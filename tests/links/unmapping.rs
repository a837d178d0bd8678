//! When peers let go of a buffer: not while a call may offer it, nor where that could hang.

use std::{
    thread,
    time::{Duration, Instant},
};

use wccl::{Buffer, Graph, Operator, Stream, gpu::Grid};
use wccl_job::{Job, Rank};
use wccl_rigs::Rig;

use crate::{captured::*, gpu::on_rig, workout::*};

/// Long enough for a peer to act on a message. A test that it is too short for still passes.
const A_WHILE: Duration = Duration::from_millis(300);

fn on_amd(job: &Job) -> Job {
    let rig = Rig::hip(&["gfx942"]).compute_units(&[2]);
    job.with(rig.environment()).with([("WCCL_BACKEND", "hip")])
}

/// Rank 1 runs a kernel that only its own later launch ends, while rank 0 has it map and retire.
fn outstay_a_peers_buffers(me: &Rank) {
    let mut summer = Summer::new(join(me).0);
    let device = summer.comm.device().clone();
    summer.buffer = Buffer::shareable(&device, COUNT).unwrap();
    let graph = summer.capture(1);
    summer.sum(Some(&graph), 0);
    if me.rank == 0 {
        let others = [(); 2].map(|()| Buffer::shareable(&device, COUNT).unwrap());
        let [registered, captured] = others;
        me.hear();
        drop((graph, summer.comm.register(&registered).unwrap()));
        let first = std::mem::replace(&mut summer.buffer, captured);
        drop(summer.capture(1));
        me.say("retired");
        me.hear();
        return drop(first);
    }
    let kernel = device.kernel("sharing", "wccl_attend").unwrap();
    let grid = Grid::new(1, device.info().unwrap().wave_width);
    let (words, other) =
        (Buffer::<u32>::zeroed(&device, 2).unwrap(), Stream::new(&device).unwrap());
    let [first, second] = [0, 4].map(|offset| words.as_ptr() as u64 + offset);
    // SAFETY: the kernel sets one word and stays until the other is set, and both outlive it.
    unsafe { kernel.launch(&summer.stream, grid, &[first, second]) }.unwrap();
    me.say("staying");
    me.hear();
    thread::sleep(A_WHILE);
    summer.comm.synchronize().unwrap();
    let new = Buffer::<f32>::shareable(&device, COUNT).unwrap();
    drop((graph, summer.comm.register(&new).unwrap()));
    thread::sleep(A_WHILE);
    // SAFETY: as above.
    unsafe { kernel.launch(&other, grid, &[second, second]) }.unwrap();
    summer.stream.synchronize().unwrap();
    me.say("ended");
}

fn nothing_waits_for_a_persistent_kernel(job: &Job) {
    let mut ranks = job.start(2, "");
    ranks[1].expect("staying");
    ranks[0].tell("");
    ranks[0].expect("retired");
    ranks[1].tell("");
    ranks[1].expect("ended");
    ranks.iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn a_persistent_kernel_ends_whatever_a_peer_destroys() {
    let job = Job::new(outstay_a_peers_buffers);
    nothing_waits_for_a_persistent_kernel(&on_rig(&job, Rig::cuda(&[32])));
    nothing_waits_for_a_persistent_kernel(&on_amd(&job));
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_ends_a_persistent_kernel_whatever_a_peer_destroys() {
    nothing_waits_for_a_persistent_kernel(&Job::new(outstay_a_peers_buffers).on_real_gpu());
}

/// Rank 1 drops what the case names behind its call. Rank 0 unmaps all it may, and only then comes.
fn drop_behind_a_call(me: &Rank) {
    let (comm, stream) = join(me);
    let device = comm.device().clone();
    let mut buffer = Buffer::<f32>::shareable(&device, COUNT / 2).unwrap();
    buffer.slice_mut(..).copy_from(&values(2, me.rank, 0, COUNT / 2)).unwrap();
    let registration = comm.register(&buffer).unwrap();
    while !registration.is_mapped() {
        thread::yield_now();
    }
    comm.on(&stream).barrier().and(comm.synchronize()).unwrap();
    let mut call = || comm.on(&stream).all_reduce(&mut buffer, Operator::Sum);
    if me.rank == 0 {
        me.hear();
        thread::sleep(A_WHILE);
        drop(Buffer::<u8>::zeroed(&device, 1).unwrap());
        call().unwrap();
        check("the late sum", &stream, &buffer, &sum(2, 0, COUNT / 2));
        if !device.is_cpu() && !me.case.ends_with("silicon") {
            await_mapped(2 * COUNT, 1);
        }
        return comm.on(&stream).barrier().unwrap();
    }
    if device.is_cpu() {
        thread::scope(|scope| {
            scope.spawn(|| (thread::sleep(A_WHILE), drop(registration), me.say("dropped")));
            call().unwrap();
        });
    } else if me.case.starts_with("captured") {
        let graph = Graph::capture(&stream, call).unwrap();
        drop(registration);
        // SAFETY: the buffer and the communicator outlive the replay.
        unsafe { graph.replay(&stream) }.unwrap();
        me.say("dropped");
        stream.synchronize().unwrap();
    } else if me.case.starts_with("both") {
        call().unwrap();
        drop((registration, buffer));
        me.say("dropped");
        comm.synchronize().unwrap();
        return comm.on(&stream).barrier().unwrap();
    } else {
        call().unwrap();
        drop(registration);
        me.say("dropped");
    }
    check("the early sum", &stream, &buffer, &sum(2, 0, COUNT / 2));
    comm.on(&stream).barrier().unwrap();
}

fn come_late(job: &Job, case: &str) {
    let mut ranks = job.start(2, case);
    ranks[1].expect("dropped");
    ranks[0].tell("");
    ranks.iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn a_late_peer_finds_what_was_deregistered_behind_a_call() {
    let job = Job::new(drop_behind_a_call);
    come_late(&job, "by another thread");
    for case in ["queued", "captured", "both"] {
        come_late(&on_rig(&job, Rig::cuda(&[32])), case);
        come_late(&on_amd(&job), case);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_finds_what_was_deregistered_behind_a_call() {
    let job = Job::new(drop_behind_a_call).on_real_gpu();
    for case in ["queued", "captured", "both"] {
        come_late(&job, &format!("{case} on silicon"));
    }
}

/// Each rank closes its peers' last buffers while it opens their next.
fn renew_buffers(me: &Rank) {
    const PART: usize = 1 << 16;
    let (comm, stream) = join(me);
    let mut sums = Buffer::<f32>::shareable(comm.device(), PART).unwrap();
    let _registered = comm.register(&sums).unwrap();
    for round in 0..150 {
        let mut buffers = [me.size * PART, 16, 256, 4096]
            .map(|len| Buffer::shareable(comm.device(), len).unwrap());
        buffers[0]
            .slice_mut(..)
            .copy_from(&values(me.size, me.rank, round, me.size * PART))
            .unwrap();
        let _registered = buffers.each_ref().map(|buffer| comm.register(buffer).unwrap());
        comm.on(&stream).reduce_scatter((&buffers[0], &mut sums), Operator::Sum).unwrap();
        let expected = sum(me.size, round, me.size * PART);
        check("the sum", &stream, &sums, &expected[me.rank * PART..][..PART]);
    }
}

#[test]
fn hip_maps_new_buffers_while_old_ones_are_closed() {
    let rig = Rig::hip(&["gfx942"; 4]).compute_units(&[2; 4]);
    let job = Job::new(renew_buffers).with(rig.environment()).with([("WCCL_BACKEND", "hip")]);
    job.start(4, "").iter_mut().for_each(|rank| _ = rank.finish());
}

/// Two of these are more than peers may keep.
const LARGE: usize = 257 << 20;

/// Rank 0 lends three allocations one after another, and rank 1 says how many it has mapped.
fn lend_large_buffers(me: &Rank) {
    let (comm, stream) = join(me);
    if me.rank == 1 {
        me.hear();
        me.say(format_args!("mapped {}", mapped_buffers(LARGE)));
        await_mapped(LARGE, 0);
        me.say("unmapped");
        me.hear();
        return assert_eq!(mapped_buffers(LARGE), 1);
    }
    let mut buffers = [(); 3].map(|()| Buffer::<f32>::zeroed(comm.device(), LARGE / 4).unwrap());
    let small = Buffer::<u8>::zeroed(comm.device(), 1).unwrap();
    let lend = |buffer: &mut Buffer<f32>| match &*me.case {
        "registered" => drop(comm.register(buffer).unwrap()),
        "raw" => {
            // SAFETY: the buffer outlives the registration, and no call uses it.
            drop(unsafe { comm.register_raw(buffer.as_ptr().cast(), LARGE) }.unwrap());
        }
        _ => {
            let call = || comm.on(&stream).all_reduce(buffer.slice_mut(..COUNT), Operator::Sum);
            drop(Graph::capture(&stream, call).unwrap());
        }
    };
    // The peer answers in order.
    let marker = comm.register(&small).unwrap();
    let await_peer = || {
        let again = comm.register(&small).unwrap();
        while !again.is_mapped() {
            thread::yield_now();
        }
    };
    buffers.iter_mut().for_each(lend);
    await_peer();
    me.say("lent");
    me.hear();
    await_peer();
    lend(&mut buffers[2]);
    await_peer();
    me.say("lent");
    me.hear();
    drop(marker);
}

#[test]
fn what_peers_keep_mapped_is_bounded_unless_the_setting_is_given() {
    let job = rig(lend_large_buffers);
    let unbounded = job.with([("WCCL_GRAPH_REGISTER", "1")]);
    for (job, case, kept) in [
        (&job, "", "1"),
        (&job, "raw", "1"),
        (&job, "registered", "2"),
        (&unbounded, "", "3"),
        (&unbounded, "raw", "3"),
    ] {
        let mut ranks = job.start(2, case);
        ranks[0].expect("lent");
        ranks[1].tell("");
        assert_eq!(ranks[1].expect("mapped"), kept, "{case}");
        ranks[1].expect("unmapped");
        ranks[0].tell("");
        ranks[0].expect("lent");
        ranks.iter_mut().rev().for_each(|rank| _ = rank.finish());
    }
}

#[test]
fn closing_unmaps_what_live_and_dead_graphs_had() {
    let job = rig(|me| {
        let mut summer = Summer::new(join(me).0);
        drop(summer.capture(1));
        let other = Buffer::zeroed(summer.comm.device(), COUNT).unwrap();
        let _first = std::mem::replace(&mut summer.buffer, other);
        let _graph = summer.capture(1);
        summer.meet();
        let deadline = Instant::now() + Duration::from_secs(20);
        while mapped_buffers(4 * COUNT) != 4 {
            assert!(Instant::now() < deadline);
        }
        summer.comm.close().unwrap();
        assert_eq!(mapped_buffers(4 * COUNT), 2);
    });
    in_turns(&job, &[]);
}
