//! What makes a call valid. Nothing is launched before all of it holds.

use std::{fmt, ops::Range};

use wccl_core::{
    plan::Collective,
    signature::{MAX_COUNT, Signature},
};

use super::{Call, Parts, Scalar};
use crate::{DataType, Error, ErrorKind, Operation, Operator, Result};

impl Call<'_> {
    /// How many elements of its input and of its output the call touches on this rank.
    #[inline(always)]
    pub fn extents(&self, rank: usize, size: usize) -> Result<(usize, usize)> {
        let names = match self.operation {
            Operation::AllToAllV => {
                return Ok((
                    self.extent_of("send", self.sent, size)?,
                    self.extent_of("receive", self.received, size)?,
                ));
            }
            Operation::Send | Operation::Recv => Some("peer"),
            other => other.is_rooted().then_some("root"),
        };
        if let Some(name) = names.filter(|_| self.rank >= size) {
            let (given, last) = (self.rank as isize, size.saturating_sub(1));
            return Err(
                self.refuse(format_args!("{name} is {given}, but the ranks are 0 to {last}"))
            );
        }
        let (inputs, outputs) = self.operation.extents(size as u32, rank == self.rank);
        // Judged by the root's extents, so that every rank refuses the same counts.
        let (root_inputs, root_outputs) = self.operation.extents(size as u32, true);
        let most = self.count.checked_mul(root_inputs.max(root_outputs) as usize);
        if most.is_none_or(|most| most as u64 > MAX_COUNT) {
            return Err(
                self.refuse(format_args!("count {} is too large: the size overflows", self.count))
            );
        }
        Ok((self.count * inputs as usize, self.count * outputs as usize))
    }

    fn extent_of(
        &self,
        side: &str,
        Parts { counts, offsets }: Parts,
        size: usize,
    ) -> Result<usize> {
        if counts.len() != size || offsets.len() != size {
            let (counts, offsets) = (counts.len(), offsets.len());
            return Err(self.refuse(format_args!(
                "{counts} {side} counts and {offsets} {side} offsets for {size} ranks"
            )));
        }
        let mut parts =
            counts.iter().zip(offsets).enumerate().filter(|(_, (count, _))| **count > 0);
        parts.try_fold(0, |extent: usize, (rank, (count, offset))| {
            let end = count.checked_add(*offset).filter(|&end| end as u64 <= MAX_COUNT);
            end.map(|end| extent.max(end)).ok_or_else(|| {
                self.refuse(format_args!("the {side} count and offset for rank {rank} overflow"))
            })
        })
    }

    /// The call as the planner takes it.
    #[inline]
    pub(crate) fn check(&self, rank: usize, size: usize) -> Result<Collective> {
        let (inputs, outputs) = self.extents(rank, size)?;
        let input = self.buffer("the input (send) buffer", self.input, inputs)?;
        let output = self.buffer("the output (receive) buffer", self.output, outputs)?;
        self.check_overlap(&input, &output, rank)?;
        if self.operation == Operation::AllReduceBias {
            let bias = self.buffer("the bias", self.bias, outputs)?;
            if overlap(&bias, &output) && bias != output {
                return Err(self.refuse("the bias overlaps part of the output"));
            }
        }
        let signature = self.signature()?;
        let (scalar, scalar_address) = match self.scalar {
            _ if signature.operator != Operator::PreMulSum => (0, 0),
            None => return Err(self.refuse("the operator premulsum needs a scalar")),
            Some(Scalar::Bits(bits)) => (bits & u64::MAX >> (64 - 8 * self.data_type.size()), 0),
            Some(Scalar::At(address)) => (0, self.buffer("the scalar", address, 1)?.start),
        };
        let Self { input, output, bias, .. } = *self;
        Ok(Collective { signature, input, output, bias, scalar, scalar_address })
    }

    #[inline]
    fn signature(&self) -> Result<Signature> {
        let Self { operation, data_type, operator, .. } = *self;
        if matches!(operation, Operation::Scan | Operation::ExclusiveScan)
            && operator != Operator::Sum
        {
            let message =
                format_args!("{operation}: the operator is {operator}, but a scan only sums");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let has_count = !matches!(operation, Operation::Barrier | Operation::AllToAllV);
        Ok(Signature {
            sequence: 0,
            operation,
            data_type: if operation == Operation::Barrier { DataType::U8 } else { data_type },
            operator: if operation.reduces() { operator } else { Operator::Sum },
            root: if operation.is_rooted() { self.rank as u32 } else { 0 },
            count: if has_count { self.count as u64 } else { 0 },
        })
    }

    #[inline(always)]
    fn buffer(&self, name: &str, start: u64, elements: usize) -> Result<Range<u64>> {
        let (data_type, size) = (self.data_type, self.data_type.size() as u64);
        match start.checked_add(elements as u64 * size) {
            _ if elements == 0 => Ok(0..0),
            _ if start == 0 => Err(self.refuse(format_args!("{name} is null"))),
            _ if start & (size - 1) != 0 => {
                Err(self
                    .refuse(format_args!("{name} at {start:#x} is not aligned for {data_type}")))
            }
            None => {
                Err(self.refuse(format_args!("{name} at {start:#x} overflows the address space")))
            }
            Some(end) => Ok(start..end),
        }
    }

    #[inline]
    fn check_overlap(&self, input: &Range<u64>, output: &Range<u64>, rank: usize) -> Result<()> {
        let own_part = || (rank * self.count * self.data_type.size()) as u64;
        let fine = match self.operation {
            _ if !overlap(input, output) => true,
            // Its parts may interleave, and are checked as transfers.
            Operation::AllToAllV => true,
            Operation::AllGather | Operation::Gather => input.start == output.start + own_part(),
            Operation::ReduceScatter | Operation::Scatter => {
                output.start == input.start + own_part()
            }
            _ => input.start == output.start,
        };
        match fine {
            true => Ok(()),
            false => {
                Err(self.refuse("the input and the output overlap, but not as for a call in place"))
            }
        }
    }

    #[cold]
    pub(crate) fn refuse(&self, reason: impl fmt::Display) -> Error {
        Error::invalid(format_args!("{}: {reason}", self.operation))
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}
