//! Collective communication for inference on AMD and NVIDIA GPUs and on CPUs.

mod error;

pub use error::{Error, ErrorKind, Result};
pub use wccl_core::{DataType, Operation, Operator};
