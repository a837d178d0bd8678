//! Compares what a fused norm left in a rank's memory with the oracle.

use super::step::{NormChoices, Step};
use crate::oracle::{Format, Norm};
use wccl::DataType;

/// One buffer that the call writes.
pub struct Written {
    name: &'static str,
    pub offset: usize,
    data_type: DataType,
    codes: Vec<u64>,
}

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
    let written = |name, offset, data_type, codes| Written { name, offset, data_type, codes };
    vec![
        written("output", step.recv, if quantises { fp8 } else { work.data_type }, output),
        written("residual", step.bias, work.data_type, if has_residual { added } else { vec![] }),
        written("scales", step.scales, DataType::F32, scales),
    ]
}

impl Written {
    pub fn bytes(&self) -> usize {
        self.codes.len() * self.data_type.size()
    }

    pub fn judge(&self, step: &Step, found: impl Iterator<Item = u64>) -> Result<(), String> {
        let format = Format::of(self.data_type).expect("a norm is of floats");
        let is_nan = |code| format.decode(code).is_nan();
        let mut pairs = found.zip(self.codes.iter().copied()).enumerate();
        match pairs.find(|&(_, (one, other))| one != other && !(is_nan(one) && is_nan(other))) {
            None => Ok(()),
            Some((index, (found, wanted))) => Err(format!(
                "element {index} of the norm's {} is {found:#x}, not {wanted:#x}; {:?}",
                self.name,
                step.norm()
            )),
        }
    }

    pub fn element_bytes(&self) -> usize {
        self.data_type.size()
    }
}
