//! A call in place that is aborted while a peer is writing its output.

use std::{thread, time::Duration};

use wccl::{Buffer, Operator};
use wccl_conformance::job::{Job, Rank};
use wccl_rigs::Rig;

use crate::{gpu::on_rig, one_host::start_each, workout::*};

/// Rank 0 aborts as soon as it sees rank 1's first result, after stopping that rank if it is told
/// its id. The case names the operation.
fn abort_under_a_writer(me: &Rank) {
    let (comm, stream) = join(me);
    let count = if wccl_rigs::is_inside() { 1 << 20 } else { 8 << 20 };
    let [mut input, mut output, bias] =
        [(); 3].map(|()| Buffer::<f32>::shareable(comm.device(), count).unwrap());
    input.slice_mut(..).copy_from(&vec![1.0; count]).unwrap();
    let registrations = [&input, &output].map(|buffer| comm.register(buffer).unwrap());
    while !registrations.iter().all(wccl::Registration::is_mapped) {
        thread::sleep(Duration::from_millis(10));
    }
    comm.on(&stream).barrier().unwrap();
    stream.synchronize().unwrap();
    let stopped = me.hear().parse().ok();
    let first_result = output.as_ptr() as usize + 4 * (count / 2);
    thread::scope(|scope| {
        if me.rank == 0 {
            scope.spawn(|| {
                // SAFETY: the stand-in's memory is the host's, and the buffer outlives the thread.
                while unsafe { (first_result as *const u32).read_volatile() } == 0 {
                    thread::sleep(Duration::from_micros(50));
                }
                // SAFETY: no memory is involved, and the process is this test's own.
                stopped.map(|id| unsafe { libc::kill(id, libc::SIGSTOP) });
                comm.abort();
            });
        }
        let calls = comm.on(&stream);
        let queued = match me.case.as_str() {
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
fn ends_as_all_ones(job: &Job, grids: &[&[(&str, &str)]; 2], case: &str, stops: bool) {
    for _ in 0..20 {
        let mut ranks = start_each(job, grids, case);
        let id = if stops { ranks[1].id().to_string() } else { String::new() };
        ranks.iter_mut().for_each(|rank| rank.tell(&id));
        ranks[0].expect("ended");
        ranks[1].signal(libc::SIGCONT);
        ranks[1].expect("ended");
        ranks[0].tell("");
        let ones = ranks[0].expect("ones ");
        ranks.iter_mut().for_each(|rank| _ = rank.kill());
        if ones != "0" {
            return assert_eq!(ones, "all", "{case}, stops: {stops}");
        }
    }
    panic!("{case} always ended before the abort");
}

#[test]
fn on_the_cpu_no_result_stays_among_the_ones() {
    let job = Job::new(abort_under_a_writer);
    for (case, stops) in [("sum", false), ("sum", true), ("gather", true)] {
        ends_as_all_ones(&job, &[&[], &[]], case, stops);
    }
}

#[test]
fn on_a_gpu_no_result_stays_among_the_ones() {
    const WARPS: &[(&str, &str)] = &[("WCCL_BLOCKS", "2"), ("WCCL_THREADS", "64")];
    const BLOCKS: &[(&str, &str)] = &[("WCCL_CHANNEL", "block"), ("WCCL_BLOCKS", "3")];
    let job = on_rig(&Job::new(abort_under_a_writer), Rig::cuda(&[32]));
    for (case, grids, stops) in [
        ("sum", [WARPS, WARPS], false),
        ("sum", [WARPS, WARPS], true),
        ("maximum", [WARPS, BLOCKS], true),
        ("bias", [BLOCKS, WARPS], true),
        ("gather", [BLOCKS, WARPS], false),
    ] {
        ends_as_all_ones(&job, &grids, case, stops);
    }
}
