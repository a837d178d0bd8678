//! Loading kernels from the bundle, and launching them.

use super::{
    Device, Stream,
    context::Gpu,
    driver::{RawLaunch, abi::*},
};
use crate::{Error, ErrorKind, Result, sync::lock};
use std::ffi::CString;
use wccl_core::arch::Capabilities;

/// The most bytes of arguments that every runtime takes.
const MAX_ARGUMENT_BYTES: usize = 4096;

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
    /// Lets the kernel start before the one ahead of it has ended, on a GPU that can. It must
    /// then call `grid_dependency_wait` before it touches memory.
    pub early: bool,
}

impl Grid {
    pub const fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, early: false }
    }
}

/// A kernel that is loaded on one GPU.
#[derive(Clone, Copy)]
pub struct Kernel {
    gpu: &'static Gpu,
    function: RawFunction,
    shared_bytes: u32,
}

impl Device {
    /// Loads a kernel. That may wait for running kernels, so it is not for the call path.
    #[doc(hidden)]
    pub fn kernel(&self, module: &str, name: &str) -> Result<Kernel> {
        let gpu = self.require_gpu()?;
        let (module, mut function) = (gpu.module(module)?, RawFunction::default());
        let symbol = CString::new(name).map_err(Error::invalid)?;
        // SAFETY: modules are never unloaded, and the other pointers are to locals.
        gpu.call(format_args!("find the kernel {name}"), |driver| unsafe {
            (driver.api.function)(&mut function, module, symbol.as_ptr())
        })?;
        Ok(Kernel { gpu, function, shared_bytes: 0 })
    }
}

impl Gpu {
    fn module(&self, name: &str) -> Result<RawModule> {
        let mut loaded = lock(&self.modules);
        if let Some((_, module)) = loaded.iter().find(|entry| entry.0 == name) {
            return Ok(*module);
        }
        let architecture = &self.info.architecture;
        let message = format!("this build of wccl has no {name} kernels for {architecture}");
        let mut failure = Error::new(ErrorKind::Unsupported, message);
        for image in wccl_kernels::images_for(name, self.architecture) {
            let (bytes, mut module) = (image.unpack(), RawModule::default());
            let action = format_args!("load the {} {name} kernels on {architecture}", image.target);
            // SAFETY: a whole image of ours.
            match self.call(action, |driver| unsafe {
                (driver.api.load_module)(&mut module, bytes.as_ptr().cast())
            }) {
                Ok(()) => {
                    // A runtime that loads lazily goes on reading the image.
                    bytes.leak();
                    loaded.push((image.module, module));
                    return Ok(module);
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

impl Kernel {
    /// Lets it share a compute unit with every other kernel that was given this call. Left alone,
    /// CUDA splits the cache to suit each launch, and a unit takes another split only once idle.
    pub(crate) fn coexisting(mut self) -> Result<Self> {
        self.gpu.call("set a kernel's shared memory", |driver| {
            driver.vendor.fix_shared_memory(self.function, &mut self.shared_bytes)
        })?;
        Ok(self)
    }

    /// How many blocks of `threads` the whole GPU holds at once.
    pub fn resident_blocks(&self, threads: u32) -> Result<u32> {
        let mut per_unit = 0;
        // SAFETY: the only pointer is to a local.
        self.gpu.call("work out a kernel's occupancy", |driver| unsafe {
            (driver.api.occupancy)(
                &mut per_unit,
                self.function,
                threads as i32,
                self.shared_bytes as usize,
            )
        })?;
        Ok(per_unit as u32 * self.gpu.info.compute_units)
    }

    /// Queues the kernel with its one argument.
    ///
    /// # Safety
    /// `A` has the layout of the kernel's argument, and all that the kernel reaches through it
    /// stays valid until it has run.
    pub unsafe fn launch<A>(&self, stream: &Stream, grid: Grid, argument: &A) -> Result<()> {
        stream.check_device("the kernel", &Device { gpu: Some(self.gpu) })?;
        let (_entered, _pass) = (self.gpu.enter()?, self.gpu.sharing.turnstile.pass());
        // SAFETY: the caller's promise, and the device is current.
        unsafe { self.launch_here(stream.raw, grid, argument, [None; 2]) }
    }

    /// # Safety
    /// As for [`Self::launch`], and the kernel's device is current.
    pub(super) unsafe fn launch_here<A>(
        &self,
        stream: RawStream,
        Grid { blocks, threads, early }: Grid,
        argument: &A,
        [begun, done]: [Option<RawEvent>; 2],
    ) -> Result<()> {
        const { assert!(size_of::<A>() <= MAX_ARGUMENT_BYTES) };
        let (driver, function, mut size) = (self.gpu.driver, self.function, size_of::<A>());
        let mut list = [
            LAUNCH_BUFFER_POINTER as _,
            std::ptr::from_ref(argument).cast_mut().cast(),
            LAUNCH_BUFFER_SIZE as _,
            (&raw mut size).cast(),
            driver.vendor.constants().launch_list_end as _,
        ];
        let extra = list.as_mut_ptr();
        let early = early && self.gpu.architecture.has(Capabilities::DEPENDENT_LAUNCH);
        let shared_bytes = self.shared_bytes;
        let launch = RawLaunch {
            function,
            blocks,
            threads,
            shared_bytes,
            stream,
            extra,
            early,
            begun,
            done,
        };
        // SAFETY: the caller's promise. The runtime copies the argument before it returns.
        let code = unsafe { driver.vendor.launch(driver, &launch) };
        driver.check(code, format_args!("launch {blocks} blocks of {threads} threads"))
    }
}
