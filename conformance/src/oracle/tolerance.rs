//! How far a library may be from the true value if it folds in any order and rounds at each hop.

use super::{Format, Reduction};
use wccl::Operator;

/// What holds for every order of folding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    /// Every order gives the same bits.
    Exact,
    /// Every order ends within this distance of the true value.
    Within(f64),
    /// Some order overflows on the way, so orders do not agree.
    Overflows,
}

/// The true value of a floating-point sum or product, and what rounding can do to it.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The result in `f64`.
    pub value: f64,
    /// The error of one rounding at the size of the terms. Errors are reported in this unit.
    pub unit: f64,
    pub tolerance: Tolerance,
}

/// The size of a fold, in the terms of the usual forward error analysis.
struct Growth {
    value: f64,
    /// Rounding errors are relative to this.
    scale: f64,
    /// No partial result is larger.
    peak: f64,
    /// An error from underflow is multiplied by at most this afterwards.
    gain: f64,
    exact: bool,
}

impl Reduction<'_> {
    /// `None` where nothing is rounded: integers, min and max.
    pub fn estimate(&self) -> Option<Estimate> {
        let format = Format::of(self.data_type)?;
        let (growth, roundings) = match self.operator {
            Operator::Min | Operator::Max => return None,
            Operator::Prod => (self.product(format), self.values.len()),
            // A scaled sum also rounds each term, and NCCL's average rounds 1/n first.
            _ => (self.sum(format), self.values.len() + 2),
        };
        let unit_roundoff = format.unit_roundoff();
        // The second term covers this estimate's own roundings.
        let per_step = unit_roundoff + f64::EPSILON / 2.0;
        let relative = (roundings as f64 * per_step.ln_1p()).exp_m1();
        let underflow = roundings as f64 * format.decode(1) * growth.gain * (1.0 + relative);
        let has_nan = self.inputs(format).any(f64::is_nan);
        let has_infinity = self.inputs(format).any(f64::is_infinite);
        let overflows = growth.peak * (1.0 + relative) >= format.decode(format.largest());
        // Once clamped, an infinity is a number; and a product may underflow before it meets one.
        let loses_infinity = has_infinity && (format.clamps() || self.operator == Operator::Prod);
        let tolerance = if has_nan || growth.exact {
            Tolerance::Exact
        } else if overflows || loses_infinity {
            Tolerance::Overflows
        } else if has_infinity {
            Tolerance::Exact
        } else {
            Tolerance::Within(relative * growth.scale + underflow)
        };
        let unit = (unit_roundoff * growth.scale).max(format.decode(1) * growth.gain);
        Some(Estimate { value: growth.value, unit, tolerance })
    }

    fn inputs(&self, format: Format) -> impl Iterator<Item = f64> {
        self.values.iter().copied().chain(self.bias).map(move |code| format.decode(code))
    }

    fn sum(&self, format: Format) -> Growth {
        let ranks = self.values.len();
        let divisor = if self.operator == Operator::Avg { ranks as f64 } else { 1.0 };
        let (mut value, mut scale, mut peak, mut whole) = (0.0, 0.0, 0.0, true);
        for (rank, input) in self.inputs(format).enumerate() {
            let (factor, divisor) = match self.operator {
                _ if rank == ranks => (1.0, 1.0),
                Operator::PreMulSum => (format.decode(self.scalars[rank]), 1.0),
                _ => (1.0, divisor),
            };
            let term = input * factor;
            value += term / divisor;
            scale += term.abs() / divisor;
            peak += if input.is_finite() { term.abs() } else { 0.0 };
            whole &= [input, factor].iter().all(|&number| number == f64::from(number as i32));
        }
        // Whole multiples of 1/divisor add exactly while their total fits the significand.
        let exact = whole
            && (divisor as u64).is_power_of_two()
            && 1.0 / divisor >= format.decode(1)
            && scale * divisor * format.unit_roundoff() <= 1.0;
        Growth { value, scale, peak, gain: 1.0, exact }
    }

    fn product(&self, format: Format) -> Growth {
        let (mut value, mut peak, mut trough, mut powers_of_two) = (1.0, 1.0, 1.0, true);
        for input in self.inputs(format) {
            value *= input;
            peak *= input.abs().max(1.0);
            trough *= input.abs().min(1.0);
            powers_of_two &= input.to_bits() << 12 == 0;
        }
        let in_range = peak <= format.decode(format.largest()) && trough >= format.decode(1);
        Growth { value, scale: value.abs(), peak, gain: peak, exact: powers_of_two && in_range }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Values;
    use wccl::DataType;

    /// Folds backwards and rounds at every hop, as unlike the oracle as a library can be.
    fn hop_by_hop(format: Format, operator: Operator, values: &[u64]) -> u64 {
        let round = |value| format.decode(format.encode(value));
        let share = if operator == Operator::Avg { round(1.0 / values.len() as f64) } else { 1.0 };
        let terms = values.iter().rev().map(|&code| round(format.decode(code) * share));
        let folded = terms.reduce(|a, b| round(super::super::combine_floats(operator, a, b)));
        format.encode(folded.unwrap())
    }

    #[test]
    fn another_order_stays_within_the_tolerance() {
        let mut exact = 0;
        for &data_type in DataType::ALL.iter().filter(|data_type| data_type.is_float()) {
            let format = Format::of(data_type).unwrap();
            for seed in 0..9000 {
                let operator = [Operator::Sum, Operator::Prod, Operator::Avg][seed % 3];
                let kind = Values::ALL[seed / 3 % 3];
                let values: Vec<_> = (0..2 + seed % 7)
                    .map(|rank| kind.draw(data_type, operator, (seed * 8 + rank) as u64))
                    .collect();
                let reduction =
                    Reduction { data_type, operator, values: &values, scalars: &[], bias: None };
                let estimate = reduction.estimate().unwrap();
                let ours = format.decode(reduction.in_rank_order());
                let theirs = format.decode(hop_by_hop(format, operator, &values));
                let holds = match estimate.tolerance {
                    Tolerance::Exact => {
                        format.encode(ours) == format.encode(theirs) || ours.is_nan()
                    }
                    Tolerance::Within(bound) => {
                        [ours, theirs].iter().all(|value| (value - estimate.value).abs() <= bound)
                    }
                    Tolerance::Overflows => true,
                };
                assert!(
                    holds,
                    "{data_type} {operator} {values:x?}: {ours}, {theirs}, {estimate:?}"
                );
                exact +=
                    usize::from(kind == Values::Exact && estimate.tolerance == Tolerance::Exact);
            }
        }
        assert!(exact > 8 * 2000, "only {exact} of the inputs made to be exact count as exact");
    }
}
