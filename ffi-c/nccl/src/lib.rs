//! The NCCL ABI, with RCCL's extra collectives, on wccl. docs/drop-in.md says what it lacks.
//!
//! Names of functions and arguments are those of `nccl.h`, since they appear in messages. Every
//! pointer is trusted to be null or what that header asks for.

#![allow(non_snake_case, clippy::missing_safety_doc, clippy::too_many_arguments)]

mod abi;
mod collectives;
mod create;
mod export;
mod group;
mod handle;
mod lacking;
mod lifecycle;
mod memory;
mod messages;
mod operators;
mod query;
mod result;
mod suspend;

#[doc(hidden)]
pub use {lacking::refuse, result::Code};
