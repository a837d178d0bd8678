//! Compares what a library left in a rank's memory with the oracle.

use super::compressed;
use super::norm;
use super::step::{Output, PERIOD, Step};
use super::verdict::Verdict;
use super::written::Written;
use crate::oracle::{Bound, Estimate, Format, Tolerance};
use std::ops::Range;
use wccl::DataType;

/// What a library promises about reductions of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// The bits of the oracle.
    RankOrder,
    /// A fold in some order, rounded at each hop.
    AnyOrder,
}

/// What was seen in memory that is not wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Finding {
    pub verdict: Verdict,
    /// The worst distance from the `f64` result, in [`Estimate::unit`]s.
    pub error: f64,
}

/// One period of an output.
struct Pattern {
    output: Output,
    bytes: Vec<u8>,
    /// Empty where nothing is rounded.
    estimates: Vec<Estimate>,
}

/// What one round of a step must leave, worked out once for all libraries.
pub struct Expected<'a> {
    step: &'a Step,
    round: u64,
    scalars: Vec<u64>,
    patterns: Vec<Pattern>,
    /// In their place, what a norm makes of them, or what a routed call leaves.
    written: Vec<Written>,
    /// If the sum may have been compressed, this takes the place of the patterns' bits.
    bound: Option<Bound>,
}

impl Finding {
    pub fn merge(&mut self, other: Self) {
        *self =
            Self { verdict: self.verdict.max(other.verdict), error: self.error.max(other.error) };
    }
}

impl<'a> Expected<'a> {
    pub fn new(step: &'a Step, round: u64, fp8: DataType, bound: Option<Bound>) -> Self {
        let scalars: Vec<_> = (0..step.seat.size).map(|rank| step.scalar_of(rank)).collect();
        let (size, mut values) = (step.work.data_type.size(), Vec::new());
        let pattern = |output: Output| {
            let (mut bytes, mut estimates) = (Vec::new(), Vec::new());
            for index in 0..output.len.min(PERIOD) {
                let reduction = step.reduction(round, &output, index, &scalars, &mut values);
                let bits = match step.work.operator {
                    None => reduction.values[0],
                    Some(_) => {
                        estimates.extend(reduction.estimate());
                        reduction.in_rank_order()
                    }
                };
                bytes.extend_from_slice(&bits.to_le_bytes()[..size]);
            }
            Pattern { output, bytes, estimates }
        };
        let mut patterns =
            Vec::from_iter(step.outputs().into_iter().filter(|it| it.len > 0).map(pattern));
        let mut written = patterns.pop_if(|_| step.work.width > 0).map_or(Vec::new(), |sums| {
            norm::expected(step, round, &Vec::from_iter(sums.bytes.chunks(size).map(bits_of)), fp8)
        });
        if step.work.routes.is_some() {
            written = step.expected_routed(round);
        }
        Self { step, round, scalars, patterns, written, bound }
    }

    /// Judges the outputs in `after`, and checks that the rest of the span is as in `before`.
    pub fn judge(&self, promise: Promise, before: &[u8], after: &[u8]) -> Result<Finding, String> {
        let (mut finding, mut checked) = (Finding::default(), self.step.span.start);
        for pattern in &self.patterns {
            let start = pattern.output.offset;
            untouched(self.step, checked..start, before, after)?;
            checked = start + pattern.output.len * self.step.work.data_type.size();
            if let Some(bound) = self.bound {
                let found = Vec::from_iter(
                    after[start..checked].chunks(self.step.work.data_type.size()).map(bits_of),
                );
                compressed::judge(bound, self.step, self.round, &pattern.output, &found)?;
                finding.verdict = Verdict::Bounded;
                continue;
            }
            let mut previous: &[u8] = &[];
            for (number, chunk) in after[start..checked].chunks(pattern.bytes.len()).enumerate() {
                let measures = number == 0 && !pattern.estimates.is_empty();
                if measures || !(pattern.bytes.starts_with(chunk) || previous.starts_with(chunk)) {
                    finding.merge(self.judge_period(promise, pattern, number * PERIOD, chunk)?);
                }
                previous = chunk;
            }
        }
        for written in &self.written {
            untouched(self.step, checked..written.offset, before, after)?;
            checked = written.offset + written.bytes();
            let found = after[written.offset..checked].chunks(written.data_type.size());
            written.judge(found.map(bits_of)).map_err(|what| match self.step.work.routes {
                Some(_) => format!("{what}; {:?}", self.step.routed()),
                None => format!("{what}; {:?}", self.step.norm()),
            })?;
        }
        untouched(self.step, checked..self.step.span.end, before, after)?;
        Ok(finding)
    }

