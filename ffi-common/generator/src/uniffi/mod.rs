//! The Go side of a uniffi interface, from the metadata in the built static library.
//!
//! It needs `uniffi_meta` alone: `uniffi_bindgen` takes minutes to build, for other languages.

pub mod declarations;
pub mod functions;
pub mod interface;
mod names;
mod types;
