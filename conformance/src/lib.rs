//! One matrix of cases, an independent oracle, and the runner that tries them against a library.

pub mod matrix;
pub mod oracle;
pub mod random;
pub mod run;
mod suite;
