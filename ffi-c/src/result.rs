//! Result codes and the last error.

use std::ffi::{c_char, c_int};

use wccl::{ErrorKind, Result};
use wccl_boundary::{guard, last_error, lend_text};

/// What every call that can fail returns. Later versions may add codes.
pub type wccl_result = c_int;
/// ---- The values of wccl_result.
pub const WCCL_OK: wccl_result = 0;
/// An argument or a setting is wrong. Nothing was launched.
pub const WCCL_INVALID_ARGUMENT: wccl_result = 1;
/// The call is not allowed in this state.
pub const WCCL_INVALID_USAGE: wccl_result = 2;
/// wccl lacks this feature, or has no kernels for this GPU.
pub const WCCL_UNSUPPORTED: wccl_result = 3;
/// The GPU runtime failed.
pub const WCCL_GPU_ERROR: wccl_result = 4;
/// The operating system failed, or a resource ran out.
pub const WCCL_SYSTEM_ERROR: wccl_result = 5;
/// Another rank died, left or cannot be reached.
pub const WCCL_REMOTE_ERROR: wccl_result = 6;
/// Ranks disagree on a call or a setting.
pub const WCCL_MISMATCH: wccl_result = 7;
/// A rank did not arrive in time.
pub const WCCL_TIMED_OUT: wccl_result = 8;
/// The communicator was aborted here.
pub const WCCL_ABORTED: wccl_result = 9;
/// A fault in wccl itself.
pub const WCCL_INTERNAL_ERROR: wccl_result = 10;

#[inline]
pub(crate) fn entry(body: impl FnOnce() -> Result<()>) -> wccl_result {
    guard(body).map_or_else(|error| code_of(error.kind()), |()| WCCL_OK)
}

pub(crate) fn code_of(kind: ErrorKind) -> wccl_result {
    match kind {
        ErrorKind::InvalidArgument => WCCL_INVALID_ARGUMENT,
        ErrorKind::InvalidUsage => WCCL_INVALID_USAGE,
        ErrorKind::Unsupported => WCCL_UNSUPPORTED,
        ErrorKind::Gpu => WCCL_GPU_ERROR,
        ErrorKind::System => WCCL_SYSTEM_ERROR,
        ErrorKind::Remote => WCCL_REMOTE_ERROR,
        ErrorKind::Mismatch => WCCL_MISMATCH,
        ErrorKind::Timeout => WCCL_TIMED_OUT,
        ErrorKind::Aborted => WCCL_ABORTED,
        _ => WCCL_INTERNAL_ERROR,
    }
}

/// The message of this thread's last failed call, or "". It is valid until the thread asks again.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_last_error() -> *const c_char {
    lend_text(last_error())
}

/// The rank at fault in this thread's last failed call, or -1 if none is known.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_last_error_rank() -> c_int {
    last_error().and_then(|error| error.rank()).map_or(-1, |rank| rank as c_int)
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn wccl_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
