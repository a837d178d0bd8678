//! From our errors to `wccl.Error`.

use pyo3::prelude::*;

pub type Result<T> = std::result::Result<T, Failure>;

pub enum Failure {
    Ours(wccl::Error),
    Python(PyErr),
}

impl From<wccl::Error> for Failure {
    fn from(error: wccl::Error) -> Self {
        Self::Ours(error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Ours(error) => error,
            Failure::Python(error) => return error,
        };
        let fields = (error.to_string(), format!("{:?}", error.kind()), error.rank());
        Python::attach(|py| {
            let made = py.import("wccl._error").and_then(|it| it.call_method1("Error", fields));
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

/// Python's sizes and ranks are signed.
pub fn unsigned(name: &str, value: isize) -> wccl::Result<usize> {
    usize::try_from(value)
        .map_err(|_| wccl::Error::invalid(format_args!("{name} {value} is negative")))
}

pub fn all_unsigned(name: &str, values: &[isize]) -> wccl::Result<Vec<usize>> {
    values.iter().map(|&value| unsigned(name, value)).collect()
}
