//! Memory on a device, and registering it.

use std::{ffi::c_void, ptr::null_mut};

use wccl::{Buffer, Device, Registration, Result, Slice, SliceMut};
use wccl_boundary::{
    Owners,
    argument::{null, slice},
};

use crate::{communicator::*, device::*, handle::*, result::*, stream::*};

static ALLOCATIONS: Owners<Buffer<u8>> = Owners::new();

/// Keeps a buffer registered.
pub struct wccl_registration(Registration);

fn keep(buffer: Buffer<u8>) -> *mut c_void {
    if buffer.is_empty() { null_mut() } else { ALLOCATIONS.keep(buffer.as_ptr().cast(), buffer) }
}

/// Allocates zeroed memory on a device. For 0 bytes it gives NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_alloc(
    device: *const wccl_device,
    bytes: usize,
    buffer: *mut *mut c_void,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { answer("buffer", buffer, || Buffer::zeroed(&open(device)?, bytes).map(keep)) }
}

/// The same, in memory that is made for registering: other processes on the host can map it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_alloc_shareable(
    device: *const wccl_device,
    bytes: usize,
    buffer: *mut *mut c_void,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { answer("buffer", buffer, || Buffer::shareable(&open(device)?, bytes).map(keep)) }
}

/// Frees memory from either allocator.
#[unsafe(no_mangle)]
pub extern "C" fn wccl_free(buffer: *mut c_void) -> wccl_result {
    entry(|| ALLOCATIONS.release("buffer", buffer))
}

/// Lets peers on this host use the buffer in place, in calls whose buffers every rank has
/// registered, or as the input of a dispatch or a combine. It is not collective. The memory must
/// outlive the registration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_register(
    comm: *const wccl_comm,
    buffer: *mut c_void,
    bytes: usize,
    registration: *mut *mut wccl_registration,
) -> wccl_result {
    // SAFETY: the caller's pointers, and the promise above.
    unsafe {
        create("registration", registration, || {
            communicator(comm)?.register_raw(buffer, bytes).map(wccl_registration)
        })
    }
}

/// Whether every peer has mapped it. If not, calls take the ordinary path, with the same results.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_registration_is_mapped(
    registration: *const wccl_registration,
) -> bool {
    // SAFETY: the caller's handle.
    unsafe { registration.as_ref() }.is_some_and(|registration| registration.0.is_mapped())
}

/// Deregisters, without waiting. Calls that were queued or captured before are not affected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_registration_destroy(
    registration: *mut wccl_registration,
) -> wccl_result {
    // SAFETY: the caller's handle.
    unsafe { destroy(registration) }
}

/// Copies host memory to the device. It is complete on return, and waits for no stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_copy_to_device(
    device: *const wccl_device,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> wccl_result {
    // SAFETY: the caller's ranges.
    entry(|| unsafe {
        target(&open(device)?, to, bytes)?.copy_from(slice("from", from.cast(), bytes)?)
    })
}

/// Copies the device's memory to the host. It is complete on return, and waits for no stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_copy_to_host(
    device: *const wccl_device,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> wccl_result {
    // SAFETY: the caller's ranges.
    entry(|| unsafe {
        let from = source(&open(device)?, from, bytes)?;
        match (bytes, to.is_null()) {
            (0, _) => Ok(()),
            (_, true) => Err(null("to")),
            _ => from.copy_to(std::slice::from_raw_parts_mut(to.cast(), bytes)),
        }
    })
}

/// Queues a copy within the device. The ranges do not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_copy(
    device: *const wccl_device,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    stream: wccl_stream,
) -> wccl_result {
    // SAFETY: the caller's ranges and stream.
    entry(|| unsafe {
        let stream = borrow(device, stream)?;
        stream.copy(source(stream.device(), from, bytes)?, target(stream.device(), to, bytes)?)
    })
}

unsafe fn source<'a>(device: &Device, from: *const c_void, bytes: usize) -> Result<Slice<'a, u8>> {
    if from.is_null() && bytes > 0 {
        return Err(null("from"));
    }
    // SAFETY: the caller's range.
    Ok(unsafe { Slice::from_raw_parts(device, from.cast(), bytes) })
}

unsafe fn target<'a>(device: &Device, to: *mut c_void, bytes: usize) -> Result<SliceMut<'a, u8>> {
    if to.is_null() && bytes > 0 {
        return Err(null("to"));
    }
    // SAFETY: the caller's range.
    Ok(unsafe { SliceMut::from_raw_parts(device, to.cast(), bytes) })
}
