//! Registers the allocations of a captured call for as long as its graph lives.
//!
//! The program may free such memory without telling us. So an entry serves only a captured call
//! that has just found the same allocation there.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use wccl_core::descriptor::{MAX_PORTS, Offer};

use super::{Registration, Registry, registry::Exported};
use crate::{Error, Result, gpu::Capture, log};

/// What an entry that graphs have made has in addition.
pub(super) struct ForGraphs {
    pub allocation: u64,
    /// Each graph holds a reference.
    pub registration: Weak<Registration>,
    /// The capture that last took one.
    pub capture: u64,
}

impl Registry {
    /// Like [`Self::offer`], and first registers what the program has not.
    #[cold]
    pub fn offer_in_graph(
        self: &Arc<Self>,
        capture: &Capture,
        buffers: &[Range<u64>; 2],
        offers: &mut [Offer; MAX_PORTS],
    ) -> bool {
        match self.register_for(capture, buffers) {
            Ok(held) => self.offer_from(&held, buffers, offers),
            Err(why) => {
                log::debug!("a captured call is not done in place: {why}");
                false
            }
        }
    }

    /// Returns the entries that the graph now holds for these buffers.
    fn register_for(
        self: &Arc<Self>,
        capture: &Capture,
        buffers: &[Range<u64>; 2],
    ) -> Result<Vec<u64>> {
        // Peers map nothing unless both buffers will do.
        let mut needed = Vec::new();
        for (range, written) in buffers.iter().zip([false, true]) {
            if range.is_empty() || self.is_registered(range, written) {
                continue;
            }
            let (allocation, whole) = self.device.allocation_around(range)?;
            let exported = self.export(whole)?;
            if written && !exported.writable {
                return Err(Error::invalid("peers may not write to coarse memory"));
            }
            needed.push((allocation, exported));
        }
        needed.into_iter().map(|(id, exported)| self.hold(capture, id, exported)).collect()
    }

    fn hold(self: &Arc<Self>, capture: &Capture, allocation: u64, new: Exported) -> Result<u64> {
        let (mut found, mut stale) = (None, Vec::new());
        for entry in self.entries().iter_mut() {
            let Some(graphs) = &mut entry.graphs else { continue };
            if graphs.allocation != allocation {
                let overlaps =
                    entry.range.start < new.range.end && new.range.start < entry.range.end;
                stale.extend(overlaps.then_some(entry.id));
            } else if let Some(registration) = graphs.registration.upgrade() {
                let is_held = std::mem::replace(&mut graphs.capture, capture.id) == capture.id;
                found = Some((registration, is_held));
            }
        }
        // Their memory has been freed, and comes back only once the peers let go of it.
        stale.into_iter().for_each(|id| self.remove(id));
        let register = |registration: &Weak<Registration>| {
            let registration = registration.clone();
            self.share(new, None, Some(ForGraphs { allocation, registration, capture: capture.id }))
        };
        let (registration, is_held) = found.unwrap_or_else(|| (Arc::new_cyclic(register), false));
        let id = registration.id;
        if is_held { Ok(id) } else { capture.keep(registration).map(|()| id) }
    }
}
