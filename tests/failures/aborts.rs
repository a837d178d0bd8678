//! Aborting communicators that are stuck.

use std::{
    thread,
    time::{Duration, Instant},
};

use wccl::{Buffer, Config, ErrorKind, Operator, Stream};
use wccl_job::{Job, Rank};

use crate::device;

const COMMUNICATORS: usize = 3;

on_every_device!(super::abort_in_the_wrong_order => each_abort_returns_within_a_second);

/// Rank 0 queues a call of each communicator on one stream, and gives up on the last first. Closing
/// after the abort is what `ncclCommAbort` does.
fn abort_in_the_wrong_order(me: &Rank) {
    let (device, config) = (device(), Config::default());
    let mut all = vec![me.join(&device).unwrap()];
    while all.len() < COMMUNICATORS {
        all.push(all[0].split(Some(0), 0, &config).unwrap().unwrap());
    }
    let stream = Stream::new(&device).unwrap();
    let mut buffers = [(); COMMUNICATORS].map(|()| Buffer::<u32>::zeroed(&device, 1000).unwrap());
    me.say("joined");
    me.hear();
    thread::scope(|scope| {
        for (communicator, buffer) in all.iter().zip(&mut buffers) {
            let stream = &stream;
            let call =
                scope.spawn(move || communicator.on(stream).all_reduce(buffer, Operator::Sum));
            if !device.is_cpu() {
                call.join().unwrap().unwrap();
            }
        }
        thread::sleep(Duration::from_millis(500));
        for communicator in all.iter().rev() {
            let start = Instant::now();
            communicator.abort();
            assert_eq!(communicator.close().unwrap_err().kind(), ErrorKind::Aborted);
            me.say(format_args!("aborted {}", start.elapsed().as_millis()));
        }
    });
    stream.synchronize().unwrap();
    buffers.iter().for_each(|buffer| assert_eq!(buffer.to_vec().unwrap(), [u32::MAX; 1000]));
}

fn each_abort_returns_within_a_second(job: &Job) {
    let mut ranks = job.start(2, "");
    ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
    ranks[1].signal(libc::SIGSTOP);
    ranks[0].patience = Duration::from_secs(10);
    ranks[0].tell("go");
    for _ in 0..COMMUNICATORS {
        let milliseconds: u64 = ranks[0].expect("aborted").parse().unwrap();
        assert!(milliseconds < 1000, "{milliseconds} ms");
    }
    assert_eq!(ranks[0].finish(), "");
}
