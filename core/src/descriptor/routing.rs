//! The descriptor of a dispatch or a combine on one rank.
//!
//! A rank's tokens are cut into *cells*, and a row into *pieces*. A job takes one piece of every
//! so many cells, and each step carries that piece of the rows that one cell has for one peer.
//!
//! A GPU whose input is registered *lends* the values instead: the step's line slot says where they
//! are and which rows, and the credit says that they were read. Each rank decides for itself.

use static_assertions::const_assert_eq;

use super::{Bank, Executor, Link, MAX_PORTS};

/// Each has a lane in every wave.
pub const MAX_ROUTED_RANKS: usize = 32;
/// The most tokens in a cell.
pub const MAX_CELL: u32 = 32;
/// The most tokens of a call that [`Routed::is_simple`].
pub const MAX_SIMPLE_CAPACITY: u32 = 2048;
/// A step's header has a *docket* where a premultiplier would be: the rows that all of the source's
/// tokens make, those of the cells before, its cells, and this cell's rows. Each has these bits.
pub const DOCKET_BITS: u32 = 17;
/// Set in the docket of a step that lends its values.
pub const DOCKET_LENT: u64 = 0x8000_0000_0000_0000;
/// A handle has each source's cells, then for each source and cell its rows in this many bits, below
/// the first of them.
pub const HANDLE_ROW_BITS: u32 = 6;
/// The place of the ids among [`Routed::fields`].
pub const IDS_FIELD: usize = 1;

/// A pair of buffers with a part of each row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Field {
    pub input: u64,
    pub output: u64,
    pub bytes: u32,
    /// Where it lies in a row on the wire: a multiple of 16.
    pub start: u32,
}

/// Job `k` takes piece `k % pieces` of cells `k / pieces`, `k / pieces + groups` and so on, on
/// channel `k % channels`. Every worker takes its jobs in rising order, so it may block on one.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Routed {
    pub executor: Executor,
    pub bank: Bank,
    /// With `kind`, the call's signature.
    pub count: u64,
    pub kind: u32,
    pub own: u32,
    pub ranks: u32,
    pub tokens: u32,
    pub capacity: u32,
    pub top_k: u32,
    pub experts: u32,
    /// An id times this has its rank above 31 bits.
    pub expert_inverse: u32,
    /// Tokens in a cell: a power of two.
    pub cell: u32,
    pub groups: u32,
    pub pieces: u32,
    pub channels: u32,
    /// On the wire. Both are multiples of 16.
    pub piece_bytes: u32,
    pub row_bytes: u32,
    /// Whether any rank may lend, which they agree on, and whether this one does.
    pub may_lend: u32,
    pub lends: u32,
    pub ids: u64,
    /// 0 in a combine.
    pub counts: u64,
    pub handle: u64,
    /// The values, ids, weights and scales. A combine has only the first.
    pub fields: [Field; 4],
    pub links: [Link; MAX_ROUTED_RANKS],
    /// Where each rank finds the values' input, if this one lends.
    pub lent: [u64; MAX_PORTS],
}

const_assert_eq!(size_of::<Routed>(), 1416);
