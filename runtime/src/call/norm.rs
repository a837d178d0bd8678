//! What makes a fused norm valid.

use wccl_core::{
    descriptor::{MAX_WIDTH, Norm},
    plan::Collective,
    signature::HOT_TYPES,
};

use super::Call;
use crate::{Error, ErrorKind, Operator, Result};

impl Call<'_> {
    /// How many there are. The width is not 0.
    pub(super) fn whole_rows(&self) -> Result<usize> {
        let Self { count, width, .. } = *self;
        match count.is_multiple_of(width) {
            true => Ok(count / width),
            false => {
                Err(self.refuse(format_args!("{count} elements are no whole rows of {width}")))
            }
        }
    }

    /// Whatever does not depend on the buffers.
    pub(crate) fn check_rows(&self) -> Result<()> {
        let Self { operation, data_type, operator, width, epsilon, weight_offset, .. } = *self;
        if !HOT_TYPES.contains(&data_type) || operator != Operator::Sum {
            let message = format_args!(
                "{operation}: it sums f16, bf16 or f32, and this is a {operator} of {data_type}"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let reason = if !(1..=MAX_WIDTH as usize).contains(&width) {
            format!("the width, which is the weight's length, is {width}, not 1 to {MAX_WIDTH}")
        } else if !(epsilon.is_finite() && epsilon >= 0.0) {
            format!("epsilon is {epsilon}, but must be finite and not negative")
        } else if !weight_offset.is_finite() {
            format!("the weight's offset is {weight_offset}")
        } else {
            return self.whole_rows().map(drop);
        };
        Err(self.refuse(reason))
    }

    /// A call that quantises has no output yet: its sums go to spare memory.
    pub(super) fn check_norm(&self) -> Result<Collective> {
        self.check_rows()?;
        let [input, output, _, residual, weight, scales, ..] = self.addresses;
        self.check_apart(0, 1)?;
        let (quantised, output) = if scales != 0 { (output, 0) } else { (0, output) };
        let norm = Norm {
            residual,
            weight,
            scales,
            quantised,
            rows: (self.count / self.width) as u64,
            width: self.width as u32,
            epsilon: self.epsilon.to_bits(),
            weight_offset: self.weight_offset.to_bits(),
            is_fnuz: 0,
        };
        let signature =
            self.operation.signature(self.data_type, self.operator, self.width - 1, self.count);
        Ok(Collective { norm, ..Collective::new(signature, input, output) })
    }
}
