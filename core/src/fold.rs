//! The one verb of every plan: fold these sources in this order, write the result to these places.

use crate::{DataType, Operator};

/// One input of a [`Fold`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub address: u64,
    /// The bits of an element by which this source is multiplied first.
    pub scalar: Option<u64>,
}

/// A fold over `bytes` bytes of memory, named by element-aligned addresses.
///
/// `output` may equal one source or the bias. Nothing else overlaps.
#[derive(Clone, Copy, Debug)]
pub struct Fold<'a> {
    pub data_type: DataType,
    /// `Avg` and `PreMulSum` combine as `Sum`: `divisor` and the scalars do the rest.
    pub operator: Operator,
    /// With no source the result is zeros. One source with no scalar and no divisor is copied
    /// bit for bit.
    pub sources: &'a [Source],
    /// The folded value is divided by this before it is rounded.
    pub divisor: Option<u32>,
    /// Each of these gets the rounded result.
    pub copies: &'a [u64],
    /// Gets the rounded result, combined with `bias` by the operator if there is one.
    pub output: Option<u64>,
    pub bias: Option<u64>,
    pub bytes: usize,
}
