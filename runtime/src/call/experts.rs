//! The shape of a layer of experts.

/// The numbers that all ranks of a dispatch or a combine give alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Experts {
    /// Of all ranks together. Rank 0 has the first `count / ranks` of them, and so on.
    pub count: usize,
    /// Ids for each token.
    pub top_k: usize,
    /// The most tokens that a rank may have.
    pub capacity: usize,
}

impl Experts {
    /// The elements of a handle, among this many ranks.
    pub fn handle_len(self, ranks: usize) -> usize {
        self.capacity.saturating_add(1).saturating_mul(ranks)
    }
}
