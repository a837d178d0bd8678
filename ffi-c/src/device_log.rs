//! The host's end of the printf in `<wccl/device.h>`.

use std::ffi::{CString, c_char};

use wccl::DeviceLog;
use wccl_boundary::{argument::null, c_string};

use crate::{device::*, handle::*, result::*};

/// Rings in host memory that your kernels print into, one for each warp. It serves one thread at a
/// time, and must outlive those kernels.
pub struct wccl_device_log(DeviceLog, CString);

/// Makes rings for the first `warps` warps of a grid. Both sizes are rounded up to a power of two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_log_create(
    device: *const wccl_device,
    warps: usize,
    bytes_per_warp: usize,
    log: *mut *mut wccl_device_log,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        create("log", log, || {
            let rings = DeviceLog::new(&open(device)?, warps, bytes_per_warp)?;
            Ok(wccl_device_log(rings, CString::default()))
        })
    }
}

/// The value to give a kernel as its wccl::WaveLog, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_log_handle(log: *const wccl_device_log) -> u64 {
    // SAFETY: the caller's handle.
    unsafe { log.as_ref() }.map_or(0, |log| log.0.handle())
}

/// Takes what was written since the last read, also while a kernel is stuck. The text is valid
/// until the next read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_log_read(
    log: *mut wccl_device_log,
    text: *mut *const c_char,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        answer("text", text, || {
            let wccl_device_log(rings, lent) = log.as_mut().ok_or_else(|| null("log"))?;
            *lent = c_string(rings.read_text());
            Ok(lent.as_ptr())
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_log_destroy(log: *mut wccl_device_log) -> wccl_result {
    // SAFETY: the caller's handle.
    unsafe { destroy(log) }
}
