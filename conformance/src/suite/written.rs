//! One of the buffers that a call with several outputs writes.

use crate::oracle::Format;
use wccl::{DataType, Role};

pub struct Written {
    pub role: Role,
    pub offset: usize,
    pub data_type: DataType,
    /// `None` for an element that may hold anything.
    pub codes: Vec<Option<u64>>,
    /// Whether one NaN stands for all.
    pub is_computed: bool,
}

impl Written {
    pub fn computed(role: Role, offset: usize, data_type: DataType, codes: Vec<u64>) -> Self {
        Self {
            role,
            offset,
            data_type,
            codes: codes.into_iter().map(Some).collect(),
            is_computed: true,
        }
    }

    pub fn bytes(&self) -> usize {
        self.codes.len() * self.data_type.size()
    }

    pub fn judge(&self, found: impl Iterator<Item = u64>) -> Result<(), String> {
        let format = Format::of(self.data_type).filter(|_| self.is_computed);
        let is_nan = |code| format.is_some_and(|format| format.decode(code).is_nan());
        let pairs = found.zip(&self.codes).enumerate();
        let mut pairs =
            pairs.filter_map(|(index, (found, wanted))| Some((index, found, (*wanted)?)));
        match pairs.find(|&(_, one, other)| one != other && !(is_nan(one) && is_nan(other))) {
            None => Ok(()),
            Some((index, found, wanted)) => {
                Err(format!("element {index} of {} is {found:#x}, not {wanted:#x}", self.role))
            }
        }
    }
}
