//! Locking that outlives a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No holder leaves its data half changed, and a panic elsewhere must not keep a failure from
/// being reported.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
