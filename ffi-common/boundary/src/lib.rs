//! What the entry points of every binding and drop-in need.

pub mod argument;
pub mod group;
mod guard;
pub mod log;
mod operators;
mod owners;
pub mod span;
pub mod tally;

pub use guard::{c_string, guard, last_error, lend_text, lock, remember};
pub use operators::Operators;
pub use owners::Owners;
