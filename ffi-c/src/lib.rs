//! `libwccl`. cbindgen makes `include/wccl.h` of this crate, so names and comments are C's.
//!
//! Every pointer is trusted to be null or what the header asks for.

#![allow(non_camel_case_types, clippy::missing_safety_doc, clippy::too_many_arguments)]

pub mod result;

pub mod codes;

pub mod device;

pub mod stream;

pub mod memory;

pub mod config;

pub mod log;

pub mod communicator;

pub mod collectives;

pub mod norm;

pub mod routing;

pub mod operations;

pub mod primitives;

pub mod device_log;

mod handle;
