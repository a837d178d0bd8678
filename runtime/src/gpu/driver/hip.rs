//! What is particular to the HIP runtime. Numbers and layouts hold for ROCm 6 and 7.

use super::{
    Constants, Context, Driver, GraphEdits, Library, RawLaunch, Vendor, abi::*,
    table::function_table, text_of,
};
use crate::{Backend, Result};
use std::{
    ffi::{c_char, c_int, c_void},
    ptr::{null, null_mut},
};

pub const FINE_GRAIN_SUPPORT: Attribute = Attribute(10016);
const WALL_CLOCK_RATE: Attribute = Attribute(10017);
pub const COPY_BY_ADDRESS: CopyKind = CopyKind(4);
pub const HOST_COHERENT: u32 = 0x4000_0000;
pub const FINE_GRAINED: u32 = 1;
const UNCACHED: u32 = 3;

pub const CONSTANTS: Constants = Constants {
    wave_width: Attribute(87),
    compute_units: Attribute(63),
    integrated: Attribute(16),
    host_atomics: Attribute(15),
    // Without the coherent flag HIP hands out coarse memory.
    coherent_host: HOST_PORTABLE_MAPPED | HOST_COHERENT,
    launch_list_end: 3,
    queue_setting: "GPU_MAX_HW_QUEUES",
    locks_awaited_events: true,
};

/// `hipDeviceProp_tR0600`, of which only the architecture's name is read.
#[repr(C, align(8))]
struct Properties {
    before: [u8; 1160],
    architecture: [u8; 256],
    after: [u8; 56],
}
const _: () = assert!(size_of::<Properties>() == 1472);

function_table!(Calls {
    last_error: hip hipGetLastError();
    get_device: hip hipGetDevice(*mut c_int);
    set_device: hip hipSetDevice(c_int);
    enable_peer_access: hip hipDeviceEnablePeerAccess(c_int, u32);
    allocate_with_flags: hip hipExtMallocWithFlags(*mut *mut c_void, usize, u32);
    copy: hip hipMemcpyAsync(*mut c_void, *const c_void, usize, CopyKind, RawStream);
    create_masked_stream: hip hipExtStreamCreateWithCUMask(*mut RawStream, u32, *const u32);
    add_wait_node: hip hipGraphAddEventWaitNode
        (*mut RawNode, RawGraph, *const RawNode, usize, RawEvent);
});

/// `hipExtModuleLaunchKernel`: the grid in threads, the block, shared bytes, the stream, two
/// argument lists, events for the start and the end, and flags.
#[rustfmt::skip]
type LaunchWithEvents = unsafe extern "C" fn(
    RawFunction, u32, u32, u32, u32, u32, u32, usize, RawStream,
    *mut *mut c_void, *mut *mut c_void, RawEvent, RawEvent, u32,
) -> Code;

struct Hip {
    launch_with_events: LaunchWithEvents,
    calls: Calls,
    edits: GraphEdits,
    error_string: unsafe extern "C" fn(Code) -> *const c_char,
    properties: unsafe extern "C" fn(*mut Properties, c_int) -> Code,
}

pub fn load(library: &Library) -> Result<Box<dyn Vendor>> {
    // SAFETY: the fields have the signatures in HIP's headers.
    let (launch_with_events, error_string, properties) = unsafe {
        (
            library.function(&[(Backend::Hip, "hipExtModuleLaunchKernel")])?,
            library.function(&[(Backend::Hip, "hipGetErrorString")])?,
            library.function(&[(Backend::Hip, "hipGetDevicePropertiesR0600")])?,
        )
    };
    let (calls, edits) = (Calls::load(library)?, GraphEdits::load(library)?);
    Ok(Box::new(Hip { calls, edits, launch_with_events, error_string, properties }))
}

