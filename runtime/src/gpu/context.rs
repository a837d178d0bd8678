//! One opened GPU: what is known about it, and making it current for the length of a call.

use super::{
    backlog::Backlog,
    driver::{Context, Driver, abi::*, text_of},
    loans::Loans,
    sharing::Sharing,
};
use crate::{Backend, Error, ErrorKind, Result, sync::lock};
use std::{
    ffi::{c_char, c_int},
    fmt::Display,
    marker::PhantomData,
    sync::Mutex,
};
use wccl_core::arch::{Architecture, Vendor};

/// What a GPU's runtime says about it.
#[derive(Clone, Debug)]
#[cfg_attr(test, derive(Default))]
#[non_exhaustive]
pub struct GpuInfo {
    /// The product's name.
    pub name: String,
    /// `gfx1151` or `sm_90`, for example.
    pub architecture: String,
    /// The PCI address in lower case, as in `0000:c5:00.0`.
    pub bus_id: String,
    /// With the bus id, tells partitions of one card apart. Zeros if there is none.
    pub uuid: [u8; 16],
    /// Lanes in a wavefront.
    pub wave_width: u32,
    /// Compute units, or streaming multiprocessors.
    pub compute_units: u32,
    /// Whether host memory is this GPU's own memory, as on an APU.
    pub integrated: bool,
    /// Whether atomic read-modify-write reaches host memory. wccl does not need it.
    pub host_atomics: bool,
    /// Whether it has memory that peers may write while its kernels watch.
    pub shareable_memory: bool,
    /// Ticks per millisecond of the clock that kernels read.
    pub clock_khz: u32,
}

impl GpuInfo {
    /// Asks the runtime, without creating a context on the device.
    pub(super) fn read(driver: &Driver, index: usize) -> Result<Self> {
        let device = handle_of(driver, index)?;
        let text = |read: unsafe extern "C" fn(*mut c_char, c_int, c_int) -> Code, action| {
            let mut buffer = [0u8; 256];
            // SAFETY: the buffer is longer than the length given.
            let code = unsafe { read(buffer.as_mut_ptr().cast(), 255, device) };
            driver.check(code, action).map(|()| text_of(&buffer))
        };
        let mut uuid = Uuid::default();
        // SAFETY: the only pointer is to a local.
        let _ = driver.check(unsafe { (driver.api.uuid)(&mut uuid, device) }, "read a UUID");
        let constants = driver.vendor.constants();
        Ok(Self {
            name: text(driver.api.name, "read the device's name")?,
            architecture: driver.vendor.architecture(driver, device)?,
            bus_id: text(driver.api.bus_id, "read the device's bus id")?.to_lowercase(),
            uuid: uuid.0,
            wave_width: driver.attribute(constants.wave_width, device)?,
            compute_units: driver.attribute(constants.compute_units, device)?,
            integrated: driver.attribute(constants.integrated, device)? != 0,
            host_atomics: driver.attribute(constants.host_atomics, device).unwrap_or(0) != 0,
            shareable_memory: driver.vendor.has_shareable_memory(driver, device),
            clock_khz: driver.vendor.clock_khz(driver, device)?,
        })
    }

    /// Its row in the architecture table, or an error that lists the rows.
    pub(super) fn row(&self) -> Result<&'static Architecture> {
        row_named(&self.architecture).map_err(|supported| {
            let (name, architecture) = (&self.name, &self.architecture);
            let message =
                format!("wccl has no kernels for {architecture} ({name}); it supports {supported}");
            Error::new(ErrorKind::Unsupported, message)
        })
    }
}

fn row_named(name: &str) -> Result<&'static Architecture, String> {
    let (vendor, row) = match name.strip_prefix("sm_").and_then(|n| n.parse::<u32>().ok()) {
        Some(number) => (Vendor::Nvidia, Architecture::nvidia(number / 10, number % 10)),
        None => (Vendor::Amd, Architecture::amd(name)),
    };
    row.ok_or_else(|| Architecture::of(vendor).map(|row| row.name).collect::<Vec<_>>().join(", "))
}

fn handle_of(driver: &Driver, index: usize) -> Result<c_int> {
    let (backend, count) = (driver.backend(), driver.device_count);
    if index >= count {
        let message = format!("device {index} does not exist: {backend} shows {count} devices");
        return Err(Error::invalid(message));
    }
    let mut device = 0;
    // SAFETY: the only pointer is to a local.
    driver.check(unsafe { (driver.api.device)(&mut device, index as c_int) }, "find the device")?;
    Ok(device)
}

