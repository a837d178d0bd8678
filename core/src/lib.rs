//! What every wccl rank must agree on: descriptors, plans, the FIFO protocol and the number rules.
//!
//! Nothing here allocates, does I/O or reads a clock. Memory is passed in. A program with no
//! runtime starts from [`host::Team`] and [`primitives::cumsum`].
#![no_std]
#![deny(unsafe_code)]

pub mod arch;
pub mod cost;
pub mod descriptor;
mod error;
pub mod executor;
mod experts;
pub mod fences;
pub mod fold;
pub mod host;
pub mod kinds;
pub mod layout;
pub mod links;
pub mod number;
pub mod operations;
pub mod packing;
pub mod placement;
pub mod plan;
pub mod primitives;
pub mod routing;
pub mod signature;
pub mod status;
pub mod tuning;

pub use error::Error;
pub use kinds::{DataType, Operation, Operator};
pub use number::{Bf16, Element, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
