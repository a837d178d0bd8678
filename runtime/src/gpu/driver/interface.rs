//! A loaded runtime, and what each vendor has to supply for it.

use super::{GraphEdits, Library, abi::*, api};
use crate::{Backend, Error, ErrorKind, Result};
use std::ffi::{CStr, c_char, c_int, c_void};

/// What makes a device current on a thread: a CUDA context or a HIP device number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context(pub(super) usize);

/// The numbers that differ between the vendors.
pub struct Constants {
    pub wave_width: Attribute,
    pub compute_units: Attribute,
    pub integrated: Attribute,
    pub host_atomics: Attribute,
    /// Flags for pinned memory that the host and a running kernel both see at once.
    pub coherent_host: u32,
    /// Ends the `extra` list of a launch.
    pub launch_list_end: usize,
    /// The variable that sets how many streams can run side by side.
    pub queue_setting: &'static str,
    /// Whether every use of an event blocks while a thread is in the call that waits for it.
    pub locks_awaited_events: bool,
}

/// The calls that differ between the vendors. `device` is the runtime's own handle.
pub trait Vendor: Send + Sync {
    fn constants(&self) -> &'static Constants;
    /// The text of a failure. Also keeps it from showing up in the host program's own checks.
    fn take_error(&self, code: Code) -> *const c_char;
    /// Fixes the part of a compute unit's cache that is shared memory while this kernel runs. That
    /// holds if each launch takes so much `more` of it than the kernel's own.
    fn fix_shared_memory(&self, _function: RawFunction, _more: &mut u32) -> Code {
        SUCCESS
    }
    /// Set if the runtime is fast only on a graph that is one chain.
    fn chain_edits(&self) -> Option<&GraphEdits> {
        None
    }
    /// Set if a stream with a mask of compute units shares its hardware queue with no other.
    fn own_queue(&self) -> Option<CreateWithMask> {
        None
    }
    /// `gfx1151` or `sm_90`.
    fn architecture(&self, driver: &Driver, device: c_int) -> Result<String>;
    /// Whether peers can write this device's memory while its kernels watch it.
    fn has_shareable_memory(&self, driver: &Driver, device: c_int) -> bool;
    /// The rate of the kernels' clock, in ticks per millisecond.
    fn clock_khz(&self, driver: &Driver, device: c_int) -> Result<u32>;
    fn context(&self, device: c_int, context: &mut Context) -> Code;
    fn current_context(&self, context: &mut Context) -> Code;
    fn set_context(&self, context: Context) -> Code;
    /// The index of the calling thread's device, if it has one.
    fn current_index(&self) -> Option<usize>;
    fn enable_peer_access(&self, peer: Context) -> Code;
    fn allocate_shareable(&self, driver: &Driver, address: &mut *mut c_void, bytes: usize) -> Code;

    /// # Safety
    /// Both ranges stay valid until the stream has run the copy.
    unsafe fn copy(&self, to: *mut u8, from: *const u8, bytes: usize, stream: RawStream) -> Code;

    /// Makes every replay of what `stream` captures next wait for the latest record of `event`.
    ///
    /// # Safety
    /// Both are alive, and the stream is capturing.
    unsafe fn capture_wait(&self, driver: &Driver, stream: RawStream, event: RawEvent) -> Code;

    /// # Safety
    /// The function, stream and event are alive, and the argument is right for the function.
    unsafe fn launch(&self, driver: &Driver, launch: &RawLaunch) -> Code;
}

/// One launch of a kernel with a single argument.
pub struct RawLaunch {
    pub function: RawFunction,
    pub blocks: u32,
    pub threads: u32,
    /// Of shared memory, beside the kernel's own.
    pub shared_bytes: u32,
    pub stream: RawStream,
    /// The argument's address and size, in the form of the runtimes' `extra` list.
    pub extra: *mut *mut c_void,
    /// Whether it may start before the kernel ahead of it ends.
    pub early: bool,
    /// Events to record before and after it. Never under capture, nor the first alone.
    pub begun: Option<RawEvent>,
    pub done: Option<RawEvent>,
}

impl RawLaunch {
    /// Launches it with none of its options.
    ///
    /// # Safety
    /// As for [`Vendor::launch`].
    pub(super) unsafe fn plain(&self, driver: &Driver) -> Code {
        let Self { function, blocks, threads, shared_bytes, stream, extra, .. } = *self;
        let no_list = std::ptr::null_mut();
        // SAFETY: the caller's promise.
        unsafe {
            (driver.api.launch)(
                function,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                shared_bytes,
                stream,
                no_list,
                extra,
            )
        }
    }
}

/// A loaded and initialised GPU runtime.
pub struct Driver {
    pub api: api::Api,
    pub vendor: Box<dyn Vendor>,
    pub device_count: usize,
    pub(super) library: &'static Library,
}

impl Driver {
    pub fn backend(&self) -> Backend {
        self.library.backend
    }

    /// The library and its version, for people.
    pub fn describe(&self) -> String {
        let mut version = 0;
        // SAFETY: the only pointer is to a local.
        unsafe { (self.api.version)(&mut version) };
        let (major, minor) = match self.backend() {
            Backend::Hip => (version / 10_000_000, version / 100_000 % 100),
            _ => (version / 1000, version / 10 % 100),
        };
        format!("{} {major}.{minor}", self.library.path.display())
    }

    /// Turns a result code into an error that says what we were trying to do.
    #[inline]
    pub fn check(&self, code: Code, action: impl std::fmt::Display) -> Result<()> {
        if code == SUCCESS { Ok(()) } else { Err(self.error(code, &action)) }
    }

    #[cold]
    fn error(&self, code: Code, action: &dyn std::fmt::Display) -> Error {
        let text = self.vendor.take_error(code);
        // SAFETY: the runtime's own static string.
        let text = if text.is_null() { c"unknown error" } else { unsafe { CStr::from_ptr(text) } };
        let kind = if code == OUT_OF_MEMORY { ErrorKind::System } else { ErrorKind::Gpu };
        let (backend, text) = (self.backend(), text.to_string_lossy());
        Error::new(kind, format!("{backend} could not {action}: {text} (error {code})"))
    }

    /// Reads the answer of a query: done, not yet, or failed.
    pub fn is_done(&self, code: Code) -> Result<bool> {
        if code == NOT_READY {
            return Ok(false);
        }
        self.check(code, "run the queued work").map(|()| true)
    }

    pub fn attribute(&self, attribute: Attribute, device: c_int) -> Result<u32> {
        let mut value = 0;
        // SAFETY: the only pointer is to a local.
        let code = unsafe { (self.api.attribute)(&mut value, attribute, device) };
        self.check(code, format_args!("read device attribute {}", attribute.0))?;
        Ok(value as u32)
    }
}

/// The text before the first NUL of a buffer that a runtime filled.
pub fn text_of(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
