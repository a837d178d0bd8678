//! The program's own log.

use std::ffi::{c_char, c_void};

use crate::codes::wccl_log_level;

/// `message` has no prefix and no line end, and is valid until the callback returns.
pub type wccl_log_callback = Option<
    unsafe extern "C" fn(level: wccl_log_level, message: *const c_char, context: *mut c_void),
>;

/// Sends the process's log lines to `callback`, in place of stderr and NCCL_DEBUG_FILE. NULL sends
/// them there again. It runs on any thread, for one line at a time, and must not call wccl. The one
/// that it replaces has ended by the time this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_set_log_callback(callback: wccl_log_callback, context: *mut c_void) {
    // SAFETY: the caller's function.
    unsafe { wccl_boundary::log::set_callback(callback, context as usize) }
}
