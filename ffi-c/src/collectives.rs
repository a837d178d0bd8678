//! The calls that move data, their operators and their groups.

use std::ffi::{c_int, c_void};

use wccl::{Call, Communicator, Operation, Operation::*, Result};
use wccl_boundary::{Operators, argument::parts, group};

use crate::{codes::*, communicator::*, handle::answer, result::*, stream::wccl_stream};

static OPERATORS: Operators = Operators::new();

/// `complete` adds the arguments that only some operations take.
#[inline]
unsafe fn submit<'a>(
    comm: *const wccl_comm,
    (operation, count, type_code, op): (Operation, usize, wccl_type, wccl_op),
    stream: wccl_stream,
    complete: impl FnOnce(Call<'a>, &Communicator) -> Result<Call<'a>>,
) -> wccl_result {
    // SAFETY: the C caller's handle, buffers and stream.
    let submit = || unsafe {
        let (comm, data_type) = (communicator(comm)?, data_type(type_code)?);
        let call = OPERATORS.apply(op, data_type, Call::new(operation, data_type, count))?;
        group::submit(comm, stream, &complete(call, comm)?)
    };
    entry(|| submit().inspect_err(group::spoil))
}

/// Makes an operator that sums each rank's values times that rank's scalar, an element of
/// `data_type`. A scalar on the host is read now, and one on the device when a call runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_op_create_premul_sum(
    data_type: wccl_type,
    scalar: *const c_void,
    on_device: bool,
    op: *mut wccl_op,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { answer("op", op, || OPERATORS.create(self::data_type(data_type)?, scalar, on_device)) }
}

/// Calls that were given the operator need not have run yet.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_op_destroy(op: wccl_op) -> wccl_result {
    entry(|| OPERATORS.destroy(op))
}

/// Collects this thread's calls, on any communicators, until wccl_group_end. Groups nest.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_group_start() -> wccl_result {
    group::start();
    WCCL_OK
}

/// The outermost end makes the calls together: a rank's collectives in order, then all its sends
/// and receives at once. If one of them was refused, none is made and that error is returned again.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_group_end() -> wccl_result {
    entry(group::end)
}

/// Every rank gets the reduction of all inputs. Unless a call says otherwise, it is in place when
/// `input` equals `output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_reduce(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    op: wccl_op,
    stream: wccl_stream,
) -> wccl_result {
    let what = (AllReduce, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// An all-reduce, whose rounded result each rank then combines with its own `bias`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_reduce_bias(
    comm: *const wccl_comm,
    input: *const c_void,
    bias: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    op: wccl_op,
    stream: wccl_stream,
) -> wccl_result {
    let what = (AllReduceBias, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).bias(bias).output(output))) }
}

/// `output` gets `count` elements from each rank. In place, `input` is this rank's part of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_gather(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    let what = (AllGather, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// `input` has `count` elements for each rank, which gets their reduction. In place, `output` is
/// this rank's part of it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_reduce_scatter(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    op: wccl_op,
    stream: wccl_stream,
) -> wccl_result {
    let what = (ReduceScatter, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// Every rank gets the root's input. On other ranks `input` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_broadcast(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    root: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Broadcast, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, what, stream, |call, _| {
            Ok(call.input(input).output(output).root(root as usize))
        })
    }
}

/// The root gets the reduction of all inputs. On other ranks `output` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_reduce(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    op: wccl_op,
    root: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Reduce, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, what, stream, |call, _| {
            Ok(call.input(input).output(output).root(root as usize))
        })
    }
}

/// Both buffers have `count` elements for each rank. Rank r gets part r of every input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_to_all(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    let what = (AllToAll, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// An all-to-all with a count and an offset, in elements, for each rank on each side. A part that
/// is sent and one that is received must lie in the same range, or apart.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_to_all_v(
    comm: *const wccl_comm,
    input: *const c_void,
    input_counts: *const usize,
    input_offsets: *const usize,
    output: *mut c_void,
    output_counts: *const usize,
    output_offsets: *const usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's pointers. Each list has a number for each rank.
    unsafe {
        submit(comm, (AllToAllV, 0, data_type, WCCL_SUM), stream, |call, comm| {
            let ranks = comm.size();
            Ok(call.input(input).output(output).parts(
                parts(["input_counts", "input_offsets"], input_counts, input_offsets, ranks)?,
                parts(["output_counts", "output_offsets"], output_counts, output_offsets, ranks)?,
            ))
        })
    }
}

/// An all-gather for the root alone. On other ranks `output` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_gather(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    root: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Gather, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, what, stream, |call, _| {
            Ok(call.input(input).output(output).root(root as usize))
        })
    }
}

/// Each rank gets its `count` elements of the root's input. On other ranks `input` may be NULL. In
/// place, `output` is the root's part of `input`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_scatter(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    root: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Scatter, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, what, stream, |call, _| {
            Ok(call.input(input).output(output).root(root as usize))
        })
    }
}

/// Rank r gets the sum of the inputs of ranks 0 to r.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_scan(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Scan, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// Rank r gets the sum of the inputs of the ranks below r. Rank 0 gets zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_exclusive_scan(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    let what = (ExclusiveScan, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// Pairs with the peer's next receive from this rank. Group calls that wait for each other. In a
/// group, its range must be the same as a receive's, or apart from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_send(
    comm: *const wccl_comm,
    input: *const c_void,
    count: usize,
    data_type: wccl_type,
    peer: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Send, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.input(input).peer(peer as usize))) }
}

/// Pairs with the peer's next send to this rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_recv(
    comm: *const wccl_comm,
    output: *mut c_void,
    count: usize,
    data_type: wccl_type,
    peer: c_int,
    stream: wccl_stream,
) -> wccl_result {
    let what = (Recv, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call.output(output).peer(peer as usize))) }
}

/// The stream goes on once every rank has reached this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_barrier(comm: *const wccl_comm, stream: wccl_stream) -> wccl_result {
    let what = (Barrier, 0, WCCL_U8, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, what, stream, |call, _| Ok(call)) }
}
