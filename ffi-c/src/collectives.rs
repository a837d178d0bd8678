//! The way in for the calls that move data, their operators and their groups.

use std::ffi::c_void;

use wccl::{Call, Communicator, Operation, Result};
use wccl_boundary::{Operators, group};

use crate::{codes::*, communicator::*, handle::answer, result::*, stream::wccl_stream};

static OPERATORS: Operators = Operators::new();

/// `complete` adds the arguments that only some operations take.
#[inline]
pub(crate) unsafe fn submit<'a>(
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
