//! The error that every thread of a failed communicator or team returns.

use core::panic::RefUnwindSafe;

use spin::Once;

/// Empty until the first error, which then stays. Looking at it is one load.
#[derive(Debug)]
pub struct FirstFailure<E>(Once<E>);

/// No panic can leave it half set.
impl<E: RefUnwindSafe> RefUnwindSafe for FirstFailure<E> {}

impl<E> Default for FirstFailure<E> {
    fn default() -> Self {
        Self(Once::new())
    }
}

impl<E: Clone> FirstFailure<E> {
    #[inline]
    pub fn check(&self) -> Result<(), E> {
        self.0.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    /// Returns the error that counts. If that is this one, `announce` is called with it first.
    #[cold]
    pub fn record(&self, error: E, announce: impl FnOnce(&E)) -> E {
        // Other threads spin while the closure runs, so it only moves the error.
        let mut error = Some(error);
        let first = self.0.call_once(|| error.take().expect("it runs once"));
        if error.is_none() {
            announce(first);
        }
        first.clone()
    }
}
