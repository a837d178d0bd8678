// Code generated from core/src/operations by `make generate`. DO NOT EDIT.

use std::ffi::{c_int, c_void};

use wccl::{Operation, Role};
use wccl_boundary::argument::parts;

use crate::{
    codes::*, collectives::submit, communicator::*, norm::*, result::*, routing::*,
    stream::wccl_stream,
};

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
    let head = (Operation::AllReduce, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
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
    let head = (Operation::AllReduceBias, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).bias(bias).output(output))) }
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
    let head = (Operation::AllGather, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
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
    let head = (Operation::ReduceScatter, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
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
    let head = (Operation::Broadcast, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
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
    let head = (Operation::Reduce, count, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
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
    let head = (Operation::AllToAll, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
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
    let head = (Operation::AllToAllV, 0, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, comm| {
            Ok(call
                .input(input)
                .parts_of(
                    Role::Input,
                    parts(
                        ["input_counts", "input_offsets"],
                        input_counts,
                        input_offsets,
                        comm.size(),
                    )?,
                )
                .output(output)
                .parts_of(
                    Role::Output,
                    parts(
                        ["output_counts", "output_offsets"],
                        output_counts,
                        output_offsets,
                        comm.size(),
                    )?,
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
    let head = (Operation::Gather, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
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
    let head = (Operation::Scatter, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
            Ok(call.input(input).output(output).root(root as usize))
        })
    }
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
    let head = (Operation::Send, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).peer(peer as usize))) }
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
    let head = (Operation::Recv, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.output(output).peer(peer as usize))) }
}

/// The stream goes on once every rank has reached this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_barrier(comm: *const wccl_comm, stream: wccl_stream) -> wccl_result {
    let head = (Operation::Barrier, 0, WCCL_U8, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call)) }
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
    let head = (Operation::Scan, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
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
    let head = (Operation::ExclusiveScan, count, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe { submit(comm, head, stream, |call, _| Ok(call.input(input).output(output))) }
}

/// Sums the inputs, adds that to `residual`, and writes the RMS norm of each row to `output`.
/// `residual` may be NULL. The type is f16, bf16 or f32, and `width` is 1 to 32768.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_reduce_norm(
    comm: *const wccl_comm,
    input: *const c_void,
    residual: *mut c_void,
    output: *mut c_void,
    rows: usize,
    width: usize,
    data_type: wccl_type,
    norm: *const wccl_norm,
    stream: wccl_stream,
) -> wccl_result {
    let head = (Operation::AllReduceNorm, rows.saturating_mul(width), data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
            call.input(input).residual(residual).output(output).with_norm(norm, width)
        })
    }
}

/// An all-gather with a count and an offset in `output`, in elements, for each rank. `input` has
/// this rank's count, and in place it is this rank's part of `output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_all_gather_v(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    output_counts: *const usize,
    output_offsets: *const usize,
    data_type: wccl_type,
    stream: wccl_stream,
) -> wccl_result {
    let head = (Operation::AllGatherV, 0, data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, comm| {
            Ok(call.input(input).output(output).parts_of(
                Role::Output,
                parts(
                    ["output_counts", "output_offsets"],
                    output_counts,
                    output_offsets,
                    comm.size(),
                )?,
            ))
        })
    }
}

/// A reduce-scatter with a count and an offset in `input`, in elements, for each rank. `output` has
/// this rank's count, and in place it is this rank's part of `input`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_reduce_scatter_v(
    comm: *const wccl_comm,
    input: *const c_void,
    input_counts: *const usize,
    input_offsets: *const usize,
    output: *mut c_void,
    data_type: wccl_type,
    op: wccl_op,
    stream: wccl_stream,
) -> wccl_result {
    let head = (Operation::ReduceScatterV, 0, data_type, op);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, comm| {
            Ok(call
                .input(input)
                .parts_of(
                    Role::Input,
                    parts(
                        ["input_counts", "input_offsets"],
                        input_counts,
                        input_offsets,
                        comm.size(),
                    )?,
                )
                .output(output))
        })
    }
}

/// Sends each of the `rows` of `input` once to every rank that has any of its experts. `output` has
/// room for ranks x capacity rows, and gets them in the order of rank and token.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_dispatch(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    rows: usize,
    width: usize,
    data_type: wccl_type,
    routing: *const wccl_routing,
    stream: wccl_stream,
) -> wccl_result {
    let head = (Operation::Dispatch, rows.saturating_mul(width), data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
            call.input(input).output(output).with_routing(routing, width)
        })
    }
}

/// Sends the rows of `input`, which lie as a dispatch left them, back to their tokens. Each of the
/// `rows` of `output` gets the sum of its own. The type is f16, bf16 or f32.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_combine(
    comm: *const wccl_comm,
    input: *const c_void,
    output: *mut c_void,
    rows: usize,
    width: usize,
    data_type: wccl_type,
    routing: *const wccl_routing,
    stream: wccl_stream,
) -> wccl_result {
    let head = (Operation::Combine, rows.saturating_mul(width), data_type, WCCL_SUM);
    // SAFETY: the caller's pointers.
    unsafe {
        submit(comm, head, stream, |call, _| {
            call.input(input).output(output).with_routing(routing, width)
        })
    }
}
