//! Where a rank's buffers live and its work runs.

use super::{
    context::{Gpu, GpuInfo},
    driver::{Driver, Library, abi::*},
    loans::Loans,
};
use crate::{Backend, DataType, Error, ErrorKind, Result};
use std::{fmt, sync::OnceLock};
use wccl_core::arch::{Architecture, Fp8Format};

impl Backend {
    /// A backend that has a GPU, preferring a runtime that the program has loaded, or else the CPU.
    ///
    /// It reads no setting: [`Config::resolved`](crate::Config::resolved) gives `WCCL_BACKEND`.
    /// A runtime that is installed and fails is an error, unless the other vendor's works.
    pub fn detect() -> Result<Self> {
        static DETECTED: OnceLock<Result<Backend>> = OnceLock::new();
        DETECTED.get_or_init(Self::search).clone()
    }

    fn search() -> Result<Self> {
        let mut failure = None;
        let mut backends = [Self::Hip, Self::Cuda];
        backends.sort_by_cached_key(|&backend| Library::loaded(backend).is_none());
        for backend in backends {
            match Device::count(backend) {
                Ok(0) => {}
                Ok(_) => return Ok(backend),
                Err(error) => failure = Some(error),
            }
        }
        failure.map_or(Ok(Self::Cpu), |error| {
            Err(Error::new(
                error.kind(),
                format!("{error}; the cpu backend (WCCL_BACKEND=cpu) needs no GPU"),
            ))
        })
    }
}

/// The CPU or one GPU. Cheap to clone. No call changes the thread's current GPU.
#[derive(Clone)]
pub struct Device {
    pub(super) gpu: Option<&'static Gpu>,
}

impl Device {
    /// The host.
    pub fn cpu() -> Self {
        Self { gpu: None }
    }

    /// How many devices a backend has: none if its runtime is not installed, and one CPU.
    pub fn count(backend: Backend) -> Result<usize> {
        if backend == Backend::Cpu {
            return Ok(1);
        }
        match Driver::get(backend) {
            Ok(driver) => Ok(driver.device_count),
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(0),
            Err(error) => Err(error),
        }
    }

    /// The device with this index in the runtime's numbering. On the CPU, any index is the host.
    ///
    /// Fails with [`ErrorKind::Unsupported`] for a GPU that wccl has no kernels for.
    pub fn open(backend: Backend, index: usize) -> Result<Self> {
        match backend {
            Backend::Cpu => Ok(Self::cpu()),
            _ => Ok(Self { gpu: Some(Gpu::open(backend, index)?) }),
        }
    }

    /// The calling thread's current GPU, or else GPU 0. `None` stands for [`Backend::detect`].
    pub fn current(backend: Option<Backend>) -> Result<Self> {
        match backend.map_or_else(Backend::detect, Ok)? {
            Backend::Cpu => Ok(Self::cpu()),
            backend => {
                Self::open(backend, Driver::get(backend)?.vendor.current_index().unwrap_or(0))
            }
        }
    }

    /// Its kind.
    pub fn backend(&self) -> Backend {
        self.gpu.map_or(Backend::Cpu, |gpu| gpu.driver.backend())
    }

    /// Its index in the runtime's numbering.
    pub fn index(&self) -> usize {
        self.gpu.map_or(0, |gpu| gpu.index)
    }

    /// Whether it is the host.
    pub fn is_cpu(&self) -> bool {
        self.gpu.is_none()
    }

    /// What a norm with scales writes: e4m3, in the form that frameworks use on this device.
    pub fn fp8(&self) -> DataType {
        match self.architecture().map(|row| row.fp8) {
            Some(Fp8Format::Fnuz) => DataType::F8E4M3Fnuz,
            _ => DataType::F8E4M3,
        }
    }

    /// What is known about it, if it is a GPU.
    pub fn info(&self) -> Option<&GpuInfo> {
        self.gpu.map(|gpu| &gpu.info)
    }

    /// Its row in the architecture table, if it is a GPU.
    #[doc(hidden)]
    pub fn architecture(&self) -> Option<&'static Architecture> {
        self.gpu.map(|gpu| gpu.architecture)
    }

    /// Makes it the calling thread's current GPU for good, as other libraries need.
    #[doc(hidden)]
    pub fn make_current(&self) -> Result<()> {
        let Some(gpu) = self.gpu else { return Ok(()) };
        gpu.driver.check(gpu.driver.vendor.set_context(gpu.context), "select the device")
    }

    /// Bytes of GPU memory that no process has taken.
    #[doc(hidden)]
    pub fn free_memory(&self) -> Result<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the only pointers are to locals.
        self.require_gpu()?.call("measure free memory", |driver| unsafe {
            (driver.api.memory_info)(&mut free, &mut total)
        })?;
        Ok(free)
    }

    /// Whether this GPU's kernels can reach `peer`'s memory.
    pub(crate) fn can_access(&self, peer: &Self) -> bool {
        let (Some(gpu), Some(other)) = (self.gpu, peer.gpu) else { return false };
        if self == peer || self.backend() != peer.backend() {
            return self == peer;
        }
        let mut can = 0;
        // SAFETY: the only pointer is to a local.
        let asked = gpu.call("ask about peer access", |driver| unsafe {
            (driver.api.can_access_peer)(&mut can, gpu.handle, other.handle)
        });
        asked.is_ok() && can != 0
    }

    /// Lets this GPU's kernels reach memory that this process allocates on `peer`.
    pub(crate) fn enable_access(&self, peer: &Self) -> Result<()> {
        if !self.can_access(peer) {
            let message = format!("{self} has no peer access to {peer}");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if self == peer {
            return Ok(());
        }
        let context = peer.require_gpu()?.context;
        self.require_gpu()?.call(format_args!("enable access to {peer}"), |driver| {
            match driver.vendor.enable_peer_access(context) {
                PEER_ACCESS_ALREADY_ENABLED => {
                    driver.vendor.take_error(PEER_ACCESS_ALREADY_ENABLED);
                    SUCCESS
                }
                code => code,
            }
        })
    }

    pub(crate) fn loans(&self) -> Result<&'static Loans> {
        Ok(&self.require_gpu()?.loans)
    }

    pub(super) fn require_gpu(&self) -> Result<&'static Gpu> {
        self.gpu.ok_or_else(|| Error::new(ErrorKind::Unsupported, "this needs a GPU, not the CPU"))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        (self.backend(), self.index()) == (other.backend(), other.index())
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gpu {
            Some(gpu) => write!(f, "{}:{}", self.backend(), gpu.index),
            None => f.write_str("cpu"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
