//! Letting peers use a rank's buffers in place.

use std::{ffi::c_void, sync::Arc};

use super::Communicator;
use crate::{Buffer, Element, Error, Registration, Result};

impl Communicator {
    /// Lets peers on this host use the buffer in place, in calls whose buffers every rank has
    /// registered, or as the input of a dispatch or a combine. It is not collective.
    /// [`Buffer::shareable`] gives memory that suits every peer.
    pub fn register<T: Element>(&self, buffer: &Buffer<T>) -> Result<Registration> {
        let (ours, theirs) = (self.device(), buffer.device());
        if ours != theirs {
            return Err(Error::invalid(format_args!(
                "the buffer is on {theirs}, and the communicator on {ours}"
            )));
        }
        let memory = &buffer.memory;
        self.register_range(memory.address(), memory.bytes(), Some(memory.clone()))
    }

    /// Like [`Self::register`], for memory from any allocator.
    ///
    /// # Safety
    /// The range is on this rank's device, and stays allocated until the registration is dropped
    /// and the calls on it are over. If a call on it has failed, it stays so until the peers in this
    /// process have closed.
    pub unsafe fn register_raw(&self, start: *mut c_void, bytes: usize) -> Result<Registration> {
        if start.is_null() && bytes > 0 {
            return Err(Error::invalid("the buffer to register is null"));
        }
        self.register_range(start as u64, bytes, None)
    }

    fn register_range(
        &self,
        start: u64,
        bytes: usize,
        owner: Option<Arc<dyn Send + Sync>>,
    ) -> Result<Registration> {
        let overflow =
            || Error::invalid(format_args!("a buffer of {bytes} bytes overflows its size"));
        let end = start.checked_add(bytes as u64).ok_or_else(overflow)?;
        self.status()?;
        self.connected(|links| {
            Ok(links.fabric.register(start..end, owner, self.0.launches.clone()))
        })
    }
}
