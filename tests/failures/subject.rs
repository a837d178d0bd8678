//! A rank that does what the test tells it, a line at a time, and says how each went.

use std::time::{Duration, Instant};

use wccl::{Communicator, Config, DataType, Graph, Operation, Operator, Result};
use wccl_job::{Job, Process, Rank};

use crate::{
    assert_says, device,
    exercise::{Bench, Exercise},
    is_stand_in,
};

/// The promised time from a death or a mismatch to its error.
pub const PROMPT: Duration = Duration::from_secs(2);
pub const TIME_LIMIT: Duration = Duration::from_secs(3);
const ELEMENTS: usize = 3 << 20;

/// The stand-in GPU gets longer: on a busy machine, emulating the end of a kernel takes seconds.
pub fn prompt(job: &Job) -> Duration {
    if is_stand_in(job) { 10 * PROMPT } else { PROMPT }
}

/// Calls are written as `reduce 100 root 1 max i32`, and several are joined by `;`. After `graph`
/// they are captured and replayed, where there is a GPU.
pub fn obey(me: &Rank) {
    serve(me, me.join(&device()));
}

/// With a time limit that starts only once the other processes have started.
pub fn obey_impatiently(me: &Rank) {
    let mut config = Config::default();
    config.timeout = Some(TIME_LIMIT);
    let patient = me.join(&device()).unwrap();
    serve(me, patient.split(Some(0), 0, &config).map(Option::unwrap));
}

fn serve(me: &Rank, joined: Result<Communicator>) {
    let mut bench = match joined {
        Ok(communicator) => Bench::new(communicator, ELEMENTS),
        Err(error) => return report(me, Err(error), ""),
    };
    me.say("joined");
    loop {
        let line = me.hear();
        let (verb, rest) = line.split_once(' ').unwrap_or((&line, ""));
        let communicator = bench.communicator.clone();
        let outcome = match verb {
            "" => return,
            "exit" => std::process::exit(0),
            // SAFETY: ends the process, as a Go program's return from `main` does.
            "vanish" => unsafe { libc::_exit(0) },
            "synchronize" => communicator.synchronize(),
            "status" => communicator.status(),
            "close" => communicator.close(),
            "abort" => {
                communicator.abort();
                Ok(())
            }
            "fork" => {
                fork_and_linger();
                Ok(())
            }
            "shrink" => communicator
                .shrink(&[rest.parse().unwrap()], &Config::default())
                .map(|smaller| bench = Bench::new(smaller, ELEMENTS)),
            _ => {
                run(me, &mut bench, line.strip_prefix("graph ").unwrap_or(&line), verb == "graph");
                continue;
            }
        };
        report(me, outcome, "");
    }
}

fn run(me: &Rank, bench: &mut Bench, calls: &str, in_graph: bool) {
    let calls: Vec<_> = calls.split(';').map(|text| bench.prepare(parse(text))).collect();
    let make = || calls.iter().try_for_each(|&call| bench.make(&[call]));
    let mut graph = None;
    let made = if in_graph && !bench.communicator.device().is_cpu() {
        // SAFETY: the bench owns the buffers, and its stream is waited for below.
        Graph::capture(&bench.stream, make)
            .and_then(|made| unsafe { graph.insert(made).replay(&bench.stream) })
    } else {
        make()
    };
    // Only the stream is waited for, as by an engine that never asks.
    let outputs: Vec<_> = bench.inspect().into_iter().map(|(_, output)| output).collect();
    report(me, made.and(bench.communicator.status()), &format!("{outputs:?}"));
}

fn parse(text: &str) -> Exercise {
    let mut words = text.split_whitespace();
    let name = words.next().unwrap();
    let operation = *Operation::ALL.iter().find(|known| known.name() == name).unwrap();
    let mut exercise = Exercise::new(operation, words.next().map_or(0, |n| n.parse().unwrap()), 0);
    while let Some(word) = words.next() {
        match word {
            "root" | "peer" => exercise.other = words.next().unwrap().parse().unwrap(),
            "max" => exercise.operator = Operator::Max,
            "i32" => exercise.data_type = DataType::I32,
            _ => panic!("{word} is not part of a call"),
        }
    }
    exercise
}

fn report(me: &Rank, outcome: Result<()>, outputs: &str) {
    match outcome {
        Ok(()) => me.say(format_args!("ok {outputs}")),
        Err(error) => {
            me.say(format_args!("error {outputs} {:?} {:?} {error}", error.kind(), error.rank()))
        }
    }
}

/// Ranks that have joined and made call 0 together.
pub fn joined(mut ranks: Vec<Process>) -> Vec<Process> {
    ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
    succeed(&mut ranks, "all_reduce 8");
    ranks
}

pub fn start(job: &Job, size: usize) -> Vec<Process> {
    joined(job.start(size, ""))
}

pub fn tell(ranks: &mut [Process], line: &str) {
    ranks.iter_mut().for_each(|rank| rank.tell(line));
}

#[track_caller]
pub fn expect_success(ranks: &mut [Process]) {
    for rank in ranks {
        let outputs = rank.expect("ok");
        assert!(["Ones", "Blank", "Wrong"].iter().all(|bad| !outputs.contains(bad)), "{outputs}");
    }
}

#[track_caller]
pub fn succeed(ranks: &mut [Process], line: &str) {
    tell(ranks, line);
    expect_success(ranks);
}

/// Each rank reports an error with these parts, within `limit` of `cause`.
#[track_caller]
pub fn expect_error(ranks: &mut [Process], cause: Instant, limit: Duration, parts: &[&str]) {
    for rank in ranks {
        let message = rank.expect("error");
        assert_says(&message, parts);
        assert!(!message.contains("Wrong"), "{message}");
        let delay = rank.heard_at.saturating_duration_since(cause);
        assert!(delay < limit, "{delay:?} for: {message}");
    }
}

/// Gives calls time to get under way, and sees that none returns.
#[track_caller]
pub fn expect_stuck(ranks: &mut [Process], time: Duration) {
    std::thread::sleep(time);
    ranks.iter_mut().for_each(|rank| assert_eq!(rank.next_line(Duration::ZERO), None));
}

/// Leaves a child that keeps whatever it inherits until the test closes its stdin.
fn fork_and_linger() {
    // SAFETY: the child calls only async-signal-safe functions.
    unsafe {
        if libc::fork() == 0 {
            libc::poll(&mut libc::pollfd { fd: 0, events: 0, revents: 0 }, 1, 60_000);
            libc::_exit(0);
        }
    }
}
