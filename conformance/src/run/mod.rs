//! The `wccl-conformance` program: a supervisor that outlives whatever the library does.

mod crew;
mod files;
mod options;
mod peers;
mod protocol;
mod report;
mod results;
mod worker;

use crate::matrix::Case;
use crate::random::mix;
use crate::suite::verdict::{Outcome, Verdict};
use clap::Parser;
use crew::Crew;
use options::{Options, Setup};
use peers::Peers;
use report::Report;
use std::io::Write;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// After this many breaks, the other cases of that operation and mode are given up.
const BREAKS_PER_KIND: usize = 2;
/// After this many, all that is left for the communicator is.
const BREAKS_PER_COMMUNICATOR: usize = 8;

/// Runs the program.
pub fn main() -> ExitCode {
    wccl::limits::report_limits("wccl-conformance", 2);
    let options = Options::parse();
    let passed = options.setup().and_then(|setup| match options.worker {
        Some(only_rank) => worker::work(&options, &setup, only_rank).map(|()| true),
        None => supervise(&options, &setup),
    });
    ExitCode::from(passed.map_or_else(
        |message| {
            wccl::progress::erase();
            eprintln!("wccl-conformance: {message}");
            2
        },
        |passed| u8::from(!passed),
    ))
}

fn supervise(options: &Options, setup: &Setup) -> Result<bool, String> {
    let matrix = setup.scope.cases();
    let chosen = Vec::from_iter((0..matrix.len()).filter(|&number| {
        mix(options.seed, number as u64).is_multiple_of(options.sample)
            && options.max_count.is_none_or(|most| matrix[number].work.count <= most)
            && options.filter.as_ref().is_none_or(|filter| matrix[number].matches(filter))
    }));
    if chosen.is_empty() {
        return Err("no case is left; --list shows the names, and --full has more".into());
    } else if options.list {
        // A closed pipe only means that the reader has seen enough.
        let _ = chosen.iter().try_for_each(|&it| writeln!(std::io::stdout(), "{}", matrix[it]));
        return Ok(true);
    }
    let mut report = Report::new(options, setup, chosen.len())?;
    let peers = Peers::join(setup)?;
    let communicator = |number: usize| (matrix[number].ranks, matrix[number].setting);
    for numbers in chosen.chunk_by(|&a, &b| communicator(a) == communicator(b)) {
        let start = Instant::now();
        run_communicator(options, setup, &peers, &matrix, numbers, &mut report)?;
        report.communicator_done(&matrix[numbers[0]], numbers.len(), start.elapsed());
    }
    report.finish()
}

/// Runs cases that share a communicator, with new ranks after each one that breaks.
fn run_communicator(
    options: &Options,
    setup: &Setup,
    peers: &Peers,
    matrix: &[Case],
    numbers: &[usize],
    report: &mut Report,
) -> Result<(), String> {
    let kind = |number: usize| (matrix[number].work.operation, matrix[number].mode);
    let (mut pending, mut broken) = (numbers.to_vec(), Vec::new());
    while let Some(&first) = pending.first() {
        report.starting(format_args!("{} ranks are starting", matrix[first].ranks));
        let mut crew = Crew::start(options, setup, peers, &matrix[first], &pending)?;
        let (mut done, mut cannot_join) = (0, false);
        for &number in &pending {
            report.starting(format_args!("{}", matrix[number]));
            let outcome = peers.merge(crew.next(Duration::from_secs(options.timeout.into())))?;
            let broke = outcome.verdict == Verdict::Broke;
            cannot_join = outcome.message.starts_with(worker::JOINING);
            report.record(matrix[number], outcome);
            done += 1;
            if broke {
                broken.push(kind(number));
                break;
            }
        }
        pending.drain(..done);
        let hopeless = cannot_join || broken.len() >= BREAKS_PER_COMMUNICATOR;
        let breaks = |number| broken.iter().filter(|&&it| it == kind(number)).count();
        for number in pending.extract_if(.., |&mut it| hopeless || breaks(it) >= BREAKS_PER_KIND) {
            report.record(matrix[number], Outcome::new(Verdict::NotRun, "cases like it broke"));
        }
    }
    Ok(())
}
