//! What names a call, and must be equal on every rank.

use core::fmt;

use crate::{
    DataType, Operation, Operator,
    descriptor::{
        KIND_OPERATIONS, KIND_OPERATOR_SHIFT, KIND_OPERATORS, KIND_ROOT_SHIFT, KIND_TYPE_SHIFT,
        KIND_TYPES, MAX_WIDTH,
    },
    experts::Layout,
};

/// A signature has 48 bits for the count.
pub const MAX_COUNT: u64 = (1 << 48) - 1;

const _: () = {
    assert!(Operation::ALL.len() <= KIND_OPERATIONS as usize, "the signature needs operation bits");
    assert!(DataType::ALL.len() <= KIND_TYPES as usize, "the signature needs type bits");
    assert!(Operator::ALL.len() <= KIND_OPERATORS as usize, "the signature needs operator bits");
    assert!(MAX_WIDTH - 1 <= u32::MAX >> KIND_ROOT_SHIFT, "the signature needs width bits");
};

/// The types whose sums have kernels of their own.
pub const HOT_TYPES: [DataType; 3] = [DataType::F32, DataType::F16, DataType::Bf16];

/// Parts that an operation does not have are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Calls before this one: collectives on the channel, or transfers between the pair.
    pub sequence: u32,
    pub operation: Operation,
    pub data_type: DataType,
    pub operator: Operator,
    /// Or the width of the rows, less one.
    pub root: u32,
    pub count: u64,
}

/// The first four values of a header, without the payload's length.
#[inline]
pub const fn words(sequence: u32, kind: u32, count: u64) -> [u32; 4] {
    [sequence, kind, count as u32, (count >> 32) as u32]
}

#[inline]
pub(crate) const fn data_type_of(kind: u32) -> Option<DataType> {
    DataType::from_code((kind >> KIND_TYPE_SHIFT) % KIND_TYPES)
}

#[inline]
pub(crate) const fn operator_of(kind: u32) -> Option<Operator> {
    Operator::from_code((kind >> KIND_OPERATOR_SHIFT) % KIND_OPERATORS)
}

impl Operation {
    /// What names a call with these arguments, of which it drops those that it does not have.
    #[doc(hidden)]
    #[inline]
    pub const fn signature(
        self,
        data_type: DataType,
        operator: Operator,
        root: usize,
        count: usize,
    ) -> Signature {
        let row = self.row();
        Signature {
            sequence: 0,
            operation: self,
            data_type: if row.has_type { data_type } else { DataType::U8 },
            operator: if row.reduces { operator } else { Operator::Sum },
            root: if row.has_root | row.norms | row.routes { root as u32 } else { 0 },
            count: if row.has_count { count as u64 } else { 0 },
        }
    }
}

impl Signature {
    /// All but the sequence number and the count, packed.
    #[inline]
    pub const fn kind(&self) -> u32 {
        self.operation as u32
            | (self.data_type as u32) << KIND_TYPE_SHIFT
            | (self.operator as u32) << KIND_OPERATOR_SHIFT
            | self.root << KIND_ROOT_SHIFT
    }

    pub const fn to_words(&self) -> [u32; 4] {
        words(self.sequence, self.kind(), self.count)
    }

    /// Whether it only copies, or is a plain sum of one of the [`HOT_TYPES`].
    #[inline]
    pub fn is_hot(&self) -> bool {
        !self.operation.reduces()
            || (self.operator == Operator::Sum && HOT_TYPES.contains(&self.data_type))
    }

    /// Of the rows, which takes the root's place.
    pub(crate) fn width(&self) -> u32 {
        self.root + 1
    }

    /// Reads a header's values, skipping its protocol and length.
    pub fn from_words([sequence, kind, low, high]: [u32; 4]) -> Option<Self> {
        Some(Self {
            sequence,
            operation: Operation::from_code(kind % KIND_OPERATIONS)?,
            data_type: data_type_of(kind)?,
            operator: operator_of(kind)?,
            root: kind >> KIND_ROOT_SHIFT,
            count: (u64::from(high) << 32 | u64::from(low)) & MAX_COUNT,
        })
    }
}

/// As in `call 7: reduce(1024 x f32, sum, root 2)`.
impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "call {}: {}", self.sequence, self.operation)?;
        if !self.operation.row().has_type {
            return Ok(());
        }
        if self.operation.row().norms {
            let width = u64::from(self.width());
            return write!(f, "({} x {width} x {})", self.count / width, self.data_type);
        }
        if self.operation.row().routes {
            let layout = Layout::from_count(self.count);
            return write!(f, "(rows of {} x {}, {layout})", self.width(), self.data_type);
        }
        match self.operation {
            Operation::ReduceScatterV => {
                write!(f, "({} with counts #{:x}", self.data_type, self.count)?
            }
            _ => write!(f, "({} x {}", self.count, self.data_type)?,
        }
        if self.operation.reduces() {
            write!(f, ", {}", self.operator)?;
        }
        if self.operation.is_rooted() {
            write!(f, ", root {}", self.root)?;
        }
        f.write_str(")")
    }
}
