//! Giving up an entry once no call can lead a peer to it.
//!
//! An offer stands until its call has ended here, however late the peer comes. So an entry outlives
//! its registration, the graphs that have captured an offer of it, and the eager calls that made one.

use std::sync::atomic::Ordering;

use super::{
    message::Message,
    registry::{Audience, Entry, Lease, Registry},
};
use crate::{
    Result,
    gpu::{Mark, chores},
};

impl Drop for Lease {
    fn drop(&mut self) {
        let (id, mut mark) = (self.id, None);
        if self.registry().is_some_and(|registry| !registry.remove_if_idle(id, &mut mark)) {
            let registry = self.registry.clone();
            chores::add(move || {
                registry.upgrade().is_some_and(|it| !it.remove_if_idle(id, &mut mark))
            });
        }
    }
}

impl Registry {
    pub(super) fn deregister(&self, id: u64) {
        self.change(|entries| {
            let entry = entries.iter_mut().find(|entry| entry.id == id);
            entry.into_iter().for_each(|entry| entry.audience = Audience::Nobody);
        });
    }

    /// Whether an eager call that has offered the entry may be under way. `mark` lasts between tries.
    fn is_offered(&self, id: u64, mark: &mut Option<Mark>) -> Result<bool> {
        let used = |entry: &Entry| (entry.last_offer, entry.launches.clone());
        let found = self.entries().iter().find(|entry| entry.id == id).map(used);
        let Some((last_offer @ 1.., launches)) = found else { return Ok(false) };
        if last_offer > self.offers_queued.load(Ordering::Acquire) {
            return Ok(true);
        }
        let Some(launches) = launches else { return Ok(false) };
        let now = mark.take().map_or_else(|| launches.mark(), Ok)?;
        Ok(!mark.insert(now).has_passed()?)
    }

    /// Returns whether it is gone.
    fn remove_if_idle(&self, id: u64, mark: &mut Option<Mark>) -> bool {
        // After a failure nothing is unmapped, so there is nothing to wait for.
        let is_idle =
            !self.is_offered(id, mark).unwrap_or(true) || self.control.health().check().is_err();
        if is_idle {
            self.remove(id);
        }
        is_idle
    }

    pub(super) fn remove(&self, id: u64) {
        let removed = self.change(|all| all.extract_if(.., |entry| entry.id == id).next());
        removed.into_iter().for_each(|entry| self.retire(entry));
    }

    fn retire(&self, mut entry: Entry) {
        let (id, owner) = (entry.id, entry.owner.take());
        // Its loan must have ended when the owner frees the memory.
        drop(entry);
        match self.control.health().check() {
            Ok(()) => self.tell_processes(&Message::Retire { id }),
            // A peer may still be at work on a call that has failed here.
            Err(_) => self.quarantine.hold(owner),
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        // Nobody will hear the peers unmap.
        self.forget_mappings();
        let entries = std::mem::take(&mut *self.entries());
        entries.into_iter().for_each(|entry| self.retire(entry));
    }
}
