//! The calls that move data.

use std::{cell::Cell, ffi::c_int};

use wccl::{Call, Communicator, DataType, Error, Operation, Operation::*, Parts, Result};
use wccl_boundary::{
    argument::{slice, unknown},
    group,
};
use wccl_core::arch::Fp8Format;

use crate::{
    abi::{self, CallConfig, In, Out, RawOp, RawStream, RawType},
    export::export,
    handle::Handle,
    lacking::lack,
};

const SUM: c_int = 0;

/// Codes 10 and 11 mean the fp8 that the GPU has in hardware.
#[inline]
pub(crate) fn data_type(communicator: &Communicator, code: c_int) -> Result<DataType> {
    let is_fnuz =
        || communicator.device().architecture().is_some_and(|row| row.fp8 == Fp8Format::Fnuz);
    match DataType::from_code(code as u32) {
        Some(DataType::F8E4M3) if is_fnuz() => Ok(DataType::F8E4M3Fnuz),
        Some(DataType::F8E5M2) if is_fnuz() => Ok(DataType::F8E5M2Fnuz),
        Some(DataType::F8E4M3Fnuz | DataType::F8E5M2Fnuz) | None => Err(unknown("datatype", code)),
        Some(data_type) => Ok(data_type),
    }
}

/// NCCL matches a send and its receive by their bytes, whatever their types.
#[inline]
fn in_bytes(count: usize, data_type: DataType) -> Result<usize> {
    count.checked_mul(data_type.size()).ok_or_else(|| {
        Error::invalid(format_args!("count {count} is too large: the size overflows"))
    })
}

/// A call as `nccl.h` has it. `complete` adds the arguments that only some operations take.
#[inline]
unsafe fn submit<'a>(
    (operation, count, datatype, op): (Operation, usize, c_int, c_int),
    comm: Handle,
    stream: RawStream,
    complete: impl FnOnce(Call<'a>, &Communicator) -> Result<Call<'a>>,
) -> Result<()> {
    let submitted = comm.get().and_then(|comm| {
        let communicator = comm.usable()?;
        let (data_type, count) = match (operation, data_type(communicator, datatype)?) {
            (Send | Recv | AllToAllV, given) => (DataType::U8, in_bytes(count, given)?),
            (_, given) => (given, count),
        };
        let call = comm.operators.apply(op, data_type, Call::new(operation, data_type, count))?;
        let call = complete(call.overlapping(), communicator)?;
        // SAFETY: the C caller's buffers and stream.
        unsafe { group::submit(communicator, stream, &call) }?;
        if let Some(counter) = comm.counter {
            let (inputs, outputs) = call.extents(communicator.rank(), communicator.size())?;
            counter.add(inputs.max(outputs).saturating_mul(data_type.size()));
        }
        Ok(())
    });
    submitted.inspect_err(group::spoil)
}

/// Of a call's config, only the event is more than a hint.
unsafe fn accept(config: *const CallConfig) -> Result<()> {
    // SAFETY: the C caller's pointer.
    match unsafe { abi::read("config", config) }?.launch_event.is_null() {
        true => Ok(()),
        false => Err(lack("launchCompletionEvent")),
    }
}

/// Exports a collective, and its twin with a config. They differ in whether an operator, a root or
/// both follow the type.
macro_rules! collectives {
    ($(
        $operation:ident($(op: $op:ident)? $(;)? $(root: $root:ident)?)
            = $name:ident $configured:ident;
    )*) => {$(
        export! {
            fn $name(
                sendbuff: In, recvbuff: Out, count: usize, datatype: RawType,
                $($op: RawOp,)? $($root: c_int,)? comm: Handle, stream: RawStream,
            ) {
                let request = ($operation, count, datatype, SUM $(| $op)?);
                // SAFETY: the C caller's buffers and stream.
                unsafe {
                    submit(request, comm, stream, |call, _| {
                        Ok(call.input(sendbuff).output(recvbuff)$(.root($root as usize))?)
                    })
                }
            }

            fn $configured(
                sendbuff: In, recvbuff: Out, count: usize, datatype: RawType,
                $($op: RawOp,)? $($root: c_int,)? comm: Handle, stream: RawStream,
                config: *const CallConfig,
            ) {
                let request = ($operation, count, datatype, SUM $(| $op)?);
                // SAFETY: the C caller's buffers, stream and config.
                unsafe {
                    submit(request, comm, stream, |call, _| {
                        accept(config)?;
                        Ok(call.input(sendbuff).output(recvbuff)$(.root($root as usize))?)
                    })
                }
            }
        }
    )*};
}

