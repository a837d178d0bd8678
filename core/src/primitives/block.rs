//! Reduce and scan across the threads of a block.

use core::marker::PhantomData;

use super::wave::{Wave, shift_in};
use crate::number::{Accumulator, Combine};

/// The waves in a block. In a constant it refuses a block whose lanes would meet missing ones.
pub(super) const fn whole_waves(wave: usize, threads: usize) -> usize {
    assert!(threads >= wave, "wccl: the block has fewer threads than a wavefront of this target");
    assert!(
        threads.is_multiple_of(wave),
        "wccl: the block ends in a partial wavefront on this target"
    );
    assert!(threads <= 1024, "wccl: a block has at most 1024 threads");
    threads / wave
}

fn check_team<const WAVE: usize, const THREADS: usize>(team: usize) {
    const { whole_waves(Wave::<WAVE>::LANES, THREADS) };
    assert!(team == THREADS || (team.is_power_of_two() && THREADS.is_multiple_of(team)));
}

/// Reduces the values of a block, or of a team: a power of two of its threads.
#[derive(Clone, Copy, Debug)]
pub struct BlockReduce<A, const WAVE: usize, const THREADS: usize>(PhantomData<A>);

impl<A: Accumulator, const WAVE: usize, const THREADS: usize> BlockReduce<A, WAVE, THREADS> {
    /// The fold of all the values.
    #[inline]
    pub fn reduce<C: Combine>(threads: &[A]) -> A {
        check_team::<WAVE, THREADS>(threads.len());
        let waves = threads.chunks(WAVE).map(Wave::<WAVE>::reduce::<C, A>);
        waves.reduce(C::combine).unwrap_or_else(C::identity)
    }
}

/// Scans the values of a block, or of a team: a power of two of its threads.
#[derive(Clone, Copy, Debug)]
pub struct BlockScan<A, const WAVE: usize, const THREADS: usize>(PhantomData<A>);

impl<A: Accumulator, const WAVE: usize, const THREADS: usize> BlockScan<A, WAVE, THREADS> {
    /// Replaces each value by the fold up to it, and returns the total.
    #[inline]
    pub fn inclusive<C: Combine>(threads: &mut [A]) -> A {
        check_team::<WAVE, THREADS>(threads.len());
        let mut before = None;
        for lanes in threads.chunks_mut(WAVE) {
            Wave::<WAVE>::inclusive_scan::<C, A>(lanes);
            if let Some(before) = before {
                lanes.iter_mut().for_each(|lane| *lane = C::combine(before, *lane));
            }
            before = lanes.last().copied();
        }
        before.unwrap_or_else(C::identity)
    }

    /// Replaces each value by the fold of those before it, and returns the total.
    #[inline]
    pub fn exclusive<C: Combine>(threads: &mut [A]) -> A {
        let total = Self::inclusive::<C>(threads);
        shift_in(C::identity(), threads);
        total
    }
}
