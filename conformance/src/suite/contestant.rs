//! One library on one rank, taken through a case.

use super::bench::Bench;
use super::endpoint::{Call, Endpoint};
use super::judge::{Expected, Finding, Promise, untouched};
use super::script::{extent, seat_after_split};
use super::step::Step;
use super::verdict::Verdict;
use crate::matrix::{Fault, Mode};
use wccl::Graph;

/// A library's communicators and memory. What only some cases need is made for the first of them.
pub struct Contestant {
    pub promise: Promise,
    pub is_wccl: bool,
    pub whole: Box<dyn Endpoint>,
    half: Option<Box<dyn Endpoint>>,
    /// Registered memory, and a window.
    regions: [Option<*mut u8>; 2],
}

/// How a case went. Wrong memory leaves the ranks in step, so the case goes on to its end.
#[derive(Default)]
pub struct Trial {
    pub finding: Finding,
    pub wrong: Option<String>,
}

impl Trial {
    fn note(&mut self, result: Result<Finding, String>) {
        match result {
            Ok(finding) => self.finding.merge(finding),
            Err(message) => {
                self.finding.verdict = Verdict::Failed;
                self.wrong.get_or_insert(message);
            }
        }
    }
}

impl Contestant {
    pub fn new(whole: Box<dyn Endpoint>, promise: Promise, is_wccl: bool) -> Self {
        Self { promise, is_wccl, whole, half: None, regions: [None; 2] }
    }

    /// Runs the steps once for each round. After an error the communicator cannot be trusted.
    pub fn run(
        &mut self,
        bench: &mut Bench,
        mode: Mode,
        steps: &[Step],
        rounds: &[Vec<Expected>],
    ) -> Result<Trial, String> {
        let base = self.prepare(bench, mode)?;
        let endpoint = self.half.as_deref().filter(|_| mode == Mode::Split).unwrap_or(&*self.whole);
        let mut batches: Vec<_> = steps.iter().map(|step| Call::all_of(step, base)).collect();
        if mode == Mode::Grouped {
            batches = vec![batches.concat()];
        }
        let issue = |bench: &Bench| {
            batches.iter().enumerate().try_for_each(|(number, calls)| {
                let stream = &bench.streams[if mode == Mode::Streams { number % 2 } else { 0 }];
                // SAFETY: the steps lie in the arena, which outlives the communicator.
                unsafe { endpoint.issue(calls, stream) }.map_err(|refusal| refusal.message)
            })
        };
        let graph = (mode == Mode::Graph).then(|| capture(bench, issue)).transpose()?;
        let mut trial = Trial::default();
        for (round, expected) in rounds.iter().enumerate() {
            bench.upload(base, steps, round as u64)?;
            if let Mode::Refused(fault) = mode {
                trial.note(self.try_bad_argument(bench, &steps[0], base, fault)?);
            }
            bench.meet();
            // A rank that a split leaves alone goes first: NCCL loads a kernel for it on first
            // use, which waits for the other half's kernels and holds up their launches.
            let is_alone = (mode == Mode::Split).then_some(steps[0].seat.size == 1);
            if is_alone == Some(false) {
                bench.meet();
            }
            match graph.as_ref().filter(|_| round % 2 == 0) {
                // SAFETY: the arena and the communicator outlive the graph.
                Some(graph) => unsafe { graph.replay(&bench.streams[0]) }.map_err(super::text)?,
                None => issue(bench)?,
            }
            if is_alone == Some(true) {
                bench.meet();
            }
            bench.download(base, extent(steps))?;
            endpoint.status()?;
            for step in expected {
                trial.note(step.judge(self.promise, &bench.before, &bench.after));
            }
        }
        if graph.is_some() {
            bench.meet();
        }
        Ok(trial)
    }

    /// Makes what the mode needs, and returns its arena.
    fn prepare(&mut self, bench: &Bench, mode: Mode) -> Result<*mut u8, String> {
        match mode {
            Mode::Split if self.half.is_none() => {
                bench.meet();
                let half = self.whole.split(bench.seat.rank % 2, -(bench.seat.rank as i32))?;
                let (found, wanted) = (half.seat()?, seat_after_split(bench.seat));
                if found != wanted {
                    return Err(format!("the split gave {found:?}, not {wanted:?}"));
                }
                self.half = Some(half);
            }
            Mode::Registered | Mode::OneRegistered | Mode::Window => {
                let region = &mut self.regions[usize::from(mode == Mode::Window)];
                if region.is_none() {
                    bench.meet();
                    *region =
                        Some(self.whole.registered(bench.registered_bytes, mode == Mode::Window)?);
                }
                if let Some(base) =
                    region.filter(|_| mode != Mode::OneRegistered || bench.seat.rank == 0)
                {
                    return Ok(base);
                }
            }
            _ => {}
        }
        Ok(bench.arena.as_ptr())
    }

    /// Only the root makes the bad call, so anything that it launches puts the ranks out of step.
    fn try_bad_argument(
        &self,
        bench: &mut Bench,
        step: &Step,
        base: *mut u8,
        fault: Fault,
    ) -> Result<Result<Finding, String>, String> {
        if step.seat.rank != step.root() {
            return Ok(Ok(Finding::default()));
        }
        let (call, words) = Call::spoiled(step, base, fault);
        // SAFETY: the library is meant to refuse the call. If it crashes instead, that is reported.
        let Err(refusal) = (unsafe { self.whole.issue(&[call], &bench.streams[0]) }) else {
            return Err(format!("the call with {fault:?} was accepted"));
        };
        bench.download(base, step.span.end)?;
        let message = refusal.message;
        Ok(if !refusal.invalid_argument {
            Err(format!("{fault:?} is not reported as an invalid argument: {message}"))
        } else if self.is_wccl && !words.iter().any(|word| message.contains(word)) {
            Err(format!("the error for {fault:?} does not name the argument: {message}"))
        } else {
            untouched(step, step.span.clone(), &bench.before, &bench.after)
                .map(|()| Finding::default())
        })
    }

    pub fn close(self) -> Result<(), String> {
        self.half.into_iter().chain([self.whole]).try_for_each(Endpoint::close)
    }
}

fn capture(bench: &Bench, issue: impl Fn(&Bench) -> Result<(), String>) -> Result<Graph, String> {
    bench.meet();
    let record = || issue(bench).map_err(wccl::Error::invalid);
    Graph::capture(&bench.streams[0], record).map_err(|error| format!("capturing: {error}"))
}
