//! What the ranks of a dispatch or a combine must agree on.

use core::fmt;

/// All of it is in the call's signature, in place of the count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub capacity: u32,
    pub top_k: u32,
    pub experts: u32,
    /// Words for each token.
    pub scales: u32,
    pub has_weights: bool,
}

impl Layout {
    pub const MAX_CAPACITY: u32 = 1 << 16;
    pub const MAX_TOP_K: u32 = 1 << 5;
    pub const MAX_EXPERTS: u32 = 1 << 15;
    pub const MAX_SCALES: u32 = (1 << 11) - 1;

    pub fn to_count(self) -> u64 {
        let Self { capacity, top_k, experts, scales, has_weights } = self;
        u64::from(capacity - 1)
            | u64::from(top_k - 1) << 16
            | u64::from(experts - 1) << 21
            | u64::from(scales) << 36
            | u64::from(has_weights) << 47
    }

    pub fn from_count(count: u64) -> Self {
        Self {
            capacity: count as u32 % Self::MAX_CAPACITY + 1,
            top_k: (count >> 16) as u32 % Self::MAX_TOP_K + 1,
            experts: (count >> 21) as u32 % Self::MAX_EXPERTS + 1,
            scales: (count >> 36) as u32 & Self::MAX_SCALES,
            has_weights: count >> 47 & 1 != 0,
        }
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "capacity {}, top {} of {} experts", self.capacity, self.top_k, self.experts)?;
        f.write_str(if self.has_weights { ", weights" } else { "" })?;
        if self.scales > 0 { write!(f, ", {} scales", self.scales) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signature::MAX_COUNT;

    #[test]
    fn the_largest_layout_fills_a_count() {
        let largest = Layout {
            capacity: Layout::MAX_CAPACITY,
            top_k: Layout::MAX_TOP_K,
            experts: Layout::MAX_EXPERTS,
            scales: Layout::MAX_SCALES,
            has_weights: true,
        };
        assert_eq!((largest.to_count(), Layout::from_count(MAX_COUNT)), (MAX_COUNT, largest));
    }
}
