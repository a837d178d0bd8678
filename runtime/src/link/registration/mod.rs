//! Buffers that peers on the same host use in place.

mod automatic;
mod export;
mod message;
mod offers;
mod quarantine;
mod registry;
mod retire;
mod service;

use std::{fmt, ops::Range, sync::Arc};

pub(super) use self::registry::Registry;
use self::{
    quarantine::Owner,
    registry::{Audience, Lease},
};
use super::shared::Block;
use crate::{
    Buffer, Device, Element, Result,
    gpu::{Launches, Purpose},
    log,
};

/// Keeps a buffer registered with one communicator, until it is dropped.
///
/// It may be dropped at any time: calls that were queued or captured before keep what they need.
#[must_use = "dropping it deregisters the buffer"]
pub struct Registration(
    /// `None` where the links cannot use the buffer in place.
    Option<Arc<Lease>>,
);

impl Registration {
    pub(super) fn unused() -> Self {
        Self(None)
    }

    /// Whether every peer has mapped the buffer. If not, calls on it take the ordinary path, with
    /// the same results.
    pub fn is_mapped(&self) -> bool {
        self.entry().is_some_and(|(registry, id)| registry.is_mapped(id))
    }

    fn entry(&self) -> Option<(Arc<Registry>, u64)> {
        self.0.as_ref().and_then(|lease| Some((lease.registry()?, lease.id)))
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.entry().into_iter().for_each(|(registry, id)| registry.deregister(id));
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

impl Registry {
    /// `owner` keeps the memory from being freed and used again while calls may offer it.
    pub fn add(
        self: &Arc<Self>,
        range: Range<u64>,
        owner: Option<Owner>,
        launches: Option<Launches>,
    ) -> Registration {
        let owner = owner.or_else(|| Block::holding(&range).map(|block| block as Owner));
        let purpose = if owner.is_some() { Purpose::Registration } else { Purpose::Cache };
        match self.export(range, purpose) {
            Ok(it) => Registration(Some(self.share(it, Audience::Everyone, owner, launches))),
            Err(why) => {
                log::info!("a registered buffer is not used in place: {why}");
                Registration::unused()
            }
        }
    }
}
