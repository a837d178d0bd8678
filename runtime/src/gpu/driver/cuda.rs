//! What is particular to the CUDA driver API.

use super::{
    Constants, Context, Driver, Library, RawLaunch, Vendor, abi::*, table::function_table,
};
use crate::Result;
use std::ffi::{c_char, c_int, c_void};

const COMPUTE_MAJOR: Attribute = Attribute(75);
const COMPUTE_MINOR: Attribute = Attribute(76);
const OWN_SHARED_BYTES: c_int = 1;
const SHARED_MEMORY_CARVEOUT: c_int = 9;
const SHARED_MEMORY_PERCENT: c_int = 33;
/// The driver gives a kernel no larger a part than its blocks could fill.
const LEAST_SHARED_BYTES: u32 = 4096;
const EVENT_WAIT_EXTERNAL: u32 = 1;
const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: RawStream,
    attributes: *const LaunchAttribute,
    attribute_count: u32,
}

function_table!(Cuda {
    error_string: cuda cuGetErrorString(Code, *mut *const c_char);
    retain_context: cuda cuDevicePrimaryCtxRetain(*mut usize, c_int);
    get_context: cuda cuCtxGetCurrent(*mut usize);
    set_context: cuda cuCtxSetCurrent(usize);
    context_device: cuda cuCtxGetDevice(*mut c_int);
    enable_peer_access: cuda cuCtxEnablePeerAccess(usize, u32);
    get_attribute: cuda cuFuncGetAttribute(*mut c_int, c_int, RawFunction);
    set_attribute: cuda cuFuncSetAttribute(RawFunction, c_int, c_int);
    copy: cuda cuMemcpyAsync(*mut u8, *const u8, usize, RawStream);
    launch: cuda cuLaunchKernelEx
        (*const LaunchConfig, RawFunction, *mut *mut c_void, *mut *mut c_void);
});

pub fn load(library: &Library) -> Result<Box<dyn Vendor>> {
    Ok(Box::new(Cuda::load(library)?))
}

impl Vendor for Cuda {
    fn constants(&self) -> &'static Constants {
        &Constants {
            wave_width: Attribute(10),
            compute_units: Attribute(16),
            integrated: Attribute(18),
            host_atomics: Attribute(86),
            coherent_host: HOST_PORTABLE_MAPPED,
            launch_list_end: 0,
            queue_setting: "CUDA_DEVICE_MAX_CONNECTIONS",
            locks_awaited_events: false,
        }
    }

    fn fix_shared_memory(&self, function: RawFunction, more: &mut u32) -> Code {
        let mut own = 0;
        // SAFETY: the function is loaded, and the pointer is to a local.
        let code = unsafe { (self.get_attribute)(&mut own, OWN_SHARED_BYTES, function) };
        if code != SUCCESS {
            return code;
        }
        *more = LEAST_SHARED_BYTES.saturating_sub(own as u32);
        // SAFETY: the function is loaded.
        unsafe { (self.set_attribute)(function, SHARED_MEMORY_CARVEOUT, SHARED_MEMORY_PERCENT) }
    }

    fn take_error(&self, code: Code) -> *const c_char {
        let mut text = std::ptr::null();
        // SAFETY: the only pointer is to a local.
        unsafe { (self.error_string)(code, &mut text) };
        text
    }

    fn architecture(&self, driver: &Driver, device: c_int) -> Result<String> {
        let major = driver.attribute(COMPUTE_MAJOR, device)?;
        Ok(format!("sm_{major}{}", driver.attribute(COMPUTE_MINOR, device)?))
    }

    fn has_shareable_memory(&self, _: &Driver, _: c_int) -> bool {
        true
    }

    fn clock_khz(&self, _: &Driver, _: c_int) -> Result<u32> {
        // The global timer counts nanoseconds.
        Ok(1_000_000)
    }

    fn context(&self, device: c_int, context: &mut Context) -> Code {
        // SAFETY: the only pointer is a reference.
        unsafe { (self.retain_context)(&mut context.0, device) }
    }

    fn current_context(&self, context: &mut Context) -> Code {
        // SAFETY: the only pointer is a reference.
        unsafe { (self.get_context)(&mut context.0) }
    }

    fn set_context(&self, context: Context) -> Code {
        // SAFETY: a `Context` is null or came from the driver, and ours are never released.
        unsafe { (self.set_context)(context.0) }
    }

    fn current_index(&self) -> Option<usize> {
        let mut device = 0;
        // SAFETY: the only pointer is to a local.
        (unsafe { (self.context_device)(&mut device) } == SUCCESS).then_some(device as usize)
    }

    fn enable_peer_access(&self, peer: Context) -> Code {
        // SAFETY: our contexts are never released.
        unsafe { (self.enable_peer_access)(peer.0, 0) }
    }

    fn allocate_shareable(&self, driver: &Driver, address: &mut *mut c_void, bytes: usize) -> Code {
        // SAFETY: the only pointer is a reference.
        unsafe { (driver.api.allocate)(address, bytes) }
    }

    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize, stream: RawStream) -> Code {
        // SAFETY: the caller's promise.
        unsafe { (self.copy)(to, from, bytes, stream) }
    }

    unsafe fn capture_wait(&self, driver: &Driver, stream: RawStream, event: RawEvent) -> Code {
        // SAFETY: the caller's promise.
        unsafe { (driver.api.wait_event)(stream, event, EVENT_WAIT_EXTERNAL) }
    }

    unsafe fn launch(&self, driver: &Driver, launch: &RawLaunch) -> Code {
        // SAFETY: the caller's promise.
        unsafe {
            let record = |event| (driver.api.record_event)(event, launch.stream);
            let code = match launch.begun.map_or(SUCCESS, record) {
                SUCCESS if launch.early => self.launch_early(launch),
                SUCCESS => launch.plain(driver),
                failure => failure,
            };
            if code == SUCCESS { launch.done.map_or(SUCCESS, record) } else { code }
        }
    }
}

impl Cuda {
    /// # Safety
    /// As for [`Vendor::launch`].
    unsafe fn launch_early(&self, launch: &RawLaunch) -> Code {
        let mut allowed =
            LaunchAttribute { id: PROGRAMMATIC_STREAM_SERIALIZATION, padding: 0, value: [0; 16] };
        allowed.value[0] = 1;
        let config = LaunchConfig {
            grid: [launch.blocks, 1, 1],
            block: [launch.threads, 1, 1],
            shared_bytes: launch.shared_bytes,
            stream: launch.stream,
            attributes: &allowed,
            attribute_count: 1,
        };
        // SAFETY: the caller's promise; the driver copies the configuration before returning.
        unsafe { (self.launch)(&config, launch.function, std::ptr::null_mut(), launch.extra) }
    }
}
