//! From errors to result codes.

use std::{ffi::c_int, sync::Mutex};

use wccl::{Error, ErrorKind, LogLevel, Result};
use wccl_boundary::{guard, lock, remember};

/// `ncclResult_t`.
pub type Code = c_int;

pub(crate) const SUCCESS: Code = 0;
pub(crate) const IN_PROGRESS: Code = 7;

/// NCCL's last error belongs to the process. This serves threads that have none of their own.
pub(crate) static LAST_IN_PROCESS: Mutex<Option<Error>> = Mutex::new(None);

/// What a body may succeed with.
pub(crate) trait Success {
    fn code(self) -> Code;
}

impl Success for () {
    fn code(self) -> Code {
        SUCCESS
    }
}

impl Success for Code {
    fn code(self) -> Code {
        self
    }
}

#[inline]
pub(crate) fn finish<T: Success>(function: &str, body: impl FnOnce() -> Result<T>) -> Code {
    guard(body).map_or_else(|error| fail(function, &error), T::code)
}

#[cold]
fn fail(function: &str, error: &Error) -> Code {
    use ErrorKind::{InvalidArgument, InvalidUsage, Unsupported};
    // Many clients show only the code. A communicator prints its own failure.
    if matches!(error.kind(), InvalidArgument | InvalidUsage | Unsupported) {
        wccl::log_line(LogLevel::Warn, format_args!("{function}: {error}"));
    }
    report(error)
}

/// Records the error for `ncclGetLastError`, and gives its code.
pub(crate) fn report(error: &Error) -> Code {
    remember(error);
    *lock(&LAST_IN_PROCESS) = Some(error.clone());
    match error.kind() {
        ErrorKind::Gpu => 1,
        ErrorKind::System => 2,
        ErrorKind::InvalidArgument => 4,
        ErrorKind::InvalidUsage
        | ErrorKind::Unsupported
        | ErrorKind::Mismatch
        | ErrorKind::Aborted => 5,
        ErrorKind::Remote => 6,
        ErrorKind::Timeout => 8,
        _ => 3,
    }
}

pub(crate) fn misuse(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidUsage, message)
}
