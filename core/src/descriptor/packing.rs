//! How the packed forms of [`super::Wire`] lie in a slot. [`crate::packing`] has their arithmetic.

/// Elements that share a scale.
pub const PACKED_BLOCK: u32 = 32;
/// A tile is cut into groups of this many. Each is its blocks' scales, and then their codes.
pub const PACKED_GROUP: u32 = 1024;
/// Two for each block, however few the group has.
pub const GROUP_SCALE_BYTES: u32 = 64;
