//! Log lines for Python. They go by a queue: wccl's threads must never wait for the interpreter's
//! lock, whose holder may be waiting for them.

use std::sync::{
    Mutex,
    mpsc::{Receiver, channel},
};

use pyo3::prelude::*;
use wccl_boundary::lock;

type Line = (&'static str, String);

/// Takes the log from whoever had it.
#[pyclass(frozen)]
pub struct LogLines(Mutex<Receiver<Line>>);

#[pymethods]
impl LogLines {
    #[new]
    fn new() -> Self {
        let (sender, lines) = channel();
        wccl::set_log_callback(Some(Box::new(move |level, text| {
            drop(sender.send((level.name(), text.into())))
        })));
        Self(lines.into())
    }

    /// `None` once another has the log.
    fn next(&self, py: Python) -> Option<Line> {
        py.detach(|| lock(&self.0).recv().ok())
    }
}

#[pyfunction]
pub fn end_log() {
    wccl::set_log_callback(None);
}
