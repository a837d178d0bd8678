//! Finding and loading a vendor's shared library.

use super::hip_paths;
use crate::{Backend, Error, ErrorKind, Result};
use libloading::os::unix;
use std::{
    ffi::{CStr, OsStr, c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const CUDA: &str = "libcuda.so.1";

/// A vendor's shared library.
pub struct Library {
    pub backend: Backend,
    /// The file that was taken.
    pub path: PathBuf,
    handle: unix::Library,
}

fn open(path: &Path, flags: c_int) -> Result<unix::Library, libloading::Error> {
    // SAFETY: the vendor's library, whose initialisers ask nothing of us, or one that is loaded.
    unsafe { unix::Library::open(Some(path.as_os_str()), libc::RTLD_LAZY | flags) }
}

/// # Safety
/// It is a C string.
unsafe fn path_at(name: *const libc::c_char) -> PathBuf {
    // SAFETY: the caller's promise.
    OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()).into()
}

/// The file that defines `symbol`, of a library and those that it needs.
fn home_of(symbol: &str, library: &unix::Library) -> Option<PathBuf> {
    // SAFETY: the address is only looked up, and the loader's names are C strings.
    unsafe {
        let (address, mut found) = (*library.get::<*mut c_void>(symbol).ok()?, std::mem::zeroed());
        (libc::dladdr(address, &mut found) != 0).then(|| path_at(found.dli_fname))
    }
}

/// The libraries of this process, in the order in which they were loaded.
fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn note(file: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader's description, and the list below.
        unsafe { (*all.cast::<Vec<PathBuf>>()).push(path_at((*file).dlpi_name)) };
        0
    }
    let mut all = Vec::<PathBuf>::new();
    // SAFETY: the list outlives the walk.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut all).cast()) };
    all.retain(|file| !file.as_os_str().is_empty());
    all
}

impl Library {
    /// The copy that this process has already. Wheels rename HIP, so it is known by what it defines.
    pub fn loaded(backend: Backend) -> Option<Self> {
        let mut files = if backend == Backend::Hip { loaded_files() } else { vec![CUDA.into()] };
        // A profiler that is loaded first may define HIP's functions too.
        files.sort_by_key(|file| !file.to_string_lossy().contains("libamdhip64"));
        files.iter().find_map(|file| Self::within(backend, &open(file, libc::RTLD_NOLOAD).ok()?))
    }

    fn within(backend: Backend, library: &unix::Library) -> Option<Self> {
        let mark = if backend == Backend::Hip { "hipRuntimeGetVersion" } else { "cuInit" };
        let path = home_of(mark, library)?;
        Some(Self { backend, handle: open(&path, libc::RTLD_NOLOAD).ok()?, path })
    }

    fn is_outdated(&self) -> bool {
        self.backend == Backend::Hip
            && home_of("hipGetDevicePropertiesR0600", &self.handle).is_none()
    }

    /// A runtime that the host program has loaded wins: its streams mean nothing to another.
    pub fn find(backend: Backend) -> Result<Self> {
        if let Some(loaded) = Self::loaded(backend) {
            return Ok(loaded);
        }
        let (candidates, mut why) = match backend {
            Backend::Hip => (hip_paths::candidates(), hip_paths::NOT_FOUND.to_owned()),
            _ => (vec![CUDA.into()], format!("cannot load {CUDA}")),
        };
        let mut kind = ErrorKind::Unsupported;
        for path in candidates {
            match open(&path, 0).map(|library| Self::within(backend, &library)) {
                Ok(Some(library)) if library.is_outdated() => {
                    why = format!("{} is older than ROCm 6", path.display());
                    // With an AMD GPU at hand, the CPU is no answer.
                    if Path::new("/dev/kfd").exists() {
                        kind = ErrorKind::Gpu;
                    }
                }
                Ok(Some(library)) => return Ok(library),
                Ok(None) => why = format!("{} is some other library", path.display()),
                Err(error) if path.is_absolute() => {
                    let cause = std::error::Error::source(&error).unwrap_or(&error);
                    why = format!("cannot load {}: {cause}", path.display());
                }
                Err(_) => {}
            }
        }
        Err(Error::new(kind, format!("no {backend} runtime: {why}")))
    }

    /// The function that has one of these names in this vendor's library.
    ///
    /// # Safety
    /// `F` is its type.
    pub unsafe fn function<F: Copy>(&self, names: &[(Backend, &str)]) -> Result<F> {
        let name = names.iter().find(|entry| entry.0 == self.backend).map_or("", |entry| entry.1);
        // SAFETY: the caller gives the type, and a loaded library is never unloaded.
        let symbol = unsafe { self.handle.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| {
            let (path, needed) = (self.path.display(), "ROCm 6 or a CUDA 12 driver");
            Error::new(ErrorKind::Gpu, format!("{path} lacks {name}: wccl needs {needed}"))
        })
    }
}
