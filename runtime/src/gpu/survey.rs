//! What each GPU runtime shows, without opening any device.

use super::{GpuInfo, driver::Driver};
use crate::{Backend, Result};
use wccl_core::arch::Architecture;

/// A runtime that loaded and started.
pub struct Runtime {
    /// The library and its version.
    pub description: String,
    pub gpus: Vec<FoundGpu>,
}

pub struct FoundGpu {
    pub info: GpuInfo,
    /// The row whose kernels it runs, or why there is none.
    pub kernels: Result<&'static Architecture>,
}

impl Runtime {
    /// Fails with [`ErrorKind::Unsupported`](crate::ErrorKind) if it is not installed.
    pub fn survey(backend: Backend) -> Result<Self> {
        let driver = Driver::get(backend)?;
        let find =
            |index| GpuInfo::read(driver, index).map(|info| FoundGpu { kernels: info.row(), info });
        let gpus = (0..driver.device_count).map(find).collect::<Result<_>>()?;
        Ok(Self { description: driver.describe(), gpus })
    }
}
