//! What compression may do to a sum, and what it did.

use super::program::{Case, Program::*};
use wccl::{Compression, Operator};
use wccl_core::{packing::LEAST_BYTES, signature::HOT_TYPES};

/// The most by which a result may be off, as a share of the sum of the ranks' largest inputs. It
/// holds for the plan with the most hops, and allows for rounding to bf16. `None` if it is exact.
pub fn error_share(compression: Compression, case: &Case) -> Option<f32> {
    let series = case.series;
    let applies =
        matches!(series.program, AllReduce | AllReduceBias | AllReduceNorm | ReduceScatter)
            && series.operator == Some(Operator::Sum)
            && HOT_TYPES.contains(&series.data_type)
            && case.bytes() as u64 >= LEAST_BYTES;
    let steps = match compression {
        Compression::Int8 if applies => 254.0,
        Compression::Int4 if applies => 14.0,
        _ => return None,
    };
    Some(series.ranks as f32 / steps + 1.0 / 64.0)
}
