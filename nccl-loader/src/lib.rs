//! Loads NCCL, RCCL or wccl's drop-in by path, several of them side by side, and calls them.

mod communicator;
mod environment;
mod library;
mod object;

pub use communicator::{Call, Communicator, Config, Parts, Scalar};
pub use environment::{ONE_HOST_ENVIRONMENT, SHARED_GPU_ENVIRONMENT, streams_environment};
pub use library::{Failure, Library, Result};
