//! What becomes of a rounded result on its way to the rank's own output.

use heapless::Vec;

use super::Machine;
use crate::{
    descriptor::MAX_PORTS,
    fold::{Fold, Source},
};

/// Results wait for the epilogue in this much scratch memory, which stays in the nearest cache.
pub(super) const RUN_BYTES: usize = 8 << 10;

/// Runs the fold, but its output gets each result combined with the bias. `spare` has room for
/// [`RUN_BYTES`].
#[inline(never)]
pub(super) fn fold_biased(machine: &mut impl Machine, fold: &Fold, bias: u64, spare: u64) {
    let output = fold.output.expect("an epilogue ends in the output");
    for start in (0..fold.bytes).step_by(RUN_BYTES) {
        let (at, bytes) = (start as u64, RUN_BYTES.min(fold.bytes - start));
        let moved = |source: &Source| Source { address: source.address + at, ..*source };
        let sources: &Vec<_, MAX_PORTS> = &fold.sources.iter().map(moved).collect();
        let copies: &Vec<_, MAX_PORTS> = &fold.copies.iter().map(|copy| copy + at).collect();
        let rounded = if fold.is_copy() && copies.is_empty() {
            sources[0].address
        } else {
            machine.fold(&Fold { sources, copies, output: Some(spare), bytes, ..*fold });
            spare
        };
        let terms = [rounded, bias + at].map(|address| Source { address, scalar: None });
        machine.fold(&Fold::new(fold.data_type, fold.operator, &terms, output + at, bytes));
    }
}
