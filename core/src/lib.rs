//! What every wccl rank must agree on: descriptors, plans, the FIFO protocol and the number rules.
//!
//! Nothing here allocates, does I/O or reads a clock. Memory is passed in.
#![no_std]
#![forbid(unsafe_code)]

pub mod fold;
pub mod kinds;

pub use kinds::{DataType, Operation, Operator};
