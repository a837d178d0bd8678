//! The values that settings take, and how they are read from text.

mod choices;
mod distance;
mod speed;
pub(crate) mod text;

pub use choices::{Algorithm, Backend, Channel, Compression, LogLevel, Transport};
pub(crate) use distance::Distance;
pub(crate) use speed::Speed;
