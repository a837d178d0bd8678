//! The two SMI functions that ROCm builds of PyTorch import without linking an SMI library.
//!
//! Ours also shadow those of a real SMI library in the process, even in its calls to itself. So
//! they pass the call on if one is loaded, and load none.

use std::{
    ffi::{CStr, CString, c_int, c_void},
    mem::transmute,
};

/// `rsmi_status_t`.
type Status = u32;
const SUCCESS: Status = 0;
const NOT_SUPPORTED: Status = 2;

#[unsafe(no_mangle)]
extern "C" fn rsmi_init(flags: u64) -> Status {
    let statuses = real_functions(c"rsmi_init").into_iter().map(|function| {
        // SAFETY: this is the function's signature.
        unsafe { transmute::<*mut c_void, extern "C" fn(u64) -> Status>(function)(flags) }
    });
    // With none loaded there is nothing to set up, and the queries say so.
    statuses.min().unwrap_or(SUCCESS)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rsmi_is_P2P_accessible(from: u32, to: u32, accessible: *mut bool) -> Status {
    type Function = unsafe extern "C" fn(u32, u32, *mut bool) -> Status;
    real_functions(c"rsmi_is_P2P_accessible").first().map_or(NOT_SUPPORTED, |&function| {
        // SAFETY: this is the function's signature, and the pointer is the caller's.
        unsafe { transmute::<*mut c_void, Function>(function)(from, to, accessible) }
    })
}

/// The function of this name in each SMI library that is loaded already.
fn real_functions(name: &CStr) -> Vec<*mut c_void> {
    let mut paths = Vec::<CString>::new();
    // SAFETY: the callback gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(note_smi_library), (&raw mut paths).cast()) };
    let find = |path: &CString| {
        // SAFETY: both are C strings, and whoever loaded the library keeps it loaded.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let function = (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()))?;
            libc::dlclose(library);
            (!function.is_null()).then_some(function)
        }
    };
    paths.iter().filter_map(find).collect()
}

unsafe extern "C" fn note_smi_library(
    object: *mut libc::dl_phdr_info,
    _size: usize,
    paths: *mut c_void,
) -> c_int {
    // SAFETY: the loader names every object, and `paths` is `real_functions`' vector.
    let (path, paths) =
        unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *paths.cast::<Vec<CString>>()) };
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if file.starts_with(b"librocm_smi") || file.starts_with(b"libamd_smi") {
        paths.push(path.to_owned());
    }
    0
}
