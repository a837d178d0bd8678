//! What a reduction must give, one element at a time, straight from the rules for numbers.
//!
//! Only the names of types and operators are shared with the library.

mod compression;
mod format;
mod norm;
mod routing;
mod tolerance;

pub use compression::Bound;
pub use format::Format;
pub use norm::Norm;
pub use routing::Arrivals;
pub use tolerance::{Estimate, Tolerance};
use wccl::{DataType, Operator};

/// The inputs of one output element, each as bits in the low end of a `u64`.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    pub data_type: DataType,
    pub operator: Operator,
    /// One value per rank, in rank order. With none the result is zero.
    pub values: &'a [u64],
    /// One factor per rank, for a premultiplied sum.
    pub scalars: &'a [u64],
    pub bias: Option<u64>,
}

impl Reduction<'_> {
    /// The bits of the fold in rank order. Any NaN stands for every NaN.
    pub fn in_rank_order(&self) -> u64 {
        match Format::of(self.data_type) {
            _ if self.values.is_empty() => 0,
            Some(format) => self.fold_floats(format),
            None => self.fold_integers(),
        }
    }

    fn fold_integers(&self) -> u64 {
        let unused = 128 - 8 * self.data_type.size() as u32;
        let signed = matches!(self.data_type, DataType::I8 | DataType::I32 | DataType::I64);
        let wrap = |value: i128| match signed {
            true => value << unused >> unused,
            false => ((value as u128) << unused >> unused) as i128,
        };
        let combine = |left: i128, right: i128| match self.operator {
            Operator::Prod => wrap(left.wrapping_mul(right)),
            Operator::Min => left.min(right),
            Operator::Max => left.max(right),
            Operator::Sum | Operator::Avg | Operator::PreMulSum => wrap(left + right),
            other => unreachable!("the oracle lacks {other}"),
        };
        let terms = self.values.iter().enumerate().map(|(rank, &value)| match self.operator {
            Operator::PreMulSum => wrap(value.wrapping_mul(self.scalars[rank]).into()),
            _ => wrap(value.into()),
        });
        let mut result = terms.reduce(combine).unwrap_or_default();
        if self.operator == Operator::Avg {
            result /= self.values.len() as i128;
        }
        if let Some(bias) = self.bias {
            result = combine(result, wrap(bias.into()));
        }
        ((result as u128) << unused >> unused) as u64
    }

    fn fold_floats(&self, format: Format) -> u64 {
        // One `f64` operation on `f32` values, rounded to `f32`, is the `f32` operation.
        let accumulate = |value: f64| if format.is_double() { value } else { value as f32 as f64 };
        let combine =
            |left: f64, right: f64| accumulate(combine_floats(self.operator, left, right));
        let terms = self.values.iter().enumerate().map(|(rank, &value)| match self.operator {
            Operator::PreMulSum => {
                accumulate(format.decode(value) * format.decode(self.scalars[rank]))
            }
            _ => format.decode(value),
        });
        let folded = terms.reduce(combine).unwrap_or_default();
        let rounded = match (self.operator, self.values) {
            (Operator::PreMulSum, _) => format.encode(folded),
            (Operator::Avg, all) => format.encode(accumulate(folded / all.len() as f64)),
            // With nothing to compute it is a copy, so an fp8 infinity is not clamped.
            (_, &[only]) => only,
            _ => format.encode(folded),
        };
        self.bias.map_or(rounded, |bias| {
            format.encode(combine(format.decode(rounded), format.decode(bias)))
        })
    }
}

fn combine_floats(operator: Operator, left: f64, right: f64) -> f64 {
    match operator {
        Operator::Sum | Operator::Avg | Operator::PreMulSum => left + right,
        Operator::Prod => left * right,
        _ if left.is_nan() => right,
        _ if right.is_nan() => left,
        Operator::Min => std::cmp::min_by(left, right, f64::total_cmp),
        Operator::Max => std::cmp::max_by(left, right, f64::total_cmp),
        other => unreachable!("the oracle lacks {other}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use DataType::*;
    use Operator::*;

    fn fold(data_type: DataType, operator: Operator, values: &[u64]) -> u64 {
        Reduction { data_type, operator, values, scalars: &[], bias: None }.in_rank_order()
    }

    #[test]
    fn integers_wrap_and_averages_truncate() {
        assert_eq!(fold(U8, Sum, &[200, 100]), 44);
        assert_eq!(fold(I8, Avg, &[100, 101]), -27_i8 as u8 as u64);
        assert_eq!(fold(I8, Min, &[0x80, 1]), 0x80);
        assert_eq!(fold(U8, Min, &[0x80, 1]), 1);
        assert_eq!(fold(U64, Prod, &[u64::MAX, u64::MAX]), 1);
    }

    #[test]
    fn narrow_floats_round_once() {
        // 256 + 1 + 1 stays 256 if each step is rounded to bf16.
        assert_eq!(fold(Bf16, Sum, &[0x4380, 0x3f80, 0x3f80]), 0x4381);
        assert_eq!(fold(F8E4M3, Sum, &[0x7e, 0x7e]), 0x7e);
    }

    #[test]
    fn bias_joins_after_the_rounding() {
        let (values, bias) = (&[0x4380, 0x3f80], Some(0x3f80));
        let sum = Reduction { data_type: Bf16, operator: Sum, values, scalars: &[], bias };
        assert_eq!(sum.in_rank_order(), 0x4380);
    }

    #[test]
    fn min_and_max_order_zeros_and_pass_over_nan() {
        assert_eq!(fold(F16, Min, &[0, 0x8000, 0x7e00]), 0x8000);
        assert_eq!(fold(F16, Max, &[0x7e00, 0x8000, 0]), 0);
        assert_eq!(fold(F16, Max, &[0x7e00, 0xfe00]), 0x7fff);
    }
}
