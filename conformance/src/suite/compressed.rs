//! Holds a sum that may have been compressed to its bound.

use super::step::{Output, Step};
use crate::matrix::parts;
use crate::oracle::{Bound, Format};
use wccl::{Compression, Operation::*, Operator};
use wccl_core::signature::HOT_TYPES;

/// What the communicator was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Compressing {
    pub compression: Compression,
    /// Whether sums may go from rank to rank, as round a ring or between hosts.
    pub has_hops: bool,
}

impl Compressing {
    /// `None` if the step must be exact.
    pub fn bound(self, step: &Step) -> Option<Bound> {
        let (work, ranks) = (step.work, step.seat.size);
        let times = match work.operation {
            AllReduce | AllReduceBias | AllReduceNorm | ReduceScatter if self.has_hops => ranks,
            AllReduce | AllReduceBias | AllReduceNorm => 1,
            ReduceScatter => 0,
            _ => return None,
        };
        let bytes = parts(work.operation, ranks).0 * work.count * work.data_type.size();
        let applies = work.operator == Some(Operator::Sum)
            && HOT_TYPES.contains(&work.data_type)
            && bytes >= Bound::LEAST_BYTES;
        Bound::new(self.compression, Format::of(work.data_type).filter(|_| applies)?, times)
    }
}

pub fn judge(
    bound: Bound,
    step: &Step,
    round: u64,
    output: &Output,
    found: &[u64],
) -> Result<(), String> {
    let (rank, ranks) = (step.seat.rank, step.seat.size);
    for (start, found) in (0..).step_by(Bound::BLOCK).zip(found.chunks(Bound::BLOCK)) {
        let block = |buffer, first: usize| {
            Vec::from_iter(
                (0..found.len()).map(|index| step.input(round, buffer, first + start + index)),
            )
        };
        let inputs = Vec::from_iter(output.from.clone().map(|from| block(from, output.first)));
        let bias = (step.work.operation == AllReduceBias).then(|| block(ranks + rank, 0));
        bound.judge(&inputs, bias.as_deref(), found).map_err(|(index, what)| {
            format!("element {} of the compressed {} is {what}", start + index, step.work.operation)
        })?;
    }
    Ok(())
}
