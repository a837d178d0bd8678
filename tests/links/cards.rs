//! The `rdma` link on cards that soft-RoCE does not resemble, played by `verbs.c`.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock, thread};

use wccl::{Communicator, Config, Device, Operator, Stream};
use wccl_job::{Job, Rank};

use crate::workout::{COUNTS, exercise};

static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("verbs");
    fs::create_dir_all(&folder).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]);
    compiler.arg(folder.join("libibverbs.so.1"));
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/links/verbs.c"));
    assert!(compiler.status().unwrap().success());
    folder
});

/// Runs two ranks as threads, and says what each came to.
fn as_pair(me: &Rank, work: fn(&Communicator, &Stream) -> String) {
    let ranks = Communicator::local(&[Device::cpu(), Device::cpu()], &Config::default()).unwrap();
    thread::scope(|scope| {
        let threads = [0, 1].map(|rank| {
            let comm = &ranks[rank];
            scope.spawn(move || work(comm, &Stream::null(comm.device())))
        });
        me.say(threads.map(|thread| thread.join().unwrap()).join(" | "));
    });
}

/// What the pair said, and its log.
fn on_card(job: &Job, card: &[(&str, &str)]) -> (String, String) {
    let network = [("NCCL_SHM_DISABLE", "1"), ("WCCL_LOG", "info")];
    let job = job.with([("LD_LIBRARY_PATH", &*MOCK)]).with(network).with(card.iter().copied());
    let mut process = job.start(1, "").remove(0);
    (process.expect(""), process.finish())
}

fn work_out(comm: &Communicator, stream: &Stream) -> String {
    exercise(comm, stream, &COUNTS);
    comm.transport(1 - comm.rank()).unwrap().to_string()
}

#[test]
fn no_more_goes_inline_than_the_card_granted() {
    let job = Job::new(|me| as_pair(me, work_out));
    for granted in ["0", "60", "1000"] {
        let (said, log) = on_card(&job, &[("CARD_INLINE", granted)]);
        assert_eq!(said, "rdma | rdma", "{log}");
        assert_eq!(log.contains("the card sent inline"), granted != "0", "{log}");
    }
}

#[test]
fn a_card_that_refuses_short_messages_is_left_out_when_joining() {
    let job = Job::new(|me| as_pair(me, work_out));
    let (said, log) = on_card(&job, &[("CARD_INLINE", "64"), ("CARD_FAULT", "inline")]);
    assert!(said == "tcp | tcp" && log.contains("mock0 refused a send"), "{said}\n{log}");
}

#[test]
fn a_post_or_a_completion_that_fails_later_fails_the_call() {
    let job = Job::new(|me| {
        as_pair(me, |comm, stream| {
            let reduce = || comm.on(stream).all_reduce(&mut vec![1_u32], Operator::Sum);
            let error = std::iter::repeat_with(reduce).take(1000).find_map(Result::err);
            format!("{:?}", error.unwrap().kind())
        })
    });
    for (fault, cause) in [
        ("post", "mock0 refused a send"),
        ("completion", "mock0: out of retries"),
        ("receive", "mock0 refused a receive"),
    ] {
        let (said, log) = on_card(&job, &[("CARD_FAULT", fault), ("CARD_AFTER", "12")]);
        assert!(said == "Remote | Remote" && log.contains(cause), "{said}\n{log}");
    }
}
