//! Devices, and what lives on them.

use wccl::{Device, Result};
use wccl_boundary::{guard, span};

use crate::bridge::ffi;

pub fn count_devices(backend: ffi::Backend) -> Result<usize> {
    guard(|| Device::count(backend.resolve()?))
}

pub fn open_device(backend: ffi::Backend, index: usize) -> Result<ffi::Device> {
    guard(|| Ok((&Device::open(backend.resolve()?, index)?).into()))
}

pub fn current_device(backend: ffi::Backend) -> Result<ffi::Device> {
    guard(|| Ok((&Device::current(Some(backend.resolve()?))?).into()))
}

pub fn device_name(device: ffi::Device) -> Result<String> {
    guard(|| Ok(device.open()?.to_string()))
}

pub fn device_fp8(device: ffi::Device) -> Result<ffi::DataType> {
    guard(|| Ok(ffi::DataType { repr: device.open()?.fp8() as u8 }))
}

/// None or one: cxx has no `Option`.
pub fn gpu_info(device: ffi::Device) -> Result<Vec<ffi::GpuInfo>> {
    let convert = |info: &wccl::GpuInfo| ffi::GpuInfo {
        name: info.name.clone(),
        architecture: info.architecture.clone(),
        bus_id: info.bus_id.clone(),
        wave_width: info.wave_width,
        compute_units: info.compute_units,
        integrated: info.integrated,
    };
    guard(|| Ok(Vec::from_iter(device.open()?.info().map(convert))))
}

pub struct Stream(pub wccl::Stream);

pub fn new_stream(device: ffi::Device) -> Result<Box<Stream>> {
    guard(|| Ok(Box::new(Stream(wccl::Stream::new(&device.open()?)?))))
}

/// # Safety
/// As for [`wccl::Stream::from_raw`].
pub unsafe fn borrow_stream(device: ffi::Device, raw: usize) -> Result<Box<Stream>> {
    // SAFETY: the caller's promise.
    guard(|| Ok(Box::new(Stream(unsafe { wccl::Stream::from_raw(&device.open()?, raw as _) }))))
}

impl Stream {
    pub fn device(&self) -> ffi::Device {
        self.0.device().into()
    }

    pub fn raw(&self) -> usize {
        self.0.as_raw() as usize
    }

    pub fn synchronize(&self) -> Result<()> {
        guard(|| self.0.synchronize())
    }

    pub fn is_idle(&self) -> Result<bool> {
        guard(|| self.0.is_idle())
    }
}

/// # Safety
/// The stream is null or alive, and the spans are valid.
pub unsafe fn copy(
    stream: *const Stream,
    data_type: ffi::DataType,
    from: ffi::Span,
    to: ffi::Span,
) -> Result<()> {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let stream = stream.as_ref().map(|stream| &stream.0);
        let usual = stream.map_or_else(Device::cpu, |stream| stream.device().clone());
        span::copy(stream, data_type.try_into()?, from.on(&usual)?, to.on(&usual)?)
    })
}

pub struct Buffer(wccl::Buffer<u8>);

pub fn new_buffer(
    device: ffi::Device,
    data_type: ffi::DataType,
    len: usize,
    shareable: bool,
) -> Result<Box<Buffer>> {
    guard(|| {
        Ok(Box::new(Buffer(span::allocate(
            &device.open()?,
            data_type.try_into()?,
            len,
            shareable,
        )?)))
    })
}

impl Buffer {
    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

pub struct Graph(wccl::Graph);

/// # Safety
/// As for [`span::capture`].
pub unsafe fn capture(stream: &Stream, function: usize, argument: usize) -> Result<Box<Graph>> {
    // SAFETY: the caller's promise.
    guard(|| Ok(Box::new(Graph(unsafe { span::capture(&stream.0, function, argument) }?))))
}

impl Graph {
    /// # Safety
    /// As for [`wccl::Graph::replay`].
    pub unsafe fn replay(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        guard(|| unsafe { self.0.replay(&stream.0) })
    }
}

pub struct DeviceLog(wccl::DeviceLog);

pub fn new_device_log(
    device: ffi::Device,
    warps: usize,
    bytes_per_warp: usize,
) -> Result<Box<DeviceLog>> {
    guard(|| Ok(Box::new(DeviceLog(wccl::DeviceLog::new(&device.open()?, warps, bytes_per_warp)?))))
}

impl DeviceLog {
    pub fn handle(&self) -> u64 {
        self.0.handle()
    }

    pub fn read_text(&mut self) -> Result<String> {
        guard(|| Ok(self.0.read_text()))
    }
}
