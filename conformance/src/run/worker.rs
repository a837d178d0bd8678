//! The process that holds ranks. The supervisor replaces it after a crash or a hang.

use super::options::{Options, Setup};
use super::protocol::{Said, join_numbers, split_numbers};
use crate::matrix::{Case, Setting, Subject};
use crate::suite::bench::{Bench, arena_bytes};
use crate::suite::compressed::Compressing;
use crate::suite::contestant::Contestant;
use crate::suite::endpoint::Endpoint;
use crate::suite::judge::Promise;
use crate::suite::native::NativeEndpoint;
use crate::suite::rank::Rank;
use crate::suite::step::Seat;
use crate::suite::text;
use crate::suite::verdict::{Outcome, Verdict};
use std::io::{Write, stdin, stdout};
use std::sync::{Arc, Barrier};
use std::time::Instant;
use wccl::{Algorithm, DataType, Device};
use wccl_core::descriptor::MAX_PORTS;
use wccl_nccl_loader::{Communicator, Library};

/// How the message of a case starts when its communicator could not be made.
pub const JOINING: &str = "joining";

/// Runs one rank, or all of them as threads, until the supervisor closes the input.
pub fn work(options: &Options, setup: &Setup, only_rank: Option<usize>) -> Result<(), String> {
    let matrix = setup.scope.cases();
    let cases = Vec::from_iter(split_numbers::<usize>(&read_line()).iter().map(|&it| matrix[it]));
    let size = cases.first().ok_or("a worker needs its cases on the standard input")?.ranks;
    let ranks = only_rank.map_or(0..size, |rank| rank..rank + 1);
    let reference = setup.reference.filter(|_| cases[0].setting == Setting::default());

    let devices = Device::count(setup.scope.backend).map_err(text)?.max(1);
    let (bytes, here) = (arena_bytes(&cases), Arc::new(Barrier::new(ranks.len())));
    let mut benches = Vec::new();
    for rank in ranks.clone() {
        let index = setup.launcher.as_ref().map_or(rank, |launcher| launcher.local_rank) % devices;
        let device = Device::open(setup.scope.backend, index).map_err(text)?;
        benches.push(Bench::new(Seat { rank, size }, device, bytes, here.clone()).map_err(text)?);
    }
    if ranks.start == 0 {
        benches[0].device.make_current().map_err(text)?;
        let id_of = |library: &Library| library.unique_id().map_err(text);
        let mut ids = setup.library.map_or_else(NativeEndpoint::unique_id, id_of)?.to_vec();
        ids.extend(reference.map(id_of).transpose()?.unwrap_or([0; 128]));
        say(&Said::Ids(join_numbers(&ids)));
    }
    let ids: Vec<u8> = split_numbers(&read_line());
    let ids = *<&[_; 2]>::try_from(ids.as_chunks().0).map_err(|_| "rank 0 made no unique id")?;

    std::thread::scope(|scope| {
        for bench in benches {
            let (cases, rank) = (&cases, bench.seat.rank);
            let started = wccl::limits::spawn_in(scope, "rank", move || {
                let ended = join(bench, options, setup, reference, ids)
                    .map_err(|message| format!("{JOINING}: {message}"))
                    .and_then(|joined| run_cases(joined, cases));
                if let Err(message) = ended {
                    report(rank, Outcome::new(Verdict::Broke, message));
                }
            });
            if let Err(error) = started {
                report(rank, Outcome::new(Verdict::Broke, format!("{JOINING}: {error}")));
            }
        }
        read_line();
        // SAFETY: it only ends the process. Exit handlers could wait for a stuck kernel.
        unsafe { libc::_exit(0) }
    })
}

fn join(
    bench: Bench,
    options: &Options,
    setup: &Setup,
    reference: Option<&'static Library>,
    [id, reference_id]: [[u8; 128]; 2],
) -> Result<Rank, String> {
    let (seat, subject) = (bench.seat, setup.scope.subject);
    bench.device.make_current().map_err(text)?;
    let join = |library, id| Communicator::join(library, id, seat.rank, seat.size, None);
    let endpoint: Box<dyn Endpoint> = match setup.library {
        Some(library) => Box::new(join(library, id).map_err(text)?),
        None => Box::new(NativeEndpoint::join(id, seat, &bench.device)?),
    };
    let is_wccl = subject != Subject::Foreign;
    let is_ring = setup.config.algorithm == Some(Algorithm::Ring);
    let promise = if is_wccl && !is_ring { Promise::RankOrder } else { Promise::AnyOrder };
    let library = Contestant::new(endpoint, promise, is_wccl);
    bench.meet();
    let reference = reference
        .map(|library| join(library, reference_id))
        .transpose()
        .map_err(|message| format!("in the reference: {message}"))?
        .map(|endpoint| Contestant::new(Box::new(endpoint), Promise::AnyOrder, false));
    let fnuz = bench.device.fp8() == DataType::F8E4M3Fnuz;
    let fp8_is_fnuz = fnuz && subject != Subject::RustApi;
    let has_hops = is_ring || setup.scope.launched || seat.size > MAX_PORTS;
    let compressing = setup
        .config
        .compress
        .filter(|_| is_wccl)
        .map(|compression| Compressing { compression, has_hops });
    Ok(Rank { bench, library, reference, seed: options.seed, fp8_is_fnuz, compressing })
}

/// Closing is part of the last case, as joining is of the first.
fn run_cases(rank: Rank, cases: &[Case]) -> Result<(), String> {
    // After an error its memory may be in use, so it is left to the end of the process.
    let mut rank = std::mem::ManuallyDrop::new(rank);
    let (number, mut last) = (rank.bench.seat.rank, None);
    for case in cases {
        last.take().into_iter().for_each(|outcome| report(number, outcome));
        let start = Instant::now();
        let outcome = rank.run(case)?;
        last = Some(Outcome { seconds: start.elapsed().as_secs_f64(), ..outcome });
    }
    let closed = std::mem::ManuallyDrop::into_inner(rank).close();
    closed.map_err(|message| format!("closing: {message}"))?;
    last.into_iter().for_each(|outcome| report(number, outcome));
    Ok(())
}

fn report(rank: usize, mut outcome: Outcome) {
    if outcome.verdict >= Verdict::Failed {
        outcome.message += &format!(" (seen by rank {rank})");
    }
    say(&Said::Outcome { rank, outcome });
}

fn say(said: &Said) {
    // If the supervisor is gone, the end of the input stops this process.
    let _ = stdout().write_all(said.to_line().as_bytes());
}

fn read_line() -> String {
    stdin().lines().next().and_then(Result::ok).unwrap_or_default()
}