/// A GPU stays open, with its kernels loaded, until the process ends.
pub(super) struct Gpu {
    pub driver: &'static Driver,
    pub index: usize,
    pub handle: c_int,
    pub context: Context,
    pub info: GpuInfo,
    pub architecture: &'static Architecture,
    pub modules: Mutex<Vec<(&'static str, RawModule)>>,
    pub backlog: Backlog,
    pub loans: Loans,
    /// Carries our own copies and fills, so that they never wait for a stream of the caller's.
    pub service: RawStream,
    pub sharing: Sharing,
}

impl Gpu {
    pub fn open(backend: Backend, index: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());
        let driver = Driver::get(backend)?;
        let mut open = lock(&OPEN);
        let is_wanted = |gpu: &&&Gpu| gpu.driver.backend() == backend && gpu.index == index;
        if let Some(gpu) = open.iter().find(is_wanted) {
            return Ok(gpu);
        }
        let (info, handle) = (GpuInfo::read(driver, index)?, handle_of(driver, index)?);
        let architecture = info.row()?;
        let mut context = Context::default();
        driver.check(driver.vendor.context(handle, &mut context), "open the device")?;
        let (modules, backlog, loans, service, sharing) = Default::default();
        let mut gpu = Self {
            driver,
            index,
            handle,
            context,
            info,
            architecture,
            modules,
            backlog,
            loans,
            service,
            sharing,
        };
        // HIP has separate hardware queues for each priority, so no spinning kernel blocks it.
        gpu.service = gpu.create_stream(HIGH_PRIORITY)?;
        let gpu = Box::leak(Box::new(gpu));
        open.push(gpu);
        Ok(gpu)
    }

    pub fn create_stream(&self, priority: c_int) -> Result<RawStream> {
        let mut stream = RawStream::default();
        // SAFETY: the only pointer is to a local.
        self.call("create a stream", |driver| unsafe {
            (driver.api.create_stream)(&mut stream, STREAM_NON_BLOCKING, priority)
        })?;
        Ok(stream)
    }

    /// Makes this GPU current until the guard is dropped.
    pub fn enter(&self) -> Result<Entered> {
        let (driver, mut previous) = (self.driver, Context::default());
        driver.check(driver.vendor.current_context(&mut previous), "find the current device")?;
        let previous = (previous != self.context).then_some(previous);
        if previous.is_some() {
            driver.check(driver.vendor.set_context(self.context), "select the device")?;
        }
        Ok(Entered { driver, previous, capture_mode: None, on_this_thread: PhantomData })
    }

    /// Like [`Self::enter`], and also keeps calls that stream capture forbids (allocating,
    /// waiting) from breaking a capture that the host program has under way.
    pub fn enter_beside_capture(&self) -> Result<Entered> {
        let (mut entered, mut mode) = (self.enter()?, CAPTURE_RELAXED);
        // SAFETY: the only pointer is to a local.
        let code = unsafe { (self.driver.api.exchange_capture_mode)(&mut mode) };
        self.driver.check(code, "relax the capture mode")?;
        entered.capture_mode = Some(mode);
        Ok(entered)
    }

    /// Runs one call of the runtime on this GPU.
    pub fn call(&self, action: impl Display, call: impl FnOnce(&Driver) -> Code) -> Result<()> {
        let _entered = self.enter_beside_capture()?;
        self.driver.check(call(self.driver), action)
    }

    /// Runs a query of the runtime on this GPU, and says whether the work was done.
    pub fn query(&self, query: impl FnOnce(&Driver) -> Code) -> Result<bool> {
        let _entered = self.enter_beside_capture()?;
        self.driver.is_done(query(self.driver))
    }
}

/// Gives the thread back the device and capture mode that it had.
pub(super) struct Entered {
    driver: &'static Driver,
    previous: Option<Context>,
    capture_mode: Option<CaptureMode>,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        if let Some(mode) = &mut self.capture_mode {
            // SAFETY: the only pointer is a reference.
            unsafe { (self.driver.api.exchange_capture_mode)(mode) };
        }
        if let Some(previous) = self.previous {
            self.driver.vendor.set_context(previous);
        }
    }
}
