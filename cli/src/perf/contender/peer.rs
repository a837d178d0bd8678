//! The same calls, through another library with NCCL's ABI.

use super::member::{Member, copy, scalar_bits};
use crate::perf::{
    crew::Seat,
    parse::BlockRange,
    program::{Series, Step, Work},
};
use anyhow::Result;
use std::{ffi::c_int, ptr::null_mut};
use wccl::{Error, ErrorKind, Operation, Operator, Stream};
use wccl_nccl_loader::{Call, Communicator, Config, Failure, Library, Scalar};

pub struct Peer<'a> {
    communicator: Communicator<'a>,
    rank: usize,
    /// The code of the current work's operator.
    operator: c_int,
    operator_is_made: bool,
}

impl<'a> Peer<'a> {
    pub fn join(library: &'a Library, blocks: Option<BlockRange>, seat: &Seat) -> Result<Self> {
        let id = seat.share_id(|| Ok(library.unique_id().map_err(blame)?))?;
        let config = Config::with_blocks(blocks.and_then(|b| b.least), blocks.map(|b| b.most));
        let joined = Communicator::join(library, id, seat.rank, seat.ranks, Some(config));
        let communicator = joined.map_err(blame)?;
        Ok(Self { communicator, rank: seat.rank, operator: 0, operator_is_made: false })
    }

    /// # Safety
    /// The step's buffers last until the stream has been drained.
    unsafe fn take(&self, step: &Step, series: &Series, stream: &Stream) -> wccl::Result<()> {
        let (communicator, raw) = (&self.communicator, stream.as_raw());
        let new = |operation, input: u64, output: u64, count, root: usize| Call {
            operation,
            send: input as _,
            recv: output as _,
            bias: null_mut(),
            count,
            data_type: series.data_type as c_int,
            operator: self.operator,
            root: root as c_int,
        };
        // SAFETY: the caller's promise.
        let made = unsafe {
            match *step {
                Step::Copy { input, output, bytes } => return copy(stream, input, output, bytes),
                Step::Collective { operation, buffers, count } => {
                    let root = series.root.unwrap_or(0);
                    let call = new(operation, buffers.input, buffers.output, count, root);
                    communicator.call(&Call { bias: buffers.bias as _, ..call }, raw)
                }
                Step::Routed { operation, buffers, count, .. } => {
                    let gathers = operation == Operation::Dispatch;
                    let instead =
                        if gathers { Operation::AllGather } else { Operation::ReduceScatter };
                    communicator.call(&new(instead, buffers.input, buffers.output, count, 0), raw)
                }
                Step::Exchange { input, to, output, from, count } => communicator.group(|| {
                    communicator.call(&new(Operation::Send, input, 0, count, to), raw)?;
                    communicator.call(&new(Operation::Recv, 0, output, count, from), raw)
                }),
                Step::AllToAllV { input, ref sent, output, ref received } => {
                    let parts = [&sent.counts, &sent.offsets, &received.counts, &received.offsets];
                    let call = new(Operation::AllToAllV, input, output, 0, 0);
                    communicator.send_and_receive(&call, parts.map(Vec::as_slice), raw)
                }
            }
        };
        made.map_err(blame)
    }
}

impl Member for Peer<'_> {
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()> {
        // SAFETY: a work's buffers last until its stream has been drained.
        work.steps.iter().try_for_each(|step| unsafe { self.take(step, &work.series, stream) })
    }

    fn prepare(&mut self, work: &mut Work) -> Result<()> {
        let (communicator, data_type) = (&self.communicator, work.series.data_type);
        // NCCL has no bias. It is timed doing the all-reduce alone, which is in its favour.
        if !communicator.library().has(Operation::AllReduceBias) && work.bias.take().is_some() {
            work.output[0].bias_source = None;
            if let Step::Collective { operation, .. } = &mut work.steps[0] {
                *operation = Operation::AllReduce;
            }
        }
        if self.operator_is_made {
            communicator.destroy_operator(self.operator).map_err(blame)?;
        }
        self.operator = work.series.operator.unwrap_or(Operator::Sum) as c_int;
        self.operator_is_made = work.series.operator == Some(Operator::PreMulSum);
        if self.operator_is_made {
            let scalar = Scalar::Bits(scalar_bits(data_type, self.rank));
            // SAFETY: the scalar is not in memory.
            let made = unsafe { communicator.premultiplied_sum(scalar, data_type as c_int) };
            self.operator = made.map_err(blame)?;
        }
        Ok(())
    }

    fn allocate_registered(&mut self, bytes: usize) -> Result<Option<u64>> {
        let window = self.communicator.registered(bytes.next_multiple_of(2 << 20), true);
        Ok(Some(window.map_err(blame)? as u64))
    }

    fn status(&self) -> Result<()> {
        Ok(self.communicator.status().map_err(blame)?)
    }

    fn rounds_averages(&self) -> bool {
        true
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.communicator.close().map_err(blame)?)
    }
}

pub fn blame(why: Failure) -> Error {
    Error::new(ErrorKind::Gpu, format!("the other library failed: {why}"))
}
