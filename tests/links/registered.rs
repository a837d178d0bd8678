//! Registered buffers between processes.

use std::{fs, thread, time::Duration};

use wccl::{Buffer, Communicator, Config, Device, Operator, Stream};
use wccl_job::{Job, Network, Rank};

use crate::workout::*;

const COUNT: usize = 300_000;
/// The calls start this far into the buffers.
const SKIPPED: usize = 3;

/// How many registered buffers this process has touched, its own included.
fn touched_buffers() -> usize {
    let size = format!("{} kB", (4 * (SKIPPED + COUNT)).next_multiple_of(4096) >> 10);
    let smaps = fs::read_to_string("/proc/self/smaps").unwrap();
    let is_touched = |entry: &&str| {
        let field = |name| entry.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
        field("Size:") == size && field("Rss:") != "0 kB"
    };
    smaps.split("/memfd:wccl-").skip(1).filter(is_touched).count()
}

/// The case has a letter for each rank: `s` registers shareable buffers, `o` ordinary ones, and
/// `-` none.
pub fn reduce_registered(me: &Rank) {
    let (comm, stream) = join(me);
    let role = me.case.as_bytes()[me.rank];
    let allocate = if role == b'o' { Buffer::<f32>::zeroed } else { Buffer::<f32>::shareable };
    let [mut input, mut output] =
        [(); 2].map(|()| allocate(comm.device(), SKIPPED + COUNT).unwrap());
    let mut registrations = Vec::new();
    if role != b'-' {
        registrations.extend([&input, &output].map(|buffer| comm.register(buffer).unwrap()));
    }
    comm.on(&stream).barrier().unwrap();
    for seed in 0..3 {
        input.slice_mut(SKIPPED..).copy_from(&values(me.size, me.rank, seed, COUNT)).unwrap();
        let buffers = (input.slice(SKIPPED..), output.slice_mut(SKIPPED..));
        comm.on(&stream).all_reduce(buffers, Operator::Sum).unwrap();
        let expected = [vec![0.0; SKIPPED], sum(me.size, seed, COUNT)].concat();
        check("all-reduce", &stream, &output, &expected);
        if seed == 1 {
            let mapped = registrations.iter().filter(|handle| handle.is_mapped()).count();
            me.say(format_args!("mapped {mapped} touched {}", touched_buffers()));
            comm.on(&stream).barrier().unwrap();
            stream.synchronize().unwrap();
            // The last call finds one rank deregistered.
            registrations.retain(|_| me.rank != 0);
        }
    }
}

#[track_caller]
fn expect(job: &Job, case: &str, lines: &[&str]) {
    for (mut rank, line) in job.start(case.len(), case).into_iter().zip(lines) {
        assert_eq!(rank.expect(""), *line, "{case}");
        rank.finish();
    }
}

#[test]
fn peers_use_registered_buffers_in_place() {
    expect(&Job::new(reduce_registered), "sss", &["mapped 2 touched 6"; 3]);
}

#[test]
fn the_ranks_of_each_host_use_their_buffers_in_place() {
    let network = Network::new(2);
    let hosts = [0, 0, 1, 1].map(|host| &network[host]);
    let counts = [[2, 4], [2, 4], [2, 2], [0, 2]];
    let ranks = Job::new(reduce_registered).start_on(&hosts, "sss-");
    for (mut rank, [mapped, touched]) in ranks.into_iter().zip(counts) {
        assert_eq!(rank.expect(""), format!("mapped {mapped} touched {touched}"));
        rank.finish();
    }
}

#[test]
fn a_call_takes_the_ordinary_path_unless_every_rank_can_use_its_buffers() {
    let job = Job::new(reduce_registered);
    expect(&job, "s-", &["mapped 2 touched 2", "mapped 0 touched 2"]);
    expect(&job, "os", &["mapped 0 touched 0", "mapped 2 touched 2"]);
    expect(&job.with([("WCCL_TRANSPORT", "tcp")]), "ss", &["mapped 0 touched 2"; 2]);
}

/// Rank 1 offers its buffer, gives up and frees it, all before rank 0 starts the call.
fn come_after_an_abort(comm: &Communicator, meet: impl Fn()) {
    let stream = Stream::null(comm.device());
    let mut buffer = Buffer::<f32>::shareable(comm.device(), COUNT).unwrap();
    let registration = comm.register(&buffer).unwrap();
    comm.on(&stream).barrier().unwrap();
    if comm.rank() == 0 {
        meet();
        return assert!(comm.on(&stream).all_reduce(&mut buffer, Operator::Sum).is_err());
    }
    thread::scope(|scope| {
        scope.spawn(|| (thread::sleep(Duration::from_millis(200)), comm.abort()));
        assert!(comm.on(&stream).all_reduce(&mut buffer, Operator::Sum).is_err());
    });
    drop((registration, buffer));
    thread::sleep(Duration::from_millis(100));
    meet();
}

#[test]
fn a_rank_that_aborts_and_frees_its_buffer_crashes_no_peer() {
    let job = Job::new(|me| {
        come_after_an_abort(&join(me).0, || {
            me.say("ready");
            me.hear();
        });
    });
    let mut ranks = job.start(2, "");
    ranks[1].expect("ready");
    ranks.iter_mut().for_each(|rank| _ = rank.finish());

    let threads = Communicator::local(&[Device::cpu(), Device::cpu()], &Config::default()).unwrap();
    let barrier = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        for comm in &threads {
            scope.spawn(|| come_after_an_abort(comm, || _ = barrier.wait()));
        }
    });
}
