//! libibverbs, loaded on first use, and the objects made with it.

use std::{
    ffi::{CStr, c_int},
    io,
    sync::OnceLock,
};

use rustix::process::{Resource, getrlimit};

use super::abi::*;
use crate::{Error, ErrorKind, Result, error::system_error};

pub(super) fn verbs() -> Result<&'static Verbs> {
    static VERBS: OnceLock<Result<Verbs>> = OnceLock::new();
    let load = || {
        // SAFETY: this is that library, and it is leaked. Where the kernel does not protect pinned
        // pages across a fork, `fork_init` does.
        unsafe {
            let verbs =
                Verbs::load(Box::leak(Box::new(libloading::Library::new("libibverbs.so.1")?)))?;
            (verbs.fork_init)();
            Ok(verbs)
        }
    };
    let missing = |_: libloading::Error| {
        Error::new(ErrorKind::Unsupported, "libibverbs.so.1 cannot be loaded: install rdma-core")
    };
    VERBS.get_or_init(|| load().map_err(missing)).as_ref().map_err(Error::clone)
}

/// An open card, and all that was made on it. They are destroyed in reverse.
pub(super) struct Card {
    pub verbs: &'static Verbs,
    pub name: String,
    objects: Vec<(*mut Opaque, Destroy)>,
}

// SAFETY: every verb may be called from any thread.
unsafe impl Send for Card {}
// SAFETY: as above.
unsafe impl Sync for Card {}

impl Card {
    /// Opens each card whose name is `wanted`.
    pub fn open_all(wanted: impl Fn(&str) -> bool) -> Result<Vec<Result<Self>>> {
        let (verbs, mut count, mut cards) = (verbs()?, 0, Vec::new());
        // SAFETY: the list has `count` devices, which are used only until it is freed.
        unsafe {
            let list = (verbs.get_device_list)(&mut count);
            if list.is_null() {
                return Ok(cards);
            }
            for &device in std::slice::from_raw_parts(list, count as usize) {
                let name = CStr::from_ptr((verbs.get_device_name)(device)).to_string_lossy();
                if wanted(&name) {
                    let mut card = Self { verbs, name: name.into_owned(), objects: Vec::new() };
                    let opened = card.keep("open", (verbs.open_device)(device), verbs.close_device);
                    cards.push(opened.map(|_| card));
                }
            }
            (verbs.free_device_list)(list);
        }
        Ok(cards)
    }

    pub fn open(name: &str) -> Result<Self> {
        let gone = || Err(Error::new(ErrorKind::System, format_args!("{name} has gone")));
        Self::open_all(|other| other == name)?.pop().unwrap_or_else(gone)
    }

    pub fn context(&self) -> *mut Opaque {
        self.objects[0].0
    }

    /// Takes over what a verb has just returned.
    pub fn keep(
        &mut self,
        action: &str,
        made: *mut Opaque,
        destroy: Destroy,
    ) -> Result<*mut Opaque> {
        if made.is_null() {
            return Err(self.failure(action, io::Error::last_os_error()));
        }
        self.objects.push((made, destroy));
        Ok(made)
    }

    pub fn failure(&self, action: &str, error: io::Error) -> Error {
        let name = &self.name;
        let refused = matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::EPERM));
        match getrlimit(Resource::Memlock).current.filter(|_| refused) {
            Some(limit) => Error::new(
                ErrorKind::System,
                format_args!(
                    "cannot {action} {name}: the locked-memory limit of {} KiB is too low; set \
                     `ulimit -l unlimited`",
                    limit >> 10
                ),
            ),
            None => system_error(format_args!("cannot {action} {name}"), error),
        }
    }

    pub fn protection_domain(&mut self) -> Result<*mut Opaque> {
        // SAFETY: the context is open.
        let made = unsafe { (self.verbs.alloc_pd)(self.context()) };
        self.keep("make a protection domain on", made, self.verbs.dealloc_pd)
    }

    /// Returns the local and the remote key.
    ///
    /// # Safety
    /// `domain` is this card's, and the memory outlives the card.
    pub unsafe fn register(
        &mut self,
        domain: *mut Opaque,
        (start, bytes): (*mut u8, usize),
        access: c_int,
    ) -> Result<(u32, u32)> {
        // SAFETY: the caller's promise, and a region that is not null begins like `Mr`.
        unsafe {
            let made = (self.verbs.reg_mr)(domain, start, bytes, access);
            let region =
                &*self.keep("register memory with", made, self.verbs.dereg_mr)?.cast::<Mr>();
            Ok((region.lkey, region.rkey))
        }
    }

    pub fn port(&self, number: u8) -> Option<PortAttributes> {
        let mut attributes = PortAttributes::default();
        // SAFETY: the context is open, and the other pointer is to a local.
        let code = unsafe { (self.verbs.query_port)(self.context(), number, &mut attributes) };
        (code == 0).then_some(attributes)
    }

    /// `None` if the entry is empty.
    pub fn gid(&self, port: u8, index: u8) -> Option<[u8; 16]> {
        let mut gid = Gid::default();
        // SAFETY: the context is open, and the other pointer is to a local.
        let code = unsafe { (self.verbs.query_gid)(self.context(), port, index.into(), &mut gid) };
        (code == 0 && gid.0[8..] != [0; 8]).then_some(gid.0)
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        for &(object, destroy) in self.objects.iter().rev() {
            // SAFETY: all that depends on an object was made after it.
            unsafe { destroy(object) };
        }
    }
}
