//! Opaque handles are boxes.

use std::ptr::null_mut;

use wccl::Result;
use wccl_boundary::argument::output;

use crate::result::{entry, wccl_result};

/// Stores a handle to what `make` gives, or NULL if it fails.
pub(crate) unsafe fn create<T>(
    name: &str,
    out: *mut *mut T,
    make: impl FnOnce() -> Result<T>,
) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { create_or_null(name, out, || make().map(Some)) }
}

pub(crate) unsafe fn create_or_null<T>(
    name: &str,
    out: *mut *mut T,
    make: impl FnOnce() -> Result<Option<T>>,
) -> wccl_result {
    entry(|| {
        // SAFETY: the caller's pointer.
        let out = unsafe { output(name, out) }?.write(null_mut());
        *out = make()?.map_or(null_mut(), |value| Box::into_raw(Box::new(value)));
        Ok(())
    })
}

pub(crate) unsafe fn destroy<T>(handle: *mut T) -> wccl_result {
    entry(|| {
        // SAFETY: a handle that is not null came from `create`, and the caller is done with it.
        drop((!handle.is_null()).then(|| unsafe { Box::from_raw(handle) }));
        Ok(())
    })
}

/// Stores the value that `get` gives.
pub(crate) unsafe fn answer<T>(
    name: &str,
    out: *mut T,
    get: impl FnOnce() -> Result<T>,
) -> wccl_result {
    entry(|| {
        // SAFETY: the caller's pointer.
        unsafe { output(name, out) }?.write(get()?);
        Ok(())
    })
}
