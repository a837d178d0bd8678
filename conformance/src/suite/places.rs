//! Where the buffers of a dispatch or a combine lie.

use crate::matrix::Work;
use wccl::{Role, Role::*};

pub const MOST_TOP_K: usize = 8;
pub const MOST_SCALES: usize = 56;

/// Where each role's buffer lies. Before a combine, the dispatch has a byte for each row, in the
/// places of the bias and the residual.
pub type Places = [usize; Role::ALL.len()];

/// `place` finds room for so many bytes, aligned to a size.
pub fn lay_out(work: Work, ranks: usize, mut place: impl FnMut(usize, usize) -> usize) -> Places {
    let (rows, size) = (ranks * work.count, work.data_type.size());
    std::array::from_fn(|role| match Role::ALL[role] {
        Input | Output => place(rows * work.width * size, size),
        Weight | Scales => 0,
        TokenScales | ReceivedScales => place(4 * rows * MOST_SCALES, 4),
        _ => place(4 * (rows + ranks + 1) * MOST_TOP_K, 4),
    })
}
