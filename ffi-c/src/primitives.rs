//! Reduce and cumsum within one device.

use std::ffi::{c_int, c_void};

use wccl::{Axis, Cumsum, Primitives, Result, Shape, Stream};
use wccl_boundary::argument::{reference, unknown};

use crate::{codes::*, device::*, handle::*, result::*, stream::wccl_stream};

/// The kernels and scratch memory for reduce and cumsum. Its calls never overlap.
pub struct wccl_primitives(Primitives);

/// A row-major matrix and one of its axes, in elements. A vector is one row along axis 1.
#[repr(C)]
pub struct wccl_shape {
    pub rows: usize,
    pub columns: usize,
    /// 0 runs down each column, and 1 along each row.
    pub axis: c_int,
    /// The distance between the starts of the input's rows. 0 means `columns`.
    pub stride: usize,
    /// The same for the output of a cumsum.
    pub output_stride: usize,
}

/// Flags that choose a running sum. With none it is inclusive and forward.
pub type wccl_cumsum_flags = c_int;
/// ---- The values of wccl_cumsum_flags.
///
/// Each sum leaves out its own element.
pub const WCCL_EXCLUSIVE: wccl_cumsum_flags = 1;
/// Sums start from the last element.
pub const WCCL_REVERSE: wccl_cumsum_flags = 2;

unsafe fn prepare<'a>(
    primitives: *const wccl_primitives,
    shape: *const wccl_shape,
    stream: wccl_stream,
) -> Result<(&'a Primitives, Shape, Stream)> {
    // SAFETY: the caller's pointers.
    let (wccl_primitives(primitives), shape) =
        unsafe { (reference("primitives", primitives)?, reference("shape", shape)?) };
    let axis = match shape.axis {
        0 => Axis::Rows,
        1 => Axis::Columns,
        other => return Err(unknown("shape.axis", other)),
    };
    let or_dense = |stride| if stride == 0 { shape.columns } else { stride };
    let shape = Shape::matrix(shape.rows, shape.columns, axis)
        .with_stride(or_dense(shape.stride))
        .with_output_stride(or_dense(shape.output_stride));
    // SAFETY: the caller's stream.
    Ok((primitives, shape, unsafe { Stream::from_raw(primitives.device(), stream) }))
}

/// On a GPU this may wait for running kernels. Keep it as long as a graph that holds its calls.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_primitives_create(
    device: *const wccl_device,
    primitives: *mut *mut wccl_primitives,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        create("primitives", primitives, || Primitives::new(&open(device)?).map(wccl_primitives))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_primitives_destroy(primitives: *mut wccl_primitives) -> wccl_result {
    // SAFETY: the caller's handle.
    unsafe { destroy(primitives) }
}

/// Folds along the axis by sum, prod, min or max, into one result for each row or column.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_primitives_reduce(
    primitives: *const wccl_primitives,
    input: *const c_void,
    output: *mut c_void,
    shape: *const wccl_shape,
    data_type: wccl_type,
    op: wccl_op,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    entry(|| unsafe {
        let (primitives, shape, stream) = prepare(primitives, shape, stream)?;
        let (data_type, operator) = (self::data_type(data_type)?, operator(op)?);
        primitives.reduce_raw(&stream, data_type, operator, shape, input, output)
    })
}

/// Writes the running sums along the axis. It is in place if the pointers and strides are equal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_primitives_cumsum(
    primitives: *const wccl_primitives,
    input: *const c_void,
    output: *mut c_void,
    shape: *const wccl_shape,
    data_type: wccl_type,
    flags: wccl_cumsum_flags,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    entry(|| unsafe {
        if flags & !(WCCL_EXCLUSIVE | WCCL_REVERSE) != 0 {
            return Err(unknown("flags", flags));
        }
        let (primitives, shape, stream) = prepare(primitives, shape, stream)?;
        let kind = Cumsum::default()
            .exclusive(flags & WCCL_EXCLUSIVE != 0)
            .reverse(flags & WCCL_REVERSE != 0);
        primitives.cumsum_raw(&stream, self::data_type(data_type)?, kind, shape, input, output)
    })
}
