//! What becomes of a rounded result on its way to the rank's own output.

use heapless::Vec;

use super::{Machine, RUN_BYTES};
use crate::{
    descriptor::{MAX_PORTS, Wire},
    fold::{Fold, Source},
};

/// Runs the fold, but its output gets each result combined with the bias. `spare` has room for
/// [`RUN_BYTES`].
#[inline(never)]
pub(super) fn fold_biased(machine: &mut impl Machine, fold: &Fold, bias: u64, spare: u64) {
    let output = fold.output.expect("an epilogue ends in the output");
    for start in (0..fold.bytes).step_by(RUN_BYTES) {
        let (at, bytes) = (start as u64, RUN_BYTES.min(fold.bytes - start));
        let on = |wire: Wire| wire.bytes(fold.data_type, at);
        let moved = |(place, source): (usize, &Source)| {
            let address = source.address + on(fold.wire_of(place));
            Source { address, ..*source }
        };
        let sources: &Vec<_, MAX_PORTS> = &fold.sources.iter().enumerate().map(moved).collect();
        let copies = fold.copies.iter().map(|copy| copy + on(fold.outgoing));
        let copies: &Vec<_, MAX_PORTS> = &copies.collect();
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
