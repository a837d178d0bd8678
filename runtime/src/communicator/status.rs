//! The memory in which a rank's executor reports to the host.

use std::sync::atomic::AtomicU64;

use wccl_core::status::STATUS_WORDS;

use crate::{
    Device, Result,
    gpu::{Memory, MemoryKind},
};

pub(super) struct StatusMemory(Memory);

impl StatusMemory {
    pub fn new(device: &Device) -> Result<Self> {
        device.allocate(MemoryKind::Pinned, 8 * STATUS_WORDS).map(Self)
    }

    /// Where the executor finds it.
    pub fn address(&self) -> u64 {
        self.0.address()
    }
}

impl AsRef<[AtomicU64; STATUS_WORDS]> for StatusMemory {
    fn as_ref(&self) -> &[AtomicU64; STATUS_WORDS] {
        let host = self.0.host_pointer().expect("pinned memory is on the host");
        // SAFETY: allocated with this size, aligned to a page, and only ever used as atomics.
        unsafe { &*host.cast() }
    }
}
