//! Devices, which travel by value.

use std::sync::Mutex;

use wccl::Backend;
use wccl_boundary::{lock, span::default_backend};

use crate::{
    closable::Closable,
    failure::{Result, unsigned},
};

#[derive(uniffi::Record)]
pub struct Device {
    /// Empty for the default.
    backend: String,
    index: i64,
}

#[derive(uniffi::Record)]
pub struct GpuInfo {
    name: String,
    architecture: String,
    bus_id: String,
    wave_width: u32,
    compute_units: u32,
    integrated: bool,
}

impl Device {
    pub fn open(&self) -> wccl::Result<wccl::Device> {
        wccl::Device::open(parse(&self.backend)?, unsigned("the device index", self.index)?)
    }
}

impl From<&wccl::Device> for Device {
    fn from(device: &wccl::Device) -> Self {
        Self { backend: device.backend().to_string(), index: device.index() as i64 }
    }
}

fn parse(backend: &str) -> wccl::Result<Backend> {
    if backend.is_empty() { default_backend() } else { backend.parse() }
}

#[uniffi::export]
fn count_devices(backend: String) -> Result<u64> {
    Ok(wccl::Device::count(parse(&backend)?)? as u64)
}

#[uniffi::export]
fn open_device(device: Device) -> Result<Device> {
    Ok((&device.open()?).into())
}

#[uniffi::export]
fn device_fp8(device: Device) -> Result<wccl::DataType> {
    Ok(device.open()?.fp8())
}

#[uniffi::export]
fn describe_gpu(device: Device) -> Result<Option<GpuInfo>> {
    Ok(device.open()?.info().map(|info| GpuInfo {
        name: info.name.clone(),
        architecture: info.architecture.clone(),
        bus_id: info.bus_id.clone(),
        wave_width: info.wave_width,
        compute_units: info.compute_units,
        integrated: info.integrated,
    }))
}

#[derive(uniffi::Object)]
pub struct DeviceLog {
    handle: u64,
    inner: Closable<Mutex<wccl::DeviceLog>>,
}

#[uniffi::export]
fn new_device_log(device: Device, warps: i64, bytes_per_warp: i64) -> Result<DeviceLog> {
    let (warps, bytes) = (unsigned("warps", warps)?, unsigned("bytesPerWarp", bytes_per_warp)?);
    let log = wccl::DeviceLog::new(&device.open()?, warps, bytes)?;
    Ok(DeviceLog { handle: log.handle(), inner: Closable::new("the log", log.into()) })
}

#[uniffi::export]
impl DeviceLog {
    fn address(&self) -> u64 {
        self.handle
    }

    fn read_text(&self) -> Result<String> {
        Ok(lock(&*self.inner.get()?).read_text())
    }

    fn close(&self) {
        self.inner.close();
    }
}
