//! The loops of the CPU backend.

mod fold;
mod simd;

pub use fold::fold;
pub use simd::Simd;
