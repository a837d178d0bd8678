//! Devices, their memory and their queues, for HIP, CUDA and the CPU alike.
//!
//! What the crate's root does not re-export is public only for the `wccl` command, and may change.

mod backlog;
mod buffer;
mod capture;
pub(crate) mod chores;
mod context;
mod device;
mod driver;
mod event;
mod graph;
mod kernel;
mod launches;
mod loans;
mod memory;
mod order;
mod release;
pub(crate) mod sharing;
mod slice;
mod stage;
mod stream;
mod survey;
mod tail;
#[cfg(test)]
pub(crate) mod tests;
mod topology;

pub use buffer::Buffer;
pub(crate) use capture::Capture;
pub use context::GpuInfo;
pub use device::Device;
pub(crate) use driver::abi::IpcHandle;
pub use graph::Graph;
pub use kernel::{Grid, Kernel};
pub(crate) use launches::{Launches, Mark};
pub(crate) use loans::{Loan, Purpose};
pub(crate) use memory::{Memory, MemoryKind};
pub(crate) use order::{Order, Turn};
pub use slice::{Slice, SliceMut};
pub use stream::Stream;
pub use survey::{FoundGpu, Runtime};
pub use topology::{Interconnect, Node, Topology};
pub(crate) use topology::{Slot, has_amd_processors};
