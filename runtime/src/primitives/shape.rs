//! The layout of a matrix, and the way to run through it.

use wccl_core::primitives::Axis;

use crate::{Error, Result};

/// A vector, or a row-major matrix and one of its axes. Sizes and strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) axis: Axis,
    pub(super) stride: usize,
    pub(super) output_stride: usize,
}

impl Shape {
    /// `len` elements in a row.
    pub const fn vector(len: usize) -> Self {
        Self::matrix(1, len, Axis::Columns)
    }

    /// A dense matrix.
    pub const fn matrix(rows: usize, columns: usize, axis: Axis) -> Self {
        Self { rows, columns, axis, stride: columns, output_stride: columns }
    }

    /// Sets the distance between the starts of the input's rows.
    #[must_use]
    pub const fn with_stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    /// Sets the distance between the starts of the rows that a cumsum writes. What lies between
    /// rows is left alone.
    #[must_use]
    pub const fn with_output_stride(self, output_stride: usize) -> Self {
        Self { output_stride, ..self }
    }

    /// The elements that the input spans.
    pub fn input_len(&self) -> Result<usize> {
        self.span("stride", self.stride)
    }

    /// The elements that the output of a cumsum spans.
    pub fn cumsum_len(&self) -> Result<usize> {
        self.span("output stride", self.output_stride)
    }

    /// The results of a reduction: one for each row or column that is folded.
    pub const fn reduced_len(&self) -> usize {
        match self.axis {
            Axis::Rows => self.columns,
            Axis::Columns => self.rows,
        }
    }

    fn span(&self, name: &str, stride: usize) -> Result<usize> {
        let Self { rows, columns, .. } = *self;
        if stride < columns {
            return Err(Error::invalid(format!(
                "the {name} is {stride}, which is less than the {columns} columns"
            )));
        }
        if rows == 0 || columns == 0 {
            return Ok(0);
        }
        (rows - 1).checked_mul(stride).and_then(|last| last.checked_add(columns)).ok_or_else(|| {
            Error::invalid(format!("the size of {rows} rows with a {name} of {stride} overflows"))
        })
    }

    /// The same elements in the form that runs best.
    pub(super) fn simplified(self) -> Self {
        match self {
            Self { rows: 1, columns, axis, .. } => Self::matrix(1, columns, axis),
            Self { rows, columns: 1, axis: Axis::Rows, stride: 1, output_stride: 1 } => {
                Self::vector(rows)
            }
            other => other,
        }
    }
}
