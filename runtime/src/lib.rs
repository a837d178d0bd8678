//! Collective communication for inference on AMD and NVIDIA GPUs and on CPUs.

mod bootstrap;
mod call;
mod communicator;
mod config;
mod cpu;
mod device_log;
mod engine;
mod error;
mod freeing;
#[doc(hidden)]
pub mod gpu;
mod group;
#[doc(hidden)]
pub mod limits;
mod link;
mod log;
mod primitives;
#[doc(hidden)]
pub mod progress;
mod queue;
mod sync;
mod threads;
mod values;
mod watchdog;

#[doc(hidden)]
pub use bootstrap::describe_interfaces;
pub use bootstrap::{Launcher, MAX_RANKS, UniqueId};
pub use call::{Call, Experts, Parts};
pub use communicator::Communicator;
#[doc(hidden)]
pub use config::nccl_comm_blocking;
pub use config::{Cancel, Config};
pub use device_log::{DeviceLog, Entry, Record};
#[doc(hidden)]
pub use engine::BEFORE_NAP;
pub use error::{Error, ErrorKind, Result};
pub use gpu::{Buffer, Device, GpuInfo, Graph, Slice, SliceMut, Stream};
pub use group::Group;
pub use link::Registration;
#[doc(hidden)]
pub use link::describe_rdma;
#[doc(hidden)]
pub use log::log_line;
pub use log::{LogCallback, set_log_callback};
pub use primitives::{Cumsum, Primitives, Shape};
pub use queue::{Buffers, Norm, Queue, Reduction, Routing};
#[doc(hidden)]
pub use queue::{Request, Span};
pub use values::{Algorithm, Backend, Channel, Compression, LogLevel, Transport};
#[doc(hidden)]
pub use wccl_core::operations::Role;
pub use wccl_core::primitives::Axis;
pub use wccl_core::{Bf16, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};
pub use wccl_core::{DataType, Operation, Operator};

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
