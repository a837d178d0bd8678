//! The texts of result codes and of errors.

use std::ffi::{CStr, c_char};

use wccl_boundary::{last_error, lend_text, lock};

use crate::{
    export_twice,
    handle::Handle,
    result::{Code, LAST_IN_PROCESS},
};

/// What each code means, in the order of the codes.
const MEANINGS: [&CStr; 9] = [
    c"no error",
    c"the GPU runtime failed (ncclGetLastError has the details)",
    c"a system call failed (ncclGetLastError has the details)",
    c"internal error in wccl (ncclGetLastError has the details)",
    c"invalid argument (ncclGetLastError has the details)",
    c"invalid usage (ncclGetLastError has the details)",
    c"another rank failed or cannot be reached (ncclGetLastError has the details)",
    c"the operation is in progress",
    c"timed out (ncclGetLastError has the details)",
];

export_twice! {
    fn ncclGetErrorString(result: Code) -> *const c_char {
        MEANINGS.get(result as usize).unwrap_or(&c"unknown result code").as_ptr()
    }
}

export_twice! {
    fn ncclGetLastError(_comm: Handle) -> *const c_char {
        lend_text(last_error().or_else(|| lock(&LAST_IN_PROCESS).clone()))
    }
}
