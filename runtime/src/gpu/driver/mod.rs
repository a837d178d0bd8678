//! The CUDA driver and the HIP runtime behind one interface, loaded on first use.

pub mod abi;
mod api;
mod cuda;
mod hip;
#[cfg(feature = "hip-sys")]
mod hip_check;
mod hip_graph;
mod hip_paths;
mod interface;
mod library;
mod table;

use crate::{Backend, Error, Result};
use abi::*;
pub use hip_graph::GraphEdits;
pub use interface::{Constants, Context, Driver, RawLaunch, Vendor, text_of};
pub use library::Library;
use std::sync::OnceLock;

impl Driver {
    /// Fails with [`ErrorKind::Unsupported`] if the runtime is not installed.
    pub fn get(backend: Backend) -> Result<&'static Self> {
        static HIP: OnceLock<Result<Driver>> = OnceLock::new();
        static CUDA: OnceLock<Result<Driver>> = OnceLock::new();
        let driver = match backend {
            Backend::Hip => HIP.get_or_init(|| Self::load(backend, hip::load)),
            Backend::Cuda => CUDA.get_or_init(|| Self::load(backend, cuda::load)),
            Backend::Cpu => return Err(Error::invalid("this needs a GPU, not the cpu backend")),
        };
        driver.as_ref().map_err(Error::clone)
    }

    fn load(
        backend: Backend,
        load_vendor: fn(&Library) -> Result<Box<dyn Vendor>>,
    ) -> Result<Self> {
        let library = Box::leak(Box::new(Library::find(backend)?));
        let (api, vendor) = (api::Api::load(library)?, load_vendor(library)?);
        let mut driver = Self { api, vendor, device_count: 0, library };
        let mut count = 0;
        // SAFETY: the only pointer is to a local.
        let code = unsafe {
            match (driver.api.init)(0) {
                SUCCESS => (driver.api.device_count)(&mut count),
                failure => failure,
            }
        };
        // What CUDA's link stub, and HIP without a kernel driver, say on a machine with no GPU.
        const STUB_LIBRARY: Code = 34;
        const INVALID_DEVICE: Code = 101;
        if !matches!(code, NO_DEVICE | STUB_LIBRARY | INVALID_DEVICE) {
            driver.check(code, "start")?;
        }
        driver.device_count = count as usize;
        Ok(driver)
    }
}
