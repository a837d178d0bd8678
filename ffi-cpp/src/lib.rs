//! The Rust half of `wccl.hpp`, built as `libwccl_cpp.a`.

mod bridge;
mod calls;
mod communicator;
mod convert;
mod device;
