//! The data with which a link is tested when joining.

/// How much of a bulk slot a test transfer fills: all of the smallest.
pub(super) const PROOF_BYTES: usize = 256;

/// The bytes with which `sender` tests its link to `receiver`.
pub(super) fn sample(sender: usize, receiver: usize, bytes: usize) -> Vec<u8> {
    let mut state = (sender as u64) << 32 | receiver as u64;
    let next = |_| {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..bytes).map(next).collect()
}
