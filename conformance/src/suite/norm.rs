//! Compares what a fused norm left in a rank's memory with the oracle.

use super::step::{NormChoices, Step};
use super::written::Written;
use crate::oracle::{Format, Norm};
use wccl::{DataType, Role};

/// In the order of their offsets. The `sums` repeat.
pub fn expected(step: &Step, round: u64, sums: &[u64], fp8: DataType) -> Vec<Written> {
    let (work, size) = (step.work, step.seat.size);
    let NormChoices { has_residual, quantises, epsilon, weight_offset } = step.norm();
    let format = |data_type| Format::of(data_type).expect("a norm is of floats");
    let inputs = |buffer, count| Vec::from_iter((0..count).map(|at| step.input(round, buffer, at)));
    let weight = &inputs(2 * size, work.width);
    let norm = Norm { format: format(work.data_type), weight, epsilon, weight_offset };
    let mut added = sums.to_vec();
    if has_residual {
        added = norm.add(sums, &inputs(size + step.seat.rank, sums.len()));
    }
    let added = Vec::from_iter(added.into_iter().cycle().take(work.count));
    let (mut output, mut scales) = (Vec::new(), Vec::new());
    for mut row in added.chunks(work.width).map(|row| norm.apply(row)) {
        if quantises {
            let scale;
            (scale, row) = norm.quantise(&row, format(fp8));
            scales.push(scale.to_bits().into());
        }
        output.extend(row);
    }
    vec![
        Written::computed(
            Role::Output,
            step.recv,
            if quantises { fp8 } else { work.data_type },
            output,
        ),
        Written::computed(
            Role::Residual,
            step.bias,
            work.data_type,
            if has_residual { added } else { vec![] },
        ),
        Written::computed(Role::Scales, step.scales, DataType::F32, scales),
    ]
}
