//! One reduction or cumsum, as both backends take it.

use std::ffi::c_void;
use std::ops::Range;

use super::Shape;
use crate::{DataType, Error, Result};

/// A call that has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub data_type: DataType,
    pub shape: Shape,
    pub input: u64,
    pub output: u64,
}

impl Job {
    pub fn new(
        data_type: DataType,
        shape: Shape,
        input: *const c_void,
        output: *mut c_void,
    ) -> Self {
        Self { data_type, shape: shape.simplified(), input: input as u64, output: output as u64 }
    }

    /// The addresses of `len` elements, if a buffer could have them.
    pub fn bytes(&self, name: &str, start: u64, len: usize) -> Result<Range<u64>> {
        let (data_type, size) = (self.data_type, self.data_type.size() as u64);
        if len == 0 {
            return Ok(0..0);
        }
        if start == 0 {
            return Err(Error::invalid(format!("the {name} is null")));
        }
        if !start.is_multiple_of(size) {
            return Err(Error::invalid(format!(
                "the {name} at {start:#x} is not aligned for {data_type}"
            )));
        }
        let bytes = (len as u64).checked_mul(size).filter(|&bytes| bytes <= isize::MAX as u64);
        let end = bytes.and_then(|bytes| start.checked_add(bytes)).ok_or_else(|| {
            Error::invalid(format!("the {name}'s size, {len} elements of {data_type}, overflows"))
        })?;
        Ok(start..end)
    }
}
