//! The operations, on typed slices.

mod arguments;
mod operations;
mod request;
mod routing;

pub use arguments::{Buffers, Norm, Reduction};
pub use request::{Request, Span};
pub use routing::Routing;

use crate::{Call, Communicator, Group, Result, Stream};

/// Where one call goes: a communicator, a stream and perhaps a [`Group`].
///
/// Every rank makes the same collectives in the same order. On a GPU a call returns once it is
/// queued, and [`Communicator::synchronize`] tells how it went. On the CPU it is complete.
#[must_use]
pub struct Queue<'q, 'a> {
    communicator: &'q Communicator,
    stream: &'q Stream,
    group: Option<&'q mut Group<'a>>,
}

impl<'a> Queue<'_, 'a> {
    /// Makes a call that is described with raw pointers.
    ///
    /// # Safety
    /// Each buffer holds what [`Call::extents`] says, on the communicator's device. Until the call
    /// has run it stays valid, nothing else writes it, and nothing else reads the output.
    pub unsafe fn call(self, call: &Call) -> Result<()> {
        // SAFETY: the caller's promise. A group borrows the stream.
        unsafe {
            match self.group {
                Some(group) => group.add(self.communicator, self.stream, call),
                None => self.communicator.call(self.stream, call),
            }
        }
    }
}

impl Communicator {
    /// Where the next call goes.
    pub fn on<'q, 'a>(&'q self, stream: &'q Stream) -> Queue<'q, 'a> {
        Queue { communicator: self, stream, group: None }
    }
}

impl<'a> Group<'a> {
    /// Where the next call goes. Its buffers stay borrowed as long as the group.
    pub fn on<'q>(
        &'q mut self,
        communicator: &'q Communicator,
        stream: &'a Stream,
    ) -> Queue<'q, 'a> {
        Queue { communicator, stream, group: Some(self) }
    }
}
