//! `wccl._native`. Users see only the Python classes over it, which vouch for every address.
//! `wccl/_native.pyi` has the signatures.

mod arrays;
mod calls;
mod communicator;
mod device;
mod failure;
mod log;
mod signals;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrays::{address_of, read_capsule},
        calls::{Group, Primitives, submit},
        communicator::{Communicator, Registration, Settings, launcher, unique_id},
        device::{DeviceLog, count_devices, fp8, open_device},
        log::{LogLines, end_log},
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        wccl::BEFORE_NAP.get_or_init(|| crate::signals::heed);
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("TYPES", Vec::from_iter(wccl::DataType::ALL.iter().map(|it| it.name())))
    }
}
