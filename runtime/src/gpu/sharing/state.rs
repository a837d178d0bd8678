//! What a GPU remembers about the ranks that share it.

use super::turnstile::Turnstile;
use std::sync::atomic::AtomicUsize;

#[derive(Default)]
pub struct Sharing {
    /// How many streams have been seen to run kernels at once.
    pub(super) side_by_side: AtomicUsize,
    /// How many streams from `Stream::new` take their hardware queues from the runtime's pool.
    pub(super) pooled_streams: AtomicUsize,
    pub turnstile: Turnstile,
}
