//! The finished cases, and their totals.

use crate::matrix::Case;
use crate::suite::verdict::{Outcome, Verdict};
use std::time::Instant;
use wccl::DataType;

pub struct Results {
    pub library: String,
    pub reference: Option<String>,
    pub backend: wccl::Backend,
    pub seed: u64,
    pub started: Instant,
    pub cases: Vec<(Case, Outcome)>,
    /// The command that reruns a case, less the case.
    pub command: String,
}

impl Results {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.cases.iter().filter(|(_, outcome)| outcome.verdict == verdict).count()
    }

    pub fn rerun(&self, case: &Case) -> String {
        format!("{} --ranks {} --filter {case}", self.command, case.ranks)
    }

    /// The worst error of the library and of the reference, over the cases that both ran.
    fn errors(&self, data_type: DataType) -> (f64, f64) {
        let cases = self.cases.iter().filter(|(case, outcome)| {
            case.work.data_type == data_type
                && outcome.reference_error.is_some() == self.reference.is_some()
        });
        cases.fold((0.0, 0.0), |(ours, theirs): (f64, f64), (_, outcome)| {
            (ours.max(outcome.error), theirs.max(outcome.reference_error.unwrap_or(0.0)))
        })
    }

    pub fn summary(&self) -> String {
        let mut text = String::new();
        for &data_type in DataType::ALL {
            let (ours, theirs) = self.errors(data_type);
            if ours + theirs > 0.0 {
                let theirs = self.reference.as_ref().map(|_| format!("  reference {theirs:5.2}"));
                text +=
                    &format!("  {data_type:11} library {ours:5.2}{}\n", theirs.unwrap_or_default());
            }
        }
        if !text.is_empty() {
            text.insert_str(0, "worst error against f64, in roundings at the size of the terms:\n");
        }
        if self.reference.is_some() {
            let both = self.cases.iter().filter(|(_, outcome)| outcome.reference_error.is_some());
            text += &format!("{} cases also ran on the reference\n", both.count());
        }
        let counts =
            Verdict::ALL.map(|verdict| format!("{} {}", self.count(verdict), verdict.name()));
        let seconds = self.started.elapsed().as_secs_f64();
        text + &format!("{} cases in {seconds:.1} s: {}", self.cases.len(), counts.join(", "))
    }
}
