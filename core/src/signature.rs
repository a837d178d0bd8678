//! What names a call, and must be equal on every rank.

use core::fmt;

use crate::{
    DataType, Operation, Operator,
    descriptor::{WHAT_LINES, WHAT_OPERATOR_SHIFT, WHAT_ROOT_SHIFT, WHAT_TYPE_SHIFT},
};

/// A signature has 48 bits for the count.
pub const MAX_COUNT: u64 = (1 << 48) - 1;

/// How many codes each field of [`Signature::what`] has room for.
const OPERATIONS: u32 = 1 << WHAT_TYPE_SHIFT;
const TYPES: u32 = 1 << (WHAT_OPERATOR_SHIFT - WHAT_TYPE_SHIFT);
const OPERATORS: u32 = WHAT_LINES >> WHAT_OPERATOR_SHIFT;

const _: () = {
    assert!(Operation::ALL.len() <= OPERATIONS as usize, "the signature needs more operation bits");
    assert!(DataType::ALL.len() <= TYPES as usize, "the signature needs more type bits");
    assert!(Operator::ALL.len() <= OPERATORS as usize, "the signature needs more operator bits");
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
    pub root: u32,
    pub count: u64,
}

/// The first four values of a header, without the payload's length.
#[inline]
pub const fn words(sequence: u32, what: u32, count: u64) -> [u32; 4] {
    [sequence, what, count as u32, (count >> 32) as u32]
}

impl Signature {
    /// All but the sequence number and the count, packed.
    #[inline]
    pub const fn what(&self) -> u32 {
        self.operation as u32
            | (self.data_type as u32) << WHAT_TYPE_SHIFT
            | (self.operator as u32) << WHAT_OPERATOR_SHIFT
            | self.root << WHAT_ROOT_SHIFT
    }

    pub const fn to_words(&self) -> [u32; 4] {
        words(self.sequence, self.what(), self.count)
    }

    /// Whether it only copies, or is a plain sum of one of the [`HOT_TYPES`].
    #[inline]
    pub fn is_hot(&self) -> bool {
        !self.operation.reduces()
            || (self.operator == Operator::Sum && HOT_TYPES.contains(&self.data_type))
    }

    /// Reads a header's values, skipping its protocol and length.
    pub fn from_words([sequence, what, low, high]: [u32; 4]) -> Option<Self> {
        Some(Self {
            sequence,
            operation: Operation::from_code(what % OPERATIONS)?,
            data_type: DataType::from_code((what >> WHAT_TYPE_SHIFT) % TYPES)?,
            operator: Operator::from_code((what >> WHAT_OPERATOR_SHIFT) % OPERATORS)?,
            root: what >> WHAT_ROOT_SHIFT,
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
        write!(f, "({} x {}", self.count, self.data_type)?;
        if self.operation.reduces() {
            write!(f, ", {}", self.operator)?;
        }
        if self.operation.is_rooted() {
            write!(f, ", root {}", self.root)?;
        }
        f.write_str(")")
    }
}
