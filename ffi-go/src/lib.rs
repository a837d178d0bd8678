//! The uniffi interface under the Go module, built as `libwccl_go.a`.
//!
//! uniffi has no unsafe functions. The Go module is the only caller, and it vouches for every
//! address: see [`memory::Region`].

mod calls;
mod closable;
mod communicator;
mod device;
mod failure;
mod graph;
mod kinds;
mod memory;
mod stream;

uniffi::setup_scaffolding!();
