//! Buffers that peers on the same host use in place.

mod automatic;
mod keep;
mod registry;
mod service;

use std::{fmt, sync::Weak};

pub(super) use self::registry::Registry;
use super::shared::Block;
use crate::{Buffer, Device, Element, Result};

/// Keeps a buffer registered with one communicator, until it is dropped.
///
/// Drop it only after the calls on that buffer have finished, and the graphs that hold such calls
/// will not be replayed again.
#[must_use = "dropping it deregisters the buffer"]
pub struct Registration {
    /// Empty where the links cannot use the buffer in place.
    registry: Weak<Registry>,
    id: u64,
}

impl Registration {
    pub(super) fn unused() -> Self {
        Self { registry: Weak::new(), id: 0 }
    }

    /// Whether every peer has mapped the buffer. If not, calls on it take the ordinary path, with
    /// the same results.
    pub fn is_mapped(&self) -> bool {
        self.registry.upgrade().is_some_and(|registry| registry.is_mapped(self.id))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(registry) = self.registry.upgrade() {
            registry.remove(self.id);
        }
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration").field("is_mapped", &self.is_mapped()).finish()
    }
}

impl<T: Element> Buffer<T> {
    /// `len` zeroes in memory that is made for registering: other processes on the host can map
    /// it, and it is safe for them to write.
    pub fn shareable(device: &Device, len: usize) -> Result<Self> {
        let bytes = Self::bytes_for(len)?;
        if bytes == 0 || device.info().is_some_and(|info| !info.shareable_memory) {
            return Self::zeroed(device, len);
        }
        let block = Block::new(device, bytes)?;
        Ok(Self::over(device, block.view(device, bytes)?))
    }
}
