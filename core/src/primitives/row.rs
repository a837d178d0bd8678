//! Reduce and cumsum of a slice, with the bits that the runtime's CPU device gives a vector.

use super::{Axis, Cumsum, Matrix, Storage};
use crate::{Element, Error, Operator};

/// Folds the values by sum, prod, min or max.
pub fn reduce<T: Element>(values: &[T], operator: Operator) -> Result<T, Error> {
    if matches!(operator, Operator::Avg | Operator::PreMulSum) {
        return Err(Error::Operator(operator));
    }
    let mut result = [T::default()];
    vector(values).reduce(&mut Row { input: Some(values), output: &mut result }, operator);
    Ok(result[0])
}

/// Replaces the values by their running sums.
pub fn cumsum<T: Element>(values: &mut [T], kind: Cumsum) {
    vector(values).cumsum(&mut Row { input: None, output: values }, kind);
}

fn vector<T>(values: &[T]) -> Matrix {
    Matrix { rows: 1, columns: values.len(), axis: Axis::Columns }
}

struct Row<'a, T> {
    /// With none, the output is the input.
    input: Option<&'a [T]>,
    output: &'a mut [T],
}

impl<T: Element> Storage<T::Accumulator> for Row<'_, T> {
    fn read(&self, _: usize, column: usize, wide: &mut [T::Accumulator]) {
        let values = &self.input.unwrap_or(self.output)[column..];
        wide.iter_mut().zip(values).for_each(|(wide, value)| *wide = value.widen());
    }

    fn write(&mut self, _: usize, column: usize, wide: &[T::Accumulator]) {
        let values = &mut self.output[column..];
        values.iter_mut().zip(wide).for_each(|(value, &wide)| *value = T::narrow(wide));
    }
}
