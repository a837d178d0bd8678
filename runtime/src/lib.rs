//! Collective communication for inference on AMD and NVIDIA GPUs and on CPUs.

mod config;
mod error;
mod log;

pub use config::{Algorithm, Backend, Cancel, Channel, Config, LogLevel, Transport};
pub use error::{Error, ErrorKind, Result};
pub use wccl_core::{DataType, Operation, Operator};
