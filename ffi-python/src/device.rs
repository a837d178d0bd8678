//! Devices, which travel as their names.

use std::sync::Mutex;

use pyo3::{prelude::*, pybacked::PyBackedStr};
use wccl::{Backend, Device};
use wccl_boundary::{lock, span::default_backend};

use crate::failure::{Result, unsigned};

/// A backend's name and an index.
#[derive(FromPyObject)]
pub struct Place(PyBackedStr, isize);

impl Place {
    pub fn open(&self) -> wccl::Result<Device> {
        match &*self.0 {
            "cpu" => Ok(Device::cpu()),
            name => Device::open(name.parse()?, unsigned("the device index", self.1)?),
        }
    }
}

pub fn place_of(device: &Device) -> (&'static str, usize) {
    (device.backend().name(), device.index())
}

fn backend_or_default(name: Option<&str>) -> wccl::Result<Backend> {
    name.map_or_else(default_backend, str::parse)
}

#[pyfunction]
pub fn count_devices(backend: Option<&str>) -> Result<usize> {
    Ok(Device::count(backend_or_default(backend)?)?)
}

/// With no index, the thread's current device.
#[pyfunction]
pub fn open_device(backend: Option<&str>, index: Option<usize>) -> Result<(&'static str, usize)> {
    let backend = backend_or_default(backend)?;
    let device =
        index.map_or_else(|| Device::current(Some(backend)), |it| Device::open(backend, it));
    Ok(place_of(&device?))
}

#[pyfunction]
pub fn fp8(device: Place) -> Result<&'static str> {
    Ok(device.open()?.fp8().name())
}

#[pyclass(frozen)]
pub struct DeviceLog(Mutex<wccl::DeviceLog>);

#[pymethods]
impl DeviceLog {
    #[new]
    fn new(py: Python, device: Place, warps: isize, bytes: isize) -> Result<Self> {
        let (warps, bytes) = (unsigned("warps", warps)?, unsigned("bytes_per_warp", bytes)?);
        let device = device.open()?;
        Ok(Self(py.detach(|| wccl::DeviceLog::new(&device, warps, bytes))?.into()))
    }

    fn handle(&self) -> u64 {
        lock(&self.0).handle()
    }

    fn read_text(&self) -> String {
        lock(&self.0).read_text()
    }
}
