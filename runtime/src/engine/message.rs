//! One send or receive, on its way into a batch.

use wccl_core::descriptor::Transfer;

/// A transfer with its route.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub peer: u32,
    pub direction: u32,
    pub(super) order: usize,
    pub transfer: Transfer,
    /// As [`crate::Call::overlapping`] says.
    pub may_overlap: bool,
    /// Its data is copied to spare memory, and sent from there.
    pub detours: bool,
}

impl Message {
    pub fn has_route_of(&self, other: &Self) -> bool {
        (self.peer, self.direction) == (other.peer, other.direction)
    }
}
