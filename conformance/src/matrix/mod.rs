//! The one matrix of cases.

mod values;

pub use values::Values;
