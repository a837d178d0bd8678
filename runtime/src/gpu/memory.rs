//! Untyped memory that a device can reach, and sharing it between processes.

use super::{
    Device,
    backlog::{IMPORTS, Release},
    context::Gpu,
    driver::{Driver, abi::*},
};
use crate::{Error, ErrorKind, Result};
use std::{alloc::Layout, ffi::c_void, ops::Range, ptr::null_mut, sync::Arc};

/// A page, which is more than any vector or cache line needs.
const HOST_ALIGNMENT: usize = 4096;

/// Where an allocation lives. On the CPU all three are ordinary host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryKind {
    /// The device's ordinary memory, coarse-grained on AMD.
    Device,
    /// Device memory that peers may write while a kernel watches: uncached or fine-grained.
    Shareable,
    /// Host memory that the host and a running kernel both see at once.
    Pinned,
}

enum Origin {
    Heap(Layout),
    Runtime(&'static Gpu, Option<Release>),
    /// A range of memory that something else frees.
    Lent {
        _owner: Arc<dyn Send + Sync>,
    },
}

/// An allocation, registration or import, undone on drop.
pub(crate) struct Memory {
    address: u64,
    host: Option<usize>,
    bytes: usize,
    origin: Origin,
}

impl Memory {
    /// Where the device's kernels find it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Where the host finds it, unless it is GPU memory.
    pub fn host_pointer(&self) -> Option<*mut u8> {
        self.host.map(|address| address as *mut u8)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// GPU memory that `owner` keeps allocated.
    pub fn within(address: u64, bytes: usize, owner: Arc<dyn Send + Sync>) -> Self {
        Self { address, host: None, bytes, origin: Origin::Lent { _owner: owner } }
    }

    /// Keeps `witness` until the runtime has taken this import back.
    pub fn outlived_by(mut self, witness: Arc<dyn Send + Sync>) -> Self {
        if let Origin::Runtime(_, Some(release)) = &mut self.origin {
            release.owner = Some(Arc::new((release.owner.take(), witness)));
        }
        self
    }

    fn on_heap(bytes: usize) -> Result<Self> {
        let failure =
            || Error::new(ErrorKind::System, format!("cannot allocate {bytes} bytes of memory"));
        let layout =
            Layout::from_size_align(bytes.max(1), HOST_ALIGNMENT).map_err(|_| failure())?;
        // SAFETY: the layout is not empty.
        let allocate = || Ok(unsafe { std::alloc::alloc_zeroed(layout) } as usize);
        let address = crate::limits::taking_memory(bytes, allocate)
            .map_err(|why| Error::new(ErrorKind::System, format_args!("{}: {why}", failure())))?;
        if address == 0 {
            return Err(failure());
        }
        let origin = Origin::Heap(layout);
        Ok(Self { address: address as u64, host: Some(address), bytes, origin })
    }

    fn on_gpu(gpu: &'static Gpu, release: Release, bytes: usize) -> Self {
        let address = release.address as u64;
        Self { address, host: None, bytes, origin: Origin::Runtime(gpu, Some(release)) }
    }

    /// For host memory that has just been pinned, finds the address that kernels use.
    fn mapped(gpu: &'static Gpu, release: Release, bytes: usize) -> Result<Self> {
        let (host, mut address) = (release.address, null_mut());
        let mut memory = Self::on_gpu(gpu, release, bytes);
        // SAFETY: `host` is pinned, and the other pointer is to a local.
        gpu.call("map pinned memory", |driver| unsafe {
            (driver.api.host_address)(&mut address, host as *mut c_void, 0)
        })?;
        (memory.address, memory.host) = (address as u64, Some(host));
        Ok(memory)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        match &mut self.origin {
            // SAFETY: allocated with this layout in `on_heap`.
            Origin::Heap(layout) => unsafe { std::alloc::dealloc(self.address as _, *layout) },
            Origin::Runtime(gpu, release) => {
                release.take().into_iter().for_each(|r| gpu.release(r, self.bytes))
            }
            Origin::Lent { .. } => {}
        }
    }
}

fn release(function: unsafe extern "C" fn(*mut c_void) -> Code, address: *mut c_void) -> Release {
    Release { function, address: address as usize, owner: None }
}

impl Device {
    /// Zeroed memory. May wait for running kernels, so it is not for the call path.
    pub(crate) fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Memory> {
        let Some(gpu) = self.gpu else { return Memory::on_heap(bytes) };
        if kind == MemoryKind::Shareable && !gpu.info.shareable_memory {
            let message = format!("{self} has no fine-grained memory for peers to write");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let (mut address, size, api) = (null_mut(), bytes.max(1), &gpu.driver.api);
        let place = if kind == MemoryKind::Pinned { "pinned host" } else { "GPU" };
        // SAFETY: the only pointer is to a local.
        let mut attempt = |driver: &Driver| unsafe {
            match kind {
                MemoryKind::Device => (api.allocate)(&mut address, size),
                MemoryKind::Shareable => {
                    driver.vendor.allocate_shareable(driver, &mut address, size)
                }
                MemoryKind::Pinned => {
                    (api.allocate_host)(&mut address, size, driver.vendor.constants().coherent_host)
                }
            }
        };
        gpu.call(format_args!("allocate {bytes} bytes of {place} memory"), |driver| {
            match attempt(driver) {
                // Waiting for the GPU is better than failing.
                OUT_OF_MEMORY => {
                    driver.vendor.take_error(OUT_OF_MEMORY);
                    gpu.free_unused();
                    attempt(driver)
                }
                code => code,
            }
        })?;
        if kind == MemoryKind::Pinned {
            // SAFETY: just allocated with this size.
            unsafe { address.write_bytes(0, bytes) };
            return Memory::mapped(gpu, release(api.free_host, address), bytes);
        }
        let memory = Memory::on_gpu(gpu, release(api.free, address), bytes);
        // SAFETY: just allocated with this size.
        unsafe { self.fill(memory.address, 0, bytes) }?;
        Ok(memory)
    }

    /// Pins a host range and lets kernels reach it. A process may register a range only once.
    ///
    /// # Safety
    /// The range stays mapped as long as `owner` lives.
    pub(crate) unsafe fn register_host(
        &self,
        start: *mut u8,
        bytes: usize,
        owner: Arc<dyn Send + Sync>,
    ) -> Result<Memory> {
        let Some(gpu) = self.gpu else {
            let origin = Origin::Lent { _owner: owner };
            return Ok(Memory { address: start as u64, host: Some(start as usize), bytes, origin });
        };
        // SAFETY: the caller's promise.
        gpu.call(format_args!("pin {bytes} bytes of host memory"), |driver| unsafe {
            (driver.api.register_host)(start.cast(), bytes, HOST_PORTABLE_MAPPED)
        })?;
        let undo = release(gpu.driver.api.unregister_host, start.cast());
        Memory::mapped(gpu, Release { owner: Some(owner), ..undo }, bytes)
    }

    /// The start and size of the GPU allocation that holds `address`.
    pub(super) fn allocation_of(&self, address: u64) -> Result<(u64, usize)> {
        let (mut start, mut bytes) = (null_mut(), 0);
        let action = format_args!("find the allocation at {address:#x}");
        // SAFETY: the runtime only looks `address` up.
        self.require_gpu()?.call(action, |driver| unsafe {
            (driver.api.address_range)(&mut start, &mut bytes, address as _)
        })?;
        Ok((start as u64, bytes))
    }

    /// The allocation on this GPU that holds all of `range`: a number that no other allocation of
    /// the process ever has, and its addresses.
    pub(crate) fn allocation_around(&self, range: &Range<u64>) -> Result<(u64, Range<u64>)> {
        let (gpu, (start, bytes)) = (self.require_gpu()?, self.allocation_of(range.start)?);
        let attribute = |attribute| {
            let mut value = 0u64;
            // SAFETY: the runtime only looks `start` up, and none of these takes over 8 bytes.
            let read = gpu.call("identify an allocation", |driver| unsafe {
                (driver.api.pointer_attribute)((&raw mut value).cast(), attribute, start as _)
            });
            read.map(|()| value)
        };
        let whole = start..start + bytes as u64;
        if range.end > whole.end || attribute(POINTER_DEVICE)? != gpu.index as u64 {
            return Err(Error::invalid(format_args!("it is not within one allocation on {self}")));
        }
        Ok((attribute(POINTER_BUFFER_ID)?, whole))
    }

    /// Names the GPU allocation that begins at `start` to other processes.
    pub(crate) fn export(&self, start: u64) -> Result<IpcHandle> {
        let mut handle = IpcHandle([0; 64]);
        // SAFETY: the runtime only looks `start` up.
        self.require_gpu()?.call("export GPU memory", |driver| unsafe {
            (driver.api.export)(&mut handle, start as _)
        })?;
        Ok(handle)
    }

    /// Maps another process's allocation, which that process says is `bytes` long.
    pub(crate) fn import(&self, handle: &IpcHandle, bytes: usize) -> Result<Memory> {
        let (gpu, mut address) = (self.require_gpu()?, null_mut());
        let _none_closes = IMPORTS.write();
        // SAFETY: the only pointer is to a local, and the runtime checks the handle.
        gpu.call("import a peer's GPU memory", |driver| unsafe {
            (driver.api.import)(&mut address, *handle, IPC_LAZY_PEER_ACCESS)
        })?;
        Ok(Memory::on_gpu(gpu, release(gpu.driver.api.close_import, address), bytes))
    }

    /// Copies between host and device addresses in any direction, and waits for that copy alone.
    ///
    /// # Safety
    /// Both ranges are valid and do not overlap.
    pub(crate) unsafe fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let (to, from) = (to as *mut u8, from as *const u8);
        // SAFETY: the caller's promise, and the copy is over on return.
        unsafe {
            match self.gpu {
                _ if bytes == 0 => {}
                None => to.copy_from_nonoverlapping(from, bytes),
                Some(gpu) => gpu.serve("copy memory", |driver| {
                    driver.vendor.copy(to, from, bytes, gpu.service)
                })?,
            }
        }
        Ok(())
    }

    /// Sets every byte of a range, and waits for that alone.
    ///
    /// # Safety
    /// The range is valid on this device.
    pub(crate) unsafe fn fill(&self, address: u64, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise, and the fill is over on return.
        unsafe {
            match self.gpu {
                _ if bytes == 0 => {}
                None => (address as *mut u8).write_bytes(value, bytes),
                Some(gpu) => gpu.serve("fill memory", |driver| {
                    (driver.api.fill)(address as _, value, bytes, gpu.service)
                })?,
            }
        }
        Ok(())
    }
}

impl Gpu {
    /// Queues work on the service stream and waits for it.
    fn serve(&self, action: &str, queue: impl FnOnce(&Driver) -> Code) -> Result<()> {
        self.call(action, |driver| match queue(driver) {
            // SAFETY: the service stream is never destroyed.
            SUCCESS => unsafe { (driver.api.synchronize_stream)(self.service) },
            failure => failure,
        })
    }
}
