//! Runs cases on one rank, through the library and then through the reference.

use super::bench::Bench;
use super::compressed::Compressing;
use super::contestant::Contestant;
use super::judge::{Expected, Promise};
use super::script;
use super::step::Step;
use super::verdict::{Outcome, Verdict};
use crate::matrix::{Case, Mode, Work};
use crate::oracle::Bound;
use crate::random::digest;
use wccl::{DataType, Operation};

pub struct Rank {
    pub bench: Bench,
    pub library: Contestant,
    pub reference: Option<Contestant>,
    pub seed: u64,
    /// Whether the ABI's fp8 codes mean the FNUZ types on this GPU.
    pub fp8_is_fnuz: bool,
    pub compressing: Option<Compressing>,
}

impl Rank {
    /// An error means that the ranks are out of step.
    pub fn run(&mut self, case: &Case) -> Result<Outcome, String> {
        if !self.library.whole.supports(case.work.operation) {
            return Ok(Outcome::new(Verdict::Skipped, "the library lacks this function"));
        }
        let data_type = match case.work.data_type {
            DataType::F8E4M3 if self.fp8_is_fnuz => DataType::F8E4M3Fnuz,
            DataType::F8E5M2 if self.fp8_is_fnuz => DataType::F8E5M2Fnuz,
            other => other,
        };
        let case = Case { work: Work { data_type, ..case.work }, ..*case };
        let steps = script::steps(&case, self.bench.seat, self.seed);
        if case.work.operation.row().norms && steps.iter().any(|step| self.bound(step).is_some()) {
            return Ok(Outcome::new(
                Verdict::Skipped,
                "WCCL_COMPRESS changes the sums of this norm",
            ));
        }
        let fp8 = self.bench.device.fp8();
        let rounds: Vec<Vec<_>> = (0..if case.mode == Mode::Graph { 3 } else { 1 })
            .map(|round| {
                steps.iter().map(|step| Expected::new(step, round, fp8, self.bound(step))).collect()
            })
            .collect();

        let trial = self.library.run(&mut self.bench, case.mode, &steps, &rounds)?;
        let mut outcome = Outcome::new(trial.finding.verdict, trial.wrong.unwrap_or_default());
        outcome.error = trial.finding.error;
        outcome.digest = self.shared_digest(&case, &steps);

        let takes_part = |reference: &&mut Contestant| {
            case.is_defined_by_nccl() && reference.whole.supports(case.work.operation)
        };
        if let Some(reference) = self.reference.as_mut().filter(takes_part) {
            let blame = |message| format!("in the reference: {message}");
            let trial =
                reference.run(&mut self.bench, case.mode, &steps, &rounds).map_err(blame)?;
            let message = trial.wrong.map(blame).unwrap_or_default();
            let reference_error = Some(trial.finding.error);
            outcome
                .merge(Outcome { reference_error, ..Outcome::new(trial.finding.verdict, message) });
        }
        Ok(outcome)
    }

    fn bound(&self, step: &Step) -> Option<Bound> {
        self.compressing?.bound(step)
    }

    /// wccl's ring has no fixed order, and compression loses bits. Every rank still gets the same.
    fn shared_digest(&self, case: &Case, steps: &[Step]) -> Option<u64> {
        let is_ring = self.library.is_wccl && self.library.promise == Promise::AnyOrder;
        let is_shared = case.work.operation == Operation::AllReduce && case.mode != Mode::Split;
        let step = steps.iter().find(|step| is_shared && step.work == case.work);
        let step = step.filter(|step| is_ring || self.bound(step).is_some())?;
        let bytes = case.work.count * case.work.data_type.size();
        Some(digest(0, &self.bench.after[step.recv..][..bytes]))
    }

    pub fn close(self) -> Result<(), String> {
        for contestant in [self.library].into_iter().chain(self.reference) {
            self.bench.meet();
            contestant.close()?;
        }
        Ok(())
    }
}
