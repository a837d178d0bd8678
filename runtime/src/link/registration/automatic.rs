//! Offers in a graph, which holds what they name for as long as it lives.
//!
//! A long call registers the allocations around its buffers by itself. The program may free such
//! memory without telling us. So that entry serves only a captured call that has just found the same
//! allocation there.

use std::{ops::Range, sync::Arc};

use wccl_core::descriptor::{MAX_PORTS, Offer};

use super::registry::{Audience, Exported, Lease, Registry};
use crate::{
    Error, Result,
    gpu::{Capture, Purpose},
    log,
};

impl Registry {
    /// Like [`Self::offer`]. If the call `is_long`, it first registers what the program has not.
    #[cold]
    pub fn offer_in_graph(
        self: &Arc<Self>,
        capture: &Capture,
        is_long: bool,
        buffers: &[Range<u64>; 2],
        offers: &mut [Offer; MAX_PORTS],
    ) -> bool {
        let mut offer = || {
            let registers = is_long && self.serves_graphs;
            let mut leases = if registers { self.register_for_graph(buffers)? } else { Vec::new() };
            let held = Vec::from_iter(leases.iter().map(|lease| lease.id));
            let is_offered =
                self.offer_from(&held, buffers, offers, |it| leases.extend(it.lease.upgrade()));
            leases.iter().try_for_each(|lease| lease.share_with(capture)).map(|()| is_offered)
        };
        offer().unwrap_or_else(|why| {
            log::debug!("a captured call is not done in place: {why}");
            false
        })
    }

    fn register_for_graph(self: &Arc<Self>, buffers: &[Range<u64>; 2]) -> Result<Vec<Arc<Lease>>> {
        // Peers map nothing unless both buffers will do.
        let mut needed = Vec::new();
        for (range, written) in buffers.iter().zip([false, true]) {
            if range.is_empty() || self.is_registered(range, written) {
                continue;
            }
            let (allocation, whole) = self.device.allocation_around(range)?;
            let exported = self.export(whole, Purpose::Cache)?;
            if written && !exported.writable {
                return Err(Error::invalid("peers may not write to coarse memory"));
            }
            needed.push((allocation, exported));
        }
        Ok(needed.into_iter().map(|(id, exported)| self.lease(id, exported)).collect())
    }

    fn lease(self: &Arc<Self>, allocation: u64, new: Exported) -> Arc<Lease> {
        let (mut found, mut stale) = (None, Vec::new());
        for entry in self.entries().iter() {
            let Audience::Graphs(theirs) = entry.audience else { continue };
            if theirs == allocation {
                found = found.or_else(|| entry.lease.upgrade());
            } else if entry.range.start < new.range.end && new.range.start < entry.range.end {
                stale.push(entry.id);
            }
        }
        // Their memory has been freed, and comes back only once the peers let go of it.
        stale.into_iter().for_each(|id| self.remove(id));
        found.unwrap_or_else(|| self.share(new, Audience::Graphs(allocation), None, None))
    }
}