collectives! {
    AllReduce(op: op) = ncclAllReduce ncclAllReduceConfig;
    ReduceScatter(op: op) = ncclReduceScatter ncclReduceScatterConfig;
    Reduce(op: op; root: root) = ncclReduce ncclReduceConfig;
    Broadcast(root: root) = ncclBroadcast ncclBroadcastConfig;
    Gather(root: root) = ncclGather ncclGatherConfig;
    Scatter(root: root) = ncclScatter ncclScatterConfig;
    AllGather() = ncclAllGather ncclAllGatherConfig;
    AllToAll() = ncclAlltoAll ncclAlltoAllConfig;
}

export! {
    fn ncclBcast(
        buff: Out, count: usize, datatype: RawType, root: c_int, comm: Handle, stream: RawStream,
    ) {
        // SAFETY: the C caller's buffer and stream.
        unsafe {
            submit((Broadcast, count, datatype, SUM), comm, stream, |call, _| {
                Ok(call.input(buff).output(buff).root(root as usize))
            })
        }
    }

    fn ncclSend(
        sendbuff: In, count: usize, datatype: RawType, peer: c_int, comm: Handle, stream: RawStream,
    ) {
        // SAFETY: the C caller's buffer and stream.
        unsafe {
            submit((Send, count, datatype, SUM), comm, stream, |call, _| {
                Ok(call.input(sendbuff).peer(peer as usize))
            })
        }
    }

    fn ncclRecv(
        recvbuff: Out, count: usize, datatype: RawType, peer: c_int, comm: Handle, stream: RawStream,
    ) {
        // SAFETY: the C caller's buffer and stream.
        unsafe {
            submit((Recv, count, datatype, SUM), comm, stream, |call, _| {
                Ok(call.output(recvbuff).peer(peer as usize))
            })
        }
    }

    // The rest are RCCL's.

    fn ncclAllReduceWithBias(
        sendbuff: In, recvbuff: Out, count: usize, datatype: RawType, op: RawOp, comm: Handle,
        stream: RawStream, acc: In,
    ) {
        // SAFETY: the C caller's buffers and stream.
        unsafe {
            submit((AllReduceBias, count, datatype, op), comm, stream, |call, _| {
                Ok(call.input(sendbuff).output(recvbuff).bias(acc))
            })
        }
    }

    fn ncclAllToAll(
        sendbuff: In, recvbuff: Out, count: usize, datatype: RawType, comm: Handle, stream: RawStream,
    ) {
        // SAFETY: the C caller's buffers and stream.
        unsafe {
            submit((AllToAll, count, datatype, SUM), comm, stream, |call, _| {
                Ok(call.input(sendbuff).output(recvbuff))
            })
        }
    }
}

/// RCCL makes sends and receives of it, so its parts too are matched by their bytes.
unsafe fn all_to_all_v(
    (input, output): (In, Out),
    lists: [*const usize; 4],
    datatype: RawType,
    comm: Handle,
    stream: RawStream,
) -> Result<()> {
    const NAMES: [&str; 4] = ["sendcounts", "sdispls", "recvcounts", "rdispls"];
    thread_local! {
        /// Kept between calls, so that a warm one allocates nothing.
        static KEPT: Cell<[Vec<usize>; 4]> = Cell::default();
    }
    let mut kept = KEPT.try_with(Cell::take).unwrap_or_default();
    let scaled = &mut kept;
    // SAFETY: the caller's promise.
    let submitted = unsafe {
        submit((AllToAllV, 0, datatype, SUM), comm, stream, move |call, communicator| {
            let (scaled, size) = (scaled, data_type(communicator, datatype)?.size());
            for ((name, list), bytes) in NAMES.into_iter().zip(lists).zip(scaled.iter_mut()) {
                let elements = slice(name, list, communicator.size())?;
                bytes.clear();
                // One that overflows is refused with its part, unless that is empty.
                bytes.extend(elements.iter().map(|number| number.saturating_mul(size)));
            }
            let [counts, offsets, taken_counts, taken_offsets] = scaled;
            let (sent, taken) =
                (Parts::new(counts, offsets), Parts::new(taken_counts, taken_offsets));
            Ok(call.input(input).output(output).parts(sent, taken))
        })
    };
    let _ = KEPT.try_with(|cell| cell.set(kept));
    submitted
}

macro_rules! all_to_all_v {
    ($($name:ident)*) => {$(
        export! {
            fn $name(
                sendbuff: In, sendcounts: *const usize, sdispls: *const usize,
                recvbuff: Out, recvcounts: *const usize, rdispls: *const usize,
                datatype: RawType, comm: Handle, stream: RawStream,
            ) {
                let lists = [sendcounts, sdispls, recvcounts, rdispls];
                // SAFETY: the C caller's buffers and stream, and its lists of a number a rank.
                unsafe { all_to_all_v((sendbuff, recvbuff), lists, datatype, comm, stream) }
            }
        }
    )*};
}

all_to_all_v! { ncclAlltoAllv ncclAllToAllv }
