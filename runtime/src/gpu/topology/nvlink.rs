//! Whether NVLink joins two GPUs. NVML is asked, since CUDA knows only the GPUs that the process
//! was given, and often that is one.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    ptr::null_mut,
    sync::OnceLock,
};

/// `NVML_P2P_CAPS_INDEX_NVLINK`.
const NVLINK: c_int = 2;
/// `NVML_SUCCESS`, and `NVML_P2P_STATUS_OK`.
const OK: c_int = 0;

type Handle = *mut c_void;

struct Nvml {
    by_bus_id: unsafe extern "C" fn(*const c_char, *mut Handle) -> c_int,
    peer_status: unsafe extern "C" fn(Handle, Handle, c_int, *mut c_int) -> c_int,
}

impl Nvml {
    fn load() -> Option<Self> {
        // SAFETY: the driver's own library, which is leaked. The signatures are those of `nvml.h`.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new("libnvidia-ml.so.1").ok()?));
            let init = library.get::<unsafe extern "C" fn() -> c_int>("nvmlInit_v2").ok()?;
            let by_bus_id = *library.get("nvmlDeviceGetHandleByPciBusId_v2").ok()?;
            let peer_status = *library.get("nvmlDeviceGetP2PStatus").ok()?;
            (init() == OK).then_some(Self { by_bus_id, peer_status })
        }
    }

    fn gpu(&self, bus_id: &str) -> Option<Handle> {
        let (bus_id, mut handle) = (CString::new(bus_id).ok()?, null_mut());
        // SAFETY: a C string, and a pointer to a local.
        (unsafe { (self.by_bus_id)(bus_id.as_ptr(), &mut handle) } == OK).then_some(handle)
    }
}

/// `None` if NVML is missing or cannot tell.
pub(super) fn joins(one: &str, other: &str) -> Option<bool> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    let (nvml, mut status) = (NVML.get_or_init(Nvml::load).as_ref()?, 0);
    let (one, other) = (nvml.gpu(one)?, nvml.gpu(other)?);
    // SAFETY: handles last for as long as the library, and the pointer is to a local.
    (unsafe { (nvml.peer_status)(one, other, NVLINK, &mut status) } == OK).then_some(status == OK)
}