    fn judge_period(
        &self,
        promise: Promise,
        pattern: &Pattern,
        first: usize,
        chunk: &[u8],
    ) -> Result<Finding, String> {
        let work = self.step.work;
        let format = work.operator.and(Format::of(work.data_type));
        let value = |bits| format.map_or(0.0, |format| format.decode(bits));
        let elements = |bytes| <[u8]>::chunks_exact(bytes, work.data_type.size()).map(bits_of);
        let mut finding = Finding::default();
        for (index, (found, wanted)) in elements(chunk).zip(elements(&pattern.bytes)).enumerate() {
            let same = found == wanted || value(found).is_nan() && value(wanted).is_nan();
            let estimate = pattern.estimates.get(index);
            let distance = estimate.map_or(0.0, |estimate| (value(found) - estimate.value).abs());
            let tolerance = estimate.map_or(Tolerance::Exact, |estimate| estimate.tolerance);
            let verdict = match (tolerance, promise) {
                _ if same => Verdict::Identical,
                (Tolerance::Within(most), Promise::AnyOrder) if distance <= most => {
                    Verdict::Bounded
                }
                (Tolerance::Overflows, Promise::AnyOrder) => Verdict::Overflowed,
                _ => return Err(self.describe(pattern, first + index, found, wanted)),
            };
            let measured = estimate.filter(|_| matches!(tolerance, Tolerance::Within(_)));
            finding
                .merge(Finding { verdict, error: measured.map_or(0.0, |it| distance / it.unit) });
        }
        Ok(finding)
    }

    fn describe(&self, pattern: &Pattern, index: usize, found: u64, wanted: u64) -> String {
        let (step, output, mut values) = (self.step, &pattern.output, Vec::new());
        let show = |bits: u64| match step.work.operator.and(Format::of(step.work.data_type)) {
            Some(format) => format!("{bits:#x} ({:?})", format.decode(bits)),
            None => format!("{bits:#x}"),
        };
        let list = |all: &[u64]| Vec::from_iter(all.iter().map(|&bits| show(bits))).join(", ");
        let inputs = step.reduction(self.round, output, index, &self.scalars, &mut values);
        let mut origin = format!("ranks {:?} gave {}", output.from, list(inputs.values));
        if inputs.operator == wccl::Operator::PreMulSum {
            origin += &format!(" times {}", list(inputs.scalars));
        }
        if let Some(bias) = inputs.bias {
            origin += &format!(" with bias {}", show(bias));
        }
        let element = (output.offset - step.recv) / step.work.data_type.size() + index;
        let (operation, found, wanted) = (step.work.operation, show(found), show(wanted));
        format!("element {element} of {operation} is {found}, not {wanted}; {origin}")
    }
}

/// Checks that nothing was written in this part of a step's span.
pub fn untouched(
    step: &Step,
    part: Range<usize>,
    before: &[u8],
    after: &[u8],
) -> Result<(), String> {
    if before[part.clone()] == after[part.clone()] {
        return Ok(());
    }
    let changed =
        part.clone().find(|&offset| before[offset] != after[offset]).unwrap_or(part.start);
    let from = |buffer: usize| changed as isize - buffer as isize;
    Err(format!(
        "{} wrote outside its output, at byte {} of the receive buffer ({} of the send buffer)",
        step.work.operation,
        from(step.recv),
        from(step.send)
    ))
}

fn bits_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}
