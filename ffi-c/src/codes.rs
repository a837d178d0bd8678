//! Enumerations. They cross as integers, and are checked on arrival.

use std::ffi::c_int;

use wccl::{
    Algorithm, Backend, Channel, Compression, DataType, LogLevel, Operator, Result, Transport,
};
use wccl_boundary::argument::unknown;

/// The type of a buffer's elements.
pub type wccl_type = c_int;
/// ---- The values of wccl_type.
pub const WCCL_I8: wccl_type = 0;
pub const WCCL_U8: wccl_type = 1;
pub const WCCL_I32: wccl_type = 2;
pub const WCCL_U32: wccl_type = 3;
pub const WCCL_I64: wccl_type = 4;
pub const WCCL_U64: wccl_type = 5;
pub const WCCL_F16: wccl_type = 6;
pub const WCCL_F32: wccl_type = 7;
pub const WCCL_F64: wccl_type = 8;
pub const WCCL_BF16: wccl_type = 9;
pub const WCCL_F8E4M3: wccl_type = 10;
pub const WCCL_F8E5M2: wccl_type = 11;
/// The two FNUZ types are gfx942's fp8.
pub const WCCL_F8E4M3_FNUZ: wccl_type = 12;
pub const WCCL_F8E5M2_FNUZ: wccl_type = 13;

/// How a reduction combines values.
pub type wccl_op = c_int;
/// ---- The values of wccl_op.
pub const WCCL_SUM: wccl_op = 0;
pub const WCCL_PROD: wccl_op = 1;
pub const WCCL_MAX: wccl_op = 2;
pub const WCCL_MIN: wccl_op = 3;
/// The sum divided by the number of ranks.
pub const WCCL_AVG: wccl_op = 4;

/// Leaves a choice to the environment, or else to wccl.
pub const WCCL_AUTO: c_int = 0;

/// What runs a rank's calls.
pub type wccl_backend = c_int;
/// ---- The values of wccl_backend.
pub const WCCL_BACKEND_HIP: wccl_backend = 1;
pub const WCCL_BACKEND_CUDA: wccl_backend = 2;
pub const WCCL_BACKEND_CPU: wccl_backend = 3;

/// How data gets from one rank to another.
pub type wccl_transport = c_int;
/// ---- The values of wccl_transport.
pub const WCCL_TRANSPORT_P2P: wccl_transport = 1;
pub const WCCL_TRANSPORT_SHM: wccl_transport = 2;
pub const WCCL_TRANSPORT_TCP: wccl_transport = 3;
pub const WCCL_TRANSPORT_RDMA: wccl_transport = 4;

/// How long sums of floats cross slow links. All but OFF lose precision.
pub type wccl_compression = c_int;
/// ---- The values of wccl_compression.
pub const WCCL_COMPRESS_OFF: wccl_compression = 1;
pub const WCCL_COMPRESS_INT8: wccl_compression = 2;
pub const WCCL_COMPRESS_INT4: wccl_compression = 3;

/// How a reduction is spread over the ranks.
pub type wccl_algorithm = c_int;
/// ---- The values of wccl_algorithm.
pub const WCCL_ALGORITHM_ONESHOT: wccl_algorithm = 1;
pub const WCCL_ALGORITHM_TWOSHOT: wccl_algorithm = 2;
pub const WCCL_ALGORITHM_RING: wccl_algorithm = 3;

/// Which threads own a channel.
pub type wccl_channel = c_int;
/// ---- The values of wccl_channel.
pub const WCCL_CHANNEL_WARP: wccl_channel = 1;
pub const WCCL_CHANNEL_BLOCK: wccl_channel = 2;

/// A setting that is on or off.
pub type wccl_switch = c_int;
/// ---- The values of wccl_switch.
pub const WCCL_OFF: wccl_switch = 1;
pub const WCCL_ON: wccl_switch = 2;

/// How much is logged.
pub type wccl_log_level = c_int;
/// ---- The values of wccl_log_level.
pub const WCCL_LOG_ERROR: wccl_log_level = 1;
pub const WCCL_LOG_WARN: wccl_log_level = 2;
pub const WCCL_LOG_INFO: wccl_log_level = 3;
pub const WCCL_LOG_DEBUG: wccl_log_level = 4;
pub const WCCL_LOG_TRACE: wccl_log_level = 5;

const _: () = {
    assert!(DataType::ALL.len() == WCCL_F8E5M2_FNUZ as usize + 1);
    assert!(Backend::ALL.len() == WCCL_BACKEND_CPU as usize);
    assert!(Transport::ALL.len() == WCCL_TRANSPORT_RDMA as usize);
    assert!(Algorithm::ALL.len() == WCCL_ALGORITHM_RING as usize);
    assert!(Compression::ALL.len() == WCCL_COMPRESS_INT4 as usize);
    assert!(Channel::ALL.len() == WCCL_CHANNEL_BLOCK as usize);
    assert!(LogLevel::ALL.len() == WCCL_LOG_TRACE as usize);
};

#[inline]
pub(crate) fn data_type(code: wccl_type) -> Result<DataType> {
    DataType::from_code(code as u32).ok_or_else(|| unknown("type", code))
}

#[inline]
pub(crate) fn operator(code: wccl_op) -> Result<Operator> {
    Operator::from_code(code as u32).ok_or_else(|| unknown("op", code))
}

/// A choice's code is its place in `all`, counted from one.
pub(crate) fn choice<T: Copy>(name: &str, code: c_int, all: &[T]) -> Result<Option<T>> {
    match (code as usize).checked_sub(1) {
        None => Ok(None),
        Some(place) => all.get(place).copied().map(Some).ok_or_else(|| unknown(name, code)),
    }
}

pub(crate) fn choice_code<T: PartialEq>(value: T, all: &[T]) -> c_int {
    all.iter().position(|other| *other == value).map_or(WCCL_AUTO, |place| place as c_int + 1)
}

/// Bytes per element, or 0 for an unknown type.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_type_size(data_type: wccl_type) -> usize {
    DataType::from_code(data_type as u32).map_or(0, DataType::size)
}
