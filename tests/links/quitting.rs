//! A call in place that is aborted while a peer is writing its output.

use std::{thread, time::Duration};

use wccl::{Buffer, Operator};
use wccl_job::{Job, Rank};
use wccl_rigs::Rig;

use crate::{one_host::start_each, workout::*};

/// As soon as rank 0 sees rank 1's first result, it stops that rank and aborts. The case names the
/// operation, and says if the stop is brief.
fn abort_under_a_writer(me: &Rank) {
    let (comm, stream) = join(me);
    let count = if wccl_rigs::is_inside() { 1 << 19 } else { 8 << 20 };
    let [mut input, mut output, bias] =
        [(); 3].map(|()| Buffer::<f32>::shareable(comm.device(), count).unwrap());
    input.slice_mut(..).copy_from(&vec![1.0; count]).unwrap();
    let registrations = [&input, &output].map(|buffer| comm.register(buffer).unwrap());
    while !registrations.iter().all(wccl::Registration::is_mapped) {
        thread::sleep(Duration::from_millis(10));
    }
    comm.on(&stream).barrier().unwrap();
    stream.synchronize().unwrap();
    let writer = me.hear().parse().unwrap();
    // SAFETY: no memory is involved, and the process is this test's own.
    let signal = |signal| unsafe { libc::kill(writer, signal) };
    let first_result = output.as_ptr() as usize + 4 * (count / 2);
    thread::scope(|scope| {
        if me.rank == 0 {
            scope.spawn(|| {
                // SAFETY: the stand-in's memory is the host's, and the buffer outlives the thread.
                while unsafe { (first_result as *const u32).read_volatile() } == 0 {
                    thread::sleep(Duration::from_micros(50));
                }
                signal(libc::SIGSTOP);
                comm.abort();
                if me.case.ends_with("briefly") {
                    thread::sleep(Duration::from_millis(300));
                    signal(libc::SIGCONT);
                }
            });
        }
        let calls = comm.on(&stream);
        let queued = match me.case.trim_end_matches(" briefly") {
            "sum" => calls.all_reduce((&input, &mut output), Operator::Sum),
            "maximum" => calls.all_reduce((&input, &mut output), Operator::Max),
            "bias" => calls.all_reduce_bias((&input, &mut output), &bias, Operator::Sum),
            _ => calls.all_gather((input.slice(..count / 2), &mut output)),
        };
        assert!(queued.is_ok() || comm.status().is_err());
        stream.synchronize().unwrap();
    });
    me.say("ended");
    me.hear();
    let all = output.to_vec().unwrap();
    let ones = all.iter().filter(|value| value.to_bits() == u32::MAX).count();
    me.say(format_args!("ones {}", if ones == count { "all".into() } else { ones.to_string() }));
}

/// Tries again if the call was over before the abort.
fn ends_as_all_ones(job: &Job, grids: &[&[(&str, &str)]; 2], case: &str) {
    for _ in 0..20 {
        let mut ranks = start_each(job, grids, case);
        let id = ranks[1].id().to_string();
        ranks.iter_mut().for_each(|rank| rank.tell(&id));
        ranks[0].expect("ended");
        ranks[1].signal(libc::SIGCONT);
        ranks[1].expect("ended");
        ranks[0].tell("");
        let ones = ranks[0].expect("ones ");
        ranks.iter_mut().for_each(|rank| _ = rank.kill());
        if ones != "0" {
            return assert_eq!(ones, "all", "{case}");
        }
    }
    panic!("{case} always ended before the abort");
}

#[test]
fn on_the_cpu_no_result_stays_among_the_ones() {
    let job = Job::new(abort_under_a_writer);
    for case in ["sum briefly", "sum", "gather"] {
        ends_as_all_ones(&job, &[&[], &[]], case);
    }
}

#[test]
fn on_a_gpu_no_result_stays_among_the_ones() {
    const WARPS: &[(&str, &str)] = &[("WCCL_BLOCKS", "2"), ("WCCL_THREADS", "64")];
    const BLOCKS: &[(&str, &str)] = &[("WCCL_CHANNEL", "block"), ("WCCL_BLOCKS", "3")];
    let job = Job::new(abort_under_a_writer)
        .with(Rig::cuda(&[32]).environment())
        .with([("WCCL_BACKEND", "cuda")]);
    for (case, grids) in [
        ("sum briefly", [WARPS, WARPS]),
        ("sum", [WARPS, WARPS]),
        ("maximum", [WARPS, BLOCKS]),
        ("bias", [BLOCKS, WARPS]),
        ("gather briefly", [BLOCKS, WARPS]),
    ] {
        ends_as_all_ones(&job, &grids, case);
    }
}
