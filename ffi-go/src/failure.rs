//! The one error that crosses to Go.

use std::fmt;

use wccl::{Error, ErrorKind};

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, uniffi::Error)]
pub enum Failure {
    Failed { kind: ErrorKind, rank: Option<u64>, message: String },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let rank = error.rank().map(|rank| rank as u64);
        Self::Failed { kind: error.kind(), rank, message: error.to_string() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Failed { message, .. } = self;
        f.write_str(message)
    }
}

/// Go's sizes and ranks are signed.
pub fn unsigned(name: impl fmt::Display, value: i64) -> wccl::Result<usize> {
    usize::try_from(value).map_err(|_| Error::invalid(format_args!("{name} {value} is negative")))
}

pub fn all_unsigned(name: impl fmt::Display, values: &[i64]) -> wccl::Result<Vec<usize>> {
    values.iter().map(|&value| unsigned(&name, value)).collect()
}
