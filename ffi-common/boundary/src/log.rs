//! Log lines for a C function.

use std::ffi::{c_char, c_int, c_void};

use wccl::{LogCallback, LogLevel};

use crate::c_string;

/// Takes a level, counted from one for errors, a message, and the context that came with it.
pub type Function = unsafe extern "C" fn(c_int, *const c_char, *mut c_void);

/// # Safety
/// Any thread may call `function` with `context` until it is replaced, and it does not unwind.
pub unsafe fn set_callback(function: Option<Function>, context: usize) {
    wccl::set_log_callback(function.map(|function| -> LogCallback {
        Box::new(move |level, message| {
            let level = level as c_int - LogLevel::Error as c_int + 1;
            // SAFETY: the caller's promise.
            unsafe { function(level, c_string(message.into()).as_ptr(), context as *mut c_void) }
        })
    }));
}

/// The same for a language that passes a function as its address, or 0 for none.
///
/// # Safety
/// The address is that of a [`Function`], as for [`set_callback`].
pub unsafe fn set_callback_at(function: usize, context: usize) {
    // SAFETY: the caller's promise. A null function is `None`.
    unsafe { set_callback(std::mem::transmute::<usize, Option<Function>>(function), context) }
}
