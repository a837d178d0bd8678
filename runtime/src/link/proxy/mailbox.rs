//! Mailboxes as the host sees them.

use std::{
    ops::Range,
    sync::{Arc, atomic::AtomicU64},
};

use wccl_core::{descriptor::Bank, layout::Geometry};

use crate::gpu::Memory;

/// A range of host memory that an executor uses at the same time.
#[derive(Clone)]
pub(in crate::link) struct Mailbox {
    _memory: Arc<Memory>,
    start: usize,
    pub bytes: usize,
}

impl Mailbox {
    fn new(memory: &Arc<Memory>, range: Range<usize>) -> Self {
        let base = memory.host_pointer().expect("a proxy's mailboxes are host memory");
        assert!(range.end <= memory.bytes());
        Self { _memory: memory.clone(), start: base as usize + range.start, bytes: range.len() }
    }

    pub fn addresses(&self) -> Range<u64> {
        self.start as u64..(self.start + self.bytes) as u64
    }

    /// The address of `bytes` bytes at `offset`.
    pub fn at(&self, offset: u64, bytes: usize) -> *mut u8 {
        assert!(offset as usize + bytes <= self.bytes);
        (self.start + offset as usize) as *mut u8
    }

    pub fn words(&self, offset: u64, count: usize) -> &[AtomicU64] {
        debug_assert!(offset.is_multiple_of(8));
        // SAFETY: in bounds, aligned by the layout, and only ever accessed as whole words.
        unsafe { std::slice::from_raw_parts(self.at(offset, count * 8).cast(), count) }
    }

    pub fn word(&self, offset: u64) -> &AtomicU64 {
        &self.words(offset, 1)[0]
    }
}

/// This rank's end of one network link.
pub(in crate::link) struct Mailboxes {
    pub inbox: Mailbox,
    pub outbox: Mailbox,
    pub geometry: Geometry,
    /// Whether they have the bank for collectives.
    pub whole: bool,
}

impl Mailboxes {
    pub fn new(
        memory: &Arc<Memory>,
        inbox: Range<usize>,
        outbox: Range<usize>,
        geometry: Geometry,
        whole: bool,
    ) -> Self {
        let (inbox, outbox) = (Mailbox::new(memory, inbox), Mailbox::new(memory, outbox));
        Self { inbox, outbox, geometry, whole }
    }

    /// In the order that numbers them on the wire.
    pub(super) fn fifos(&self) -> impl Iterator<Item = Fifo> {
        self.geometry
            .banks(self.whole)
            .flat_map(|bank| (0..bank.channels).map(move |channel| Fifo { bank, channel }))
    }
}

pub(super) struct Fifo {
    pub bank: Bank,
    pub channel: u32,
}
