//! Between the bridge's values and the Rust API's. C++ can put any number in an enum.

use wccl::{Element, Error, Result, Span};
use wccl_boundary::{argument::unknown, guard, last_error};
use wccl_core::with_element;

use crate::bridge::ffi;

/// Pairs the enums' values by name, so that their numbers need not agree.
macro_rules! from_cpp {
    ($name:ident $argument:literal: $($value:ident)*) => {
        impl TryFrom<ffi::$name> for wccl::$name {
            type Error = Error;

            fn try_from(value: ffi::$name) -> Result<Self> {
                match value {
                    $(ffi::$name::$value => Ok(Self::$value),)*
                    _ => Err(unknown($argument, value.repr.into())),
                }
            }
        }
    };
}

macro_rules! to_cpp {
    ($name:ident: $($value:ident)* ; else $other:ident) => {
        impl From<wccl::$name> for ffi::$name {
            fn from(value: wccl::$name) -> Self {
                match value {
                    $(wccl::$name::$value => Self::$value,)*
                    _ => Self::$other,
                }
            }
        }
    };
}

from_cpp!(Axis "axis": Rows Columns);
from_cpp!(Backend "backend": Hip Cuda Cpu);
from_cpp!(Operator "operator": Sum Prod Max Min Avg);
from_cpp!(DataType "data type":
    I8 U8 I32 U32 I64 U64 F16 F32 F64 Bf16 F8E4M3 F8E5M2 F8E4M3Fnuz F8E5M2Fnuz);
to_cpp!(Backend: Hip Cuda Cpu; else Auto);
to_cpp!(Transport: P2p Shm Tcp Rdma; else None);
to_cpp!(ErrorKind:
    InvalidArgument InvalidUsage Unsupported Gpu System Remote Mismatch Timeout Aborted;
    else Internal);

impl ffi::Backend {
    pub fn resolve(self) -> Result<wccl::Backend> {
        if self == Self::Auto { wccl_boundary::span::default_backend() } else { self.try_into() }
    }
}

impl From<&wccl::Device> for ffi::Device {
    fn from(device: &wccl::Device) -> Self {
        Self { backend: device.backend().into(), index: device.index() }
    }
}

impl ffi::Device {
    pub fn open(self) -> Result<wccl::Device> {
        wccl::Device::open(self.backend.resolve()?, self.index)
    }
}

impl ffi::Span {
    pub fn on(self, usual: &wccl::Device) -> Result<Span> {
        let is_usual = self.device.backend == ffi::Backend::Auto || self.device == usual.into();
        let device = if is_usual { usual.clone() } else { self.device.open()? };
        Ok(Span { device, address: self.address, len: self.len })
    }
}

pub fn text<'a>(name: &str, bytes: &'a [u8]) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Error::invalid(format_args!("{name} is not UTF-8")))
}

/// A cxx exception carries only a message. This is the rest of the thread's last one.
pub fn last_failure() -> ffi::Failure {
    let error = last_error();
    let rank = error.as_ref().and_then(Error::rank);
    let kind = error.map_or(ffi::ErrorKind::Internal, |error| error.kind().into());
    ffi::Failure { kind, has_rank: rank.is_some(), rank: rank.unwrap_or(0) }
}

pub fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

pub fn narrow(data_type: ffi::DataType, value: f64) -> Result<u64> {
    guard(|| Ok(with_element!(data_type.try_into()?, T => T::from_f64(value).to_word())))
}

pub fn widen(data_type: ffi::DataType, bits: u64) -> Result<f64> {
    guard(|| Ok(with_element!(data_type.try_into()?, T => T::from_word(bits).to_f64())))
}
