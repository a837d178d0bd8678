//! The `rdma` link on cards that soft-RoCE does not resemble, played by `verbs.c`.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock, thread};

use wccl::{Backend, Communicator, Config, Device, Operator, Stream, UniqueId};
use wccl_job::{Job, Network, Rank};
use wccl_rigs::Rig;

use crate::{
    topology::{plug, plug_gpus},
    workout::{COUNTS, exercise},
};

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

#[test]
fn the_fastest_card_that_works_is_taken() {
    let job = Job::new(|me| as_pair(me, work_out));
    for (cards, taken) in [
        ("eth0 mock0", "mock0:1 InfiniBand, LID 1, MTU 4096, 100 Gb/s"),
        ("dead0 dead1 dead2 eth0", "eth0:1 RoCE, GID 0 (192.0.2.1), MTU 4096, 25 Gb/s"),
    ] {
        let (said, log) = on_card(&job, &[("CARDS", cards), ("NCCL_IB_GID_INDEX", "0")]);
        assert_eq!(said, "rdma | rdma", "{log}");
        assert!(log.contains(&format!("rank 0 reaches rank 1 through {taken}")), "{log}");
    }
}

/// Two hosts of four threads, on the same four GPUs if there are any.
fn join_as_two_hosts(_: &Rank) {
    let id = UniqueId::new().unwrap();
    let join = |rank: usize| {
        let mut config = Config::default().resolved().unwrap();
        config.host_label = Some((rank / 4).to_string());
        let device = Device::open(config.backend.unwrap_or(Backend::Cpu), rank % 4).unwrap();
        let comm = Communicator::join(&id, rank, 8, &device, &config).unwrap();
        comm.close().unwrap();
    };
    thread::scope(|scope| (0..8).for_each(|rank| _ = scope.spawn(move || join(rank))));
}

#[test]
fn ranks_take_the_cards_nearest_their_gpus_and_spread_over_them() {
    let job = Job::new(join_as_two_hosts);
    let job =
        job.with([("CARDS", "eth0 a b c d"), ("NCCL_IB_GID_INDEX", "0"), ("WCCL_LOG", "info")]);
    let machine = Network::new(1);
    plug_gpus(&machine[0], &["1 one/up/down0", "0 two", "1 three", "0 four"]);
    let cards =
        [("eth0", "0 two/x"), ("a", "0 p"), ("b", "0 q"), ("c", "1 r"), ("d", "1 one/up/down1")];
    for (bus, (card, place)) in cards.into_iter().enumerate() {
        let link = format!("class/infiniband/{card}/device");
        plug(&machine[0], &link, &format!("0000:a{bus}:00.0"), place);
    }
    let cards_taken = |job: &Job| {
        let libraries = job.variable("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
        let libraries = std::env::join_paths([MOCK.clone()].into_iter().chain(libraries)).unwrap();
        let log =
            job.with([("LD_LIBRARY_PATH", libraries)]).start_on(&[&machine[0]], "")[0].finish();
        let card = |rank: usize| {
            let line = format!("rank {rank} reaches rank {} through ", rank ^ 4);
            log.split_once(&line).unwrap_or_else(|| panic!("{log}")).1[..1].to_owned()
        };
        String::from_iter((0..8).map(card))
    };
    assert_eq!(cards_taken(&job), "abcdabcd");
    let rig = Rig::cuda(&[32; 4]).compute_units(&[4]);
    assert_eq!(
        cards_taken(&job.with(rig.environment()).with([("WCCL_BACKEND", "cuda")])),
        "dacbdacb"
    );
}