impl Vendor for Hip {
    fn constants(&self) -> &'static Constants {
        &CONSTANTS
    }

    fn take_error(&self, code: Code) -> *const c_char {
        // SAFETY: neither call takes a pointer.
        unsafe {
            (self.calls.last_error)();
            (self.error_string)(code)
        }
    }

    fn chain_edits(&self) -> Option<&GraphEdits> {
        Some(&self.edits)
    }

    fn own_queue(&self) -> Option<CreateWithMask> {
        Some(self.calls.create_masked_stream)
    }

    fn architecture(&self, driver: &Driver, device: c_int) -> Result<String> {
        let mut properties =
            Properties { before: [0; 1160], architecture: [0; 256], after: [0; 56] };
        // SAFETY: the R0600 entry point fills exactly this layout in every release.
        let code = unsafe { (self.properties)(&mut properties, device) };
        driver.check(code, "read the device's properties")?;
        // Features follow the name, as in gfx90a:sramecc+:xnack-.
        Ok(text_of(&properties.architecture).split(':').next().unwrap_or_default().to_owned())
    }

    fn has_shareable_memory(&self, driver: &Driver, device: c_int) -> bool {
        // Asking is the only way: without the pool, allocation succeeds and gives coarse memory.
        driver.attribute(FINE_GRAIN_SUPPORT, device).is_ok_and(|supported| supported != 0)
    }

    fn clock_khz(&self, driver: &Driver, device: c_int) -> Result<u32> {
        driver.attribute(WALL_CLOCK_RATE, device)
    }

    fn context(&self, device: c_int, context: &mut Context) -> Code {
        *context = Context(device as usize);
        SUCCESS
    }

    fn current_context(&self, context: &mut Context) -> Code {
        let mut device = 0;
        // SAFETY: the only pointer is to a local.
        let code = unsafe { (self.calls.get_device)(&mut device) };
        *context = Context(device as usize);
        code
    }

    fn set_context(&self, context: Context) -> Code {
        // SAFETY: takes no pointer.
        unsafe { (self.calls.set_device)(context.0 as c_int) }
    }

    fn current_index(&self) -> Option<usize> {
        let mut context = Context(0);
        (self.current_context(&mut context) == SUCCESS).then_some(context.0)
    }

    fn enable_peer_access(&self, peer: Context) -> Code {
        // SAFETY: takes no pointer.
        unsafe { (self.calls.enable_peer_access)(peer.0 as c_int, 0) }
    }

    fn allocate_shareable(&self, _: &Driver, address: &mut *mut c_void, bytes: usize) -> Code {
        // SAFETY: the only pointer is a reference.
        let mut allocate =
            |flags| unsafe { (self.calls.allocate_with_flags)(address, bytes, flags) };
        match allocate(UNCACHED) {
            SUCCESS => SUCCESS,
            refusal => {
                self.take_error(refusal);
                allocate(FINE_GRAINED)
            }
        }
    }

    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize, stream: RawStream) -> Code {
        // SAFETY: the caller's promise.
        unsafe { (self.calls.copy)(to.cast(), from.cast(), bytes, COPY_BY_ADDRESS, stream) }
    }

    // After hipEventRecord, ROCm 6 ties an event to that stream: using the event then breaks a
    // capture there, and is ignored once the stream is gone. A launch's own events have no such tie.
    unsafe fn launch(&self, driver: &Driver, launch: &RawLaunch) -> Code {
        let RawLaunch { function, blocks, threads, stream, extra, begun, done, .. } = *launch;
        let (grid, start, run) =
            (blocks.saturating_mul(threads), begun.unwrap_or_default(), self.launch_with_events);
        // SAFETY: the caller's promise.
        unsafe {
            match done {
                Some(end) => run(
                    function,
                    grid,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    launch.shared_bytes as usize,
                    stream,
                    null_mut(),
                    extra,
                    start,
                    end,
                    0,
                ),
                None => launch.plain(driver),
            }
        }
    }

    // ROCm 6 refuses the flag that does this in CUDA, so the node is added by hand.
    unsafe fn capture_wait(&self, driver: &Driver, stream: RawStream, event: RawEvent) -> Code {
        let (mut status, mut graph, mut node) = Default::default();
        let (mut tips, mut count) = (null(), 0);
        let api = &driver.api;
        // SAFETY: the caller's promise; the list of tips lasts until the stream next changes.
        unsafe {
            let mut code = (api.capture_info)(
                stream,
                &mut status,
                null_mut(),
                &mut graph,
                &mut tips,
                &mut count,
            );
            if code == SUCCESS {
                code = (self.calls.add_wait_node)(&mut node, graph, tips, count, event);
            }
            if code == SUCCESS {
                code = (api.update_capture)(stream, &mut node, 1, SET_CAPTURE_DEPENDENCIES);
            }
            code
        }
    }
}
