//! Devices and what is known about them.

use std::ffi::{c_char, c_int};

use wccl::{Backend, Device, Error, Result};
use wccl_boundary::argument::unsigned;

use crate::{codes::*, handle::answer, result::*};

/// The CPU or one GPU. Wherever a device is taken, NULL means `wccl_device_current(WCCL_AUTO)`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct wccl_device {
    pub backend: wccl_backend,
    pub index: c_int,
}

/// A fact about a GPU. Later versions may add more.
pub type wccl_attribute = c_int;
/// ---- The values of wccl_attribute.
///
/// Text: the product's name.
pub const WCCL_ATTRIBUTE_NAME: wccl_attribute = 0;
/// Text: "gfx1151" or "sm_90", for example.
pub const WCCL_ATTRIBUTE_ARCHITECTURE: wccl_attribute = 1;
/// Text: the PCI address.
pub const WCCL_ATTRIBUTE_BUS_ID: wccl_attribute = 2;
/// Number: lanes in a wavefront.
pub const WCCL_ATTRIBUTE_WAVE_WIDTH: wccl_attribute = 3;
/// Number: compute units, or streaming multiprocessors.
pub const WCCL_ATTRIBUTE_COMPUTE_UNITS: wccl_attribute = 4;
/// Number: 1 if host memory is the GPU's own.
pub const WCCL_ATTRIBUTE_INTEGRATED: wccl_attribute = 5;
/// Number: bytes of memory that are free now.
pub const WCCL_ATTRIBUTE_FREE_MEMORY: wccl_attribute = 6;
/// Number: the wccl_type of the fp8 that a norm writes.
pub const WCCL_ATTRIBUTE_FP8: wccl_attribute = 7;

impl From<&Device> for wccl_device {
    fn from(device: &Device) -> Self {
        Self {
            backend: choice_code(device.backend(), Backend::ALL),
            index: device.index() as c_int,
        }
    }
}

fn backend_of(code: wccl_backend) -> Result<Backend> {
    match choice("backend", code, Backend::ALL)? {
        Some(backend) => Ok(backend),
        None => wccl_boundary::span::default_backend(),
    }
}

pub(crate) unsafe fn open(device: *const wccl_device) -> Result<Device> {
    // SAFETY: the caller's pointer.
    match unsafe { device.as_ref() } {
        Some(device) => Device::open(backend_of(device.backend)?, unsigned("index", device.index)?),
        None => Device::current(Some(backend_of(WCCL_AUTO)?)),
    }
}

/// How many devices a backend has.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_count(
    backend: wccl_backend,
    count: *mut c_int,
) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { answer("count", count, || Ok(Device::count(backend_of(backend)?)? as c_int)) }
}

/// The calling thread's current GPU. With WCCL_AUTO and no GPU, it is the CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_current(
    backend: wccl_backend,
    device: *mut wccl_device,
) -> wccl_result {
    let current = || Ok((&Device::current(Some(backend_of(backend)?))?).into());
    // SAFETY: the caller's pointer.
    unsafe { answer("device", device, current) }
}

/// Makes it the thread's current device. No other call changes that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_make_current(device: *const wccl_device) -> wccl_result {
    // SAFETY: the caller's pointer.
    entry(|| unsafe { open(device) }?.make_current())
}

/// Reads an attribute that is a number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_number(
    device: *const wccl_device,
    attribute: wccl_attribute,
    number: *mut u64,
) -> wccl_result {
    let read = |device: Device| match (attribute, device.info()) {
        (WCCL_ATTRIBUTE_WAVE_WIDTH, Some(info)) => Ok(info.wave_width.into()),
        (WCCL_ATTRIBUTE_COMPUTE_UNITS, Some(info)) => Ok(info.compute_units.into()),
        (WCCL_ATTRIBUTE_INTEGRATED, Some(info)) => Ok(info.integrated.into()),
        (WCCL_ATTRIBUTE_FREE_MEMORY, _) => Ok(device.free_memory()? as u64),
        (WCCL_ATTRIBUTE_FP8, _) => Ok(device.fp8() as u64),
        _ => Err(Error::invalid(format_args!("attribute {attribute} is no number of {device}"))),
    };
    // SAFETY: the caller's pointers.
    unsafe { answer("number", number, || read(open(device)?)) }
}

/// Reads an attribute that is text, cut to fit `capacity` with its closing zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_device_text(
    device: *const wccl_device,
    attribute: wccl_attribute,
    text: *mut c_char,
    capacity: usize,
) -> wccl_result {
    entry(|| {
        // SAFETY: the caller's pointer.
        let device = unsafe { open(device) }?;
        let value = match (attribute, device.info()) {
            (WCCL_ATTRIBUTE_NAME, None) => device.backend().name(),
            (WCCL_ATTRIBUTE_NAME, Some(info)) => &info.name,
            (WCCL_ATTRIBUTE_ARCHITECTURE, Some(info)) => &info.architecture,
            (WCCL_ATTRIBUTE_BUS_ID, Some(info)) => &info.bus_id,
            _ => {
                return Err(Error::invalid(format!(
                    "attribute {attribute} is no text of {device}"
                )));
            }
        };
        if text.is_null() || capacity == 0 {
            return Err(Error::invalid("text has no room"));
        }
        let len = value.len().min(capacity - 1);
        // SAFETY: `text` has room for `capacity` bytes.
        unsafe {
            text.copy_from_nonoverlapping(value.as_ptr().cast(), len);
            text.add(len).write(0);
        }
        Ok(())
    })
}
