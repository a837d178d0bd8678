//! A shared object whose symbols are checked to be its own.

use std::ffi::{CStr, CString, c_void};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A loaded file. It is never unloaded: libraries like these leave threads behind.
pub(crate) struct Object {
    handle: *mut c_void,
    pub(crate) path: PathBuf,
}

impl Object {
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        Self::load(path.canonicalize().map_err(|error| cannot_load(path, &error))?)
    }

    /// The loader takes a copy for another library. It is in memory, so nothing is left behind.
    pub(crate) fn open_copy(path: &Path) -> Result<Self, String> {
        let copy = || {
            // SAFETY: the name ends in a zero, and a new descriptor has no other owner.
            let mut file = unsafe {
                match libc::memfd_create(c"copy".as_ptr(), libc::MFD_CLOEXEC) {
                    -1 => return Err(io::Error::last_os_error()),
                    descriptor => File::from_raw_fd(descriptor),
                }
            };
            io::copy(&mut File::open(path)?, &mut file)?;
            // It stays open, or the next copy would have the same name.
            Ok(format!("/proc/self/fd/{}", file.into_raw_fd()))
        };
        Self::load(copy().map_err(|error| cannot_load(path, &error))?.into())
    }

    fn load(path: PathBuf) -> Result<Self, String> {
        let failure = |why: &dyn Display| cannot_load(&path, why);
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| failure(&error))?;
        // SAFETY: the name ends in a zero, and the user chose to run this library's code.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            // SAFETY: dlerror returns a string after a failed dlopen on the same thread.
            return Err(failure(&unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy()));
        }
        Ok(Self { handle, path })
    }

    /// The address of a symbol, if the object exports it.
    ///
    /// It is an error if the symbol comes from a dependency, or if a preloaded library has it too:
    /// the object's calls to itself would go there.
    pub(crate) fn symbol(&self, name: &CStr) -> Result<Option<*mut c_void>, String> {
        // SAFETY: both handles are valid and the name ends in a zero.
        let [own, global] = [self.handle, libc::RTLD_DEFAULT]
            .map(|scope| unsafe { libc::dlsym(scope, name.as_ptr()) });
        if own.is_null() {
            return Ok(None);
        }
        match [own, global].into_iter().filter_map(file_of).find(|file| *file != self.path) {
            None => Ok(Some(own)),
            Some(file) => Err(format!(
                "{} of {} resolves to {}; name that file, or take it out of LD_PRELOAD",
                name.to_string_lossy(),
                self.path.display(),
                file.display()
            )),
        }
    }
}

fn cannot_load(path: &Path, why: &dyn Display) -> String {
    format!("cannot load {}: {why}", path.display())
}

fn file_of(address: *mut c_void) -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr takes any address, and fills `info` with a file name when it succeeds.
    let name = unsafe {
        if libc::dladdr(address, info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    let path = Path::new(std::ffi::OsStr::from_bytes(name.to_bytes()));
    Some(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
}
