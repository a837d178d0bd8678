//! One matrix of cases, an independent oracle, and the rigs that run them against a library.

pub mod job;
pub mod matrix;
pub mod oracle;
pub mod random;
pub mod run;
mod suite;
