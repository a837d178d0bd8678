//! What makes a call valid, by its row in the table of operations. Nothing is launched before all
//! of it holds.

use std::{fmt, ops::Range};

use wccl_core::{
    descriptor::Epilogue,
    operations::{InPlace, Length, Role},
    plan::Collective,
    signature::{MAX_COUNT, Signature},
};

use super::{Call, Parts, Scalar};
use crate::{DataType, Error, ErrorKind, Operator, Result};

impl Call<'_> {
    /// How many elements of its input and of its output the call touches on this rank.
    #[inline(always)]
    pub fn extents(&self, rank: usize, size: usize) -> Result<(usize, usize)> {
        let row = self.operation.row();
        if (row.has_root | row.has_peer) && self.rank >= size {
            let name = if row.has_root { "root" } else { "peer" };
            let (given, last) = (self.rank as isize, size.saturating_sub(1));
            return Err(
                self.refuse(format_args!("{name} is {given}, but the ranks are 0 to {last}"))
            );
        }
        // Judged by the root's extents, so that every rank refuses the same counts.
        let most = self.count.checked_mul(row.longest(size));
        if most.is_none_or(|most| most as u64 > MAX_COUNT) {
            return Err(
                self.refuse(format_args!("count {} is too large: the size overflows", self.count))
            );
        }
        Ok((self.extent(Role::Input, rank, size)?, self.extent(Role::Output, rank, size)?))
    }

    /// How many elements of one buffer the call touches on this rank.
    #[inline(always)]
    pub(crate) fn extent(&self, role: Role, rank: usize, size: usize) -> Result<usize> {
        match self.operation.row().length(role) {
            Length::Listed => self.listed_extent(role, size),
            Length::OneIfGiven | Length::RowsIfGiven if self.address(role) == 0 => Ok(0),
            Length::OneIfGiven => Ok(self.count),
            Length::RowsIfGiven => Ok(self.count / self.width.max(1)),
            Length::Width => Ok(self.width),
            Length::Routed => Ok(self.routed_extent(role, size)),
            Length::OwnPart => {
                let listed = if role == Role::Input { Role::Output } else { Role::Input };
                self.listed_extent(listed, size).map(|_| self.parts_in(listed).counts[rank])
            }
            length => {
                let runs = length.extent(size as u32, rank == self.rank);
                Ok(self.count.saturating_mul(runs as usize))
            }
        }
    }

    fn parts_in(&self, role: Role) -> Parts<'_> {
        if role.is_written() { self.received } else { self.sent }
    }

    fn listed_extent(&self, role: Role, size: usize) -> Result<usize> {
        let Parts { counts, offsets } = self.parts_in(role);
        let side = role.side();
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

    fn check_parts_apart(&self, role: Role) -> Result<()> {
        let Parts { counts, offsets } = self.parts_in(role);
        let part = |rank: usize| offsets[rank] as u64..(offsets[rank] + counts[rank]) as u64;
        let ranks = || (0..counts.len()).filter(|&rank| counts[rank] > 0);
        let mut end = 0;
        for rank in ranks() {
            // Parts in rising order need no search.
            let mut earlier = ranks().take_while(|&other| other < rank && part(rank).start < end);
            if let Some(other) = earlier.find(|&other| overlap(&part(other), &part(rank))) {
                let reason =
                    format_args!("the parts of ranks {other} and {rank} overlap in {role}");
                return Err(self.refuse(reason));
            }
            end = end.max(part(rank).end);
        }
        Ok(())
    }

    /// The call as the planner takes it.
    #[inline]
    pub(crate) fn check(&self, rank: usize, size: usize) -> Result<Collective> {
        let (inputs, outputs) = self.extents(rank, size)?;
        if self.operation.row().norms {
            return self.check_norm();
        }
        let [input, output, bias, ..] = self.addresses;
        let read = self.buffer("the input (send) buffer", input, inputs)?;
        let written = self.buffer("the output (receive) buffer", output, outputs)?;
        self.check_overlap(&read, &written, rank)?;
        for role in self.operation.row().listed() {
            // A sum in place writes over its own part, which must be nobody else's.
            if role.is_written() || (self.operation.reduces() && overlap(&read, &written)) {
                self.check_parts_apart(role)?;
            }
        }
        // A bias is the very output, or lies apart from it.
        if self.operation.row().length(Role::Bias) != Length::Absent {
            let other =
                self.buffer(Role::Bias.name(), bias, self.extent(Role::Bias, rank, size)?)?;
            if overlap(&other, &written) && other != written {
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
        let (epilogue, plain) = (Epilogue { bias }, Collective::new(signature, input, output));
        Ok(Collective { epilogue, scalar, scalar_address, ..plain })
    }

    #[inline]
    fn signature(&self) -> Result<Signature> {
        let Self { operation, data_type, operator, .. } = *self;
        if operation.row().scans && operator != Operator::Sum {
            let message =
                format_args!("{operation}: the operator is {operator}, but a scan only sums");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(operation.signature(data_type, operator, self.rank, self.count))
    }

    #[inline(always)]
    fn buffer(&self, name: &str, start: u64, elements: usize) -> Result<Range<u64>> {
        self.typed_buffer(name, start, elements, self.data_type)
    }

    #[inline(always)]
    fn typed_buffer(
        &self,
        name: &str,
        start: u64,
        elements: usize,
        data_type: DataType,
    ) -> Result<Range<u64>> {
        let size = data_type.size() as u64;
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
        let own_part = || {
            let listed = self.operation.row().listed().next();
            let start = listed.map_or(rank * self.count, |role| self.parts_in(role).offsets[rank]);
            (start * self.data_type.size()) as u64
        };
        let fine = match self.operation.row().in_place {
            _ if !overlap(input, output) => true,
            InPlace::Whole => input.start == output.start,
            InPlace::InputIsOwnPart => input.start == output.start + own_part(),
            InPlace::OutputIsOwnPart => output.start == input.start + own_part(),
            InPlace::AsTransfers => true,
            InPlace::Apart => false,
        };
        match fine {
            true => Ok(()),
            false => {
                Err(self.refuse("the input and the output overlap, but not as for a call in place"))
            }
        }
    }

    /// For an operation with many buffers: each is valid, and none that is written overlaps another.
    pub(super) fn check_apart(&self, rank: usize, size: usize) -> Result<()> {
        let row = self.operation.row();
        let is_in_place = row.in_place == InPlace::Whole
            && self.address(Role::Input) == self.address(Role::Output);
        let mut ranges: [Range<u64>; Role::ALL.len()] = Default::default();
        for role in row.buffers() {
            let is_fp8 = role == Role::Output && row.norms && self.address(Role::Scales) != 0;
            let data_type =
                role.own_type().unwrap_or(if is_fp8 { DataType::U8 } else { self.data_type });
            let elements = self.extent(role, rank, size)?;
            let range = self.typed_buffer(role.name(), self.address(role), elements, data_type)?;
            let clashes = |other: &&Role| {
                (role.is_written() || other.is_written())
                    && overlap(&range, &ranges[**other as usize])
                    && !(role == Role::Output && **other == Role::Input && is_in_place)
            };
            if let Some(other) = Role::ALL.iter().find(clashes) {
                let rule =
                    if row.norms { ": only the input and the output may be one" } else { "" };
                return Err(self.refuse(format_args!("{role} and {other} overlap{rule}")));
            }
            ranges[role as usize] = range;
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn refuse(&self, reason: impl fmt::Display) -> Error {
        Error::invalid(format_args!("{}: {reason}", self.operation))
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}
