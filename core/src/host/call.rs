//! A team's call, from its arguments to its plan.

use core::marker::PhantomData;

use heapless::Vec;

use crate::{
    Element, Error, Operation, Operator,
    descriptor::{Link, MAX_PORTS, Work},
    operations::Role,
    plan::Collective,
    tuning::Agreement,
};

/// What a rank plans and runs its calls with. Its addresses are of the team's memory.
pub(super) struct Seat<'t> {
    pub agreed: &'t Agreement,
    pub rank: usize,
    pub links: Vec<Link, MAX_PORTS>,
    pub work: Work,
    pub scratch: u64,
}

/// An operation, with the sum as its operator and rank 0 as its root unless it is given others.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Call {
    operation: Operation,
    operator: Operator,
    root: usize,
}

impl From<Operation> for Call {
    fn from(operation: Operation) -> Self {
        Self { operation, operator: Operator::Sum, root: 0 }
    }
}

impl Call {
    /// How a reduction combines values.
    pub fn operator(self, operator: Operator) -> Self {
        Self { operator, ..self }
    }

    /// The root of a broadcast, reduce, gather or scatter.
    pub fn root(self, root: usize) -> Self {
        Self { root, ..self }
    }

    /// Checks the call and writes its plan to the seat. With no `input`, the output is that too.
    pub(super) fn plan<'a, T: Element>(
        self,
        seat: &'a mut Seat,
        input: Option<&'a [T]>,
        output: &'a mut [T],
    ) -> Result<Planned<'a>, Error> {
        let (Self { operation, operator, root }, row) = (self, self.operation.row());
        let (agreed, ranks) = (seat.agreed, seat.agreed.ranks as usize);
        let has_more_buffers =
            row.buffers().any(|role| !matches!(role, Role::Input | Role::Output));
        if has_more_buffers || !agreed.plans(operation) {
            return Err(Error::Operation(operation));
        }
        if row.reduces && operator == Operator::PreMulSum || row.scans && operator != Operator::Sum
        {
            return Err(Error::Operator(operator));
        }
        if row.has_root && root >= ranks {
            return Err(Error::NoSuchRank { rank: root, ranks });
        }

        let (inputs, outputs) = operation.extents(agreed.ranks, seat.rank == root);
        let sides = [
            (Role::Input, input.map_or(output.len(), <[T]>::len), inputs as usize),
            (Role::Output, output.len(), outputs as usize),
        ];
        // A buffer that this rank does not use may be anything. The shorter other gives the count.
        let used = sides.into_iter().filter(|&(_, _, runs)| runs > 0);
        let shorter = used.clone().min_by_key(|&(_, _, runs)| runs);
        let count = shorter.map_or(0, |(_, length, runs)| length.div_ceil(runs));
        for (buffer, given, runs) in used {
            let needed = count.saturating_mul(runs);
            if given != needed {
                return Err(Error::Length { buffer, given, needed });
            }
        }

        let output = output.as_mut_ptr() as u64;
        let input = input.map_or(output, |input| input.as_ptr() as u64);
        let signature = operation.signature(T::DATA_TYPE, operator, root, count);
        let call = Collective::new(signature, input, output);
        agreed.plan(seat.rank as u32, &call, |peer| seat.links[peer], &mut seat.work);
        let outputs = count * outputs as usize;
        Ok(Planned { work: &seat.work, scratch: seat.scratch, outputs, buffers: PhantomData })
    }
}

/// A plan whose addresses are all valid, and whose output nothing else uses, while this lives.
pub(super) struct Planned<'a> {
    work: &'a Work,
    scratch: u64,
    /// How many elements it writes.
    pub outputs: usize,
    buffers: PhantomData<&'a mut [u8]>,
}

impl Planned<'_> {
    pub fn work(&self) -> &Work {
        self.work
    }

    pub fn scratch(&self) -> u64 {
        self.scratch
    }
}
