//! The values that settings take, and how they are read from text.

mod choices;
pub(crate) mod text;

pub use choices::{Algorithm, Backend, Channel, LogLevel, Transport};
