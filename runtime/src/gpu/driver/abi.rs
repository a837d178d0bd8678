//! The C types of both GPU runtimes.

use std::ffi::{c_int, c_void};

/// A result code. An integer, since each release adds values.
pub type Code = c_int;
pub const SUCCESS: Code = 0;
pub const OUT_OF_MEMORY: Code = 2;
pub const NO_DEVICE: Code = 100;
pub const NOT_READY: Code = 600;
pub const PEER_ACCESS_ALREADY_ENABLED: Code = 704;

pub const HIGH_PRIORITY: c_int = -1;
pub const STREAM_NON_BLOCKING: u32 = 1;
pub const EVENT_DISABLE_TIMING: u32 = 2;
pub const HOST_PORTABLE_MAPPED: u32 = 1 | 2;
pub const IPC_LAZY_PEER_ACCESS: u32 = 1;
pub const ADD_CAPTURE_DEPENDENCIES: u32 = 0;
pub const SET_CAPTURE_DEPENDENCIES: u32 = 1;
pub const USER_OBJECT_NO_DESTRUCTOR_SYNC: u32 = 1;
pub const USER_OBJECT_MOVE: u32 = 1;
pub const LAUNCH_BUFFER_POINTER: usize = 1;
pub const LAUNCH_BUFFER_SIZE: usize = 2;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub *mut c_void);
        // SAFETY: an opaque handle, which the runtime lets any thread use.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}
    )*};
}
handles!(RawStream RawEvent RawGraph RawGraphExec RawNode RawModule RawFunction RawUserObject);

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub u32);
    )*};
}
integers!(Attribute CaptureMode CaptureStatus CopyKind PointerAttribute);

pub const CAPTURE_THREAD_LOCAL: CaptureMode = CaptureMode(1);
pub const CAPTURE_RELAXED: CaptureMode = CaptureMode(2);
pub const POINTER_BUFFER_ID: PointerAttribute = PointerAttribute(7);
pub const POINTER_DEVICE: PointerAttribute = PointerAttribute(9);
pub const NOT_CAPTURING: CaptureStatus = CaptureStatus(0);
pub const CAPTURING: CaptureStatus = CaptureStatus(1);

/// Names an allocation to other processes on this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Uuid(pub [u8; 16]);

/// Makes a stream that runs on the compute units of a mask with so many words.
pub type CreateWithMask = unsafe extern "C" fn(*mut RawStream, u32, *const u32) -> Code;

pub type Destructor = Option<unsafe extern "C" fn(*mut c_void)>;
