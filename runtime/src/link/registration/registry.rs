//! This rank's registered buffers, and where each peer has mapped them.

use std::{
    ops::Range,
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use wccl_core::descriptor::{MAX_PORTS, Offer};

use super::{
    Registration,
    keep::{Keep, Owner},
    service::{self, Message},
};
use crate::{
    Backend, Device, Error, Result,
    bootstrap::{Control, Mesh},
    link::{
        lock,
        shared::{Block, Ticket, contains},
    },
    log,
};

/// How long registering waits for the peers. Mapping may wait for a kernel of theirs that waits for
/// this rank, so a late answer is taken when it comes.
const PATIENCE: Duration = Duration::from_secs(1);

struct Entry {
    id: u64,
    range: Range<u64>,
    /// On AMD, peers write only to fine-grained memory.
    writable: bool,
    /// Where each rank finds the start of `range`. 0 if it does not.
    addresses: [u64; MAX_PORTS],
    unanswered: usize,
    owner: Option<Owner>,
}

pub(in crate::link) struct Registry {
    control: Arc<Control>,
    device: Device,
    entries: Mutex<Vec<Entry>>,
    answered: Condvar,
    /// The length of `entries`.
    count: AtomicUsize,
    next_id: AtomicU64,
    keep: Arc<Keep>,
}

impl Registry {
    /// For up to 16 ranks that are all CPUs on one host, or all joined by `p2p`.
    pub fn start(mesh: &Mesh, device: &Device, token: u64) -> Result<Arc<Self>> {
        let (control, device, keep) = (mesh.handle(), device.clone(), Keep::of(token));
        let (entries, answered, count, next_id) = Default::default();
        let registry = Arc::new(Self { control, device, entries, answered, count, next_id, keep });
        service::start(mesh, &registry.device, Arc::downgrade(&registry))?;
        Ok(registry)
    }

    /// `owner` keeps the memory from being freed and used again while peers have it mapped.
    pub fn add(self: &Arc<Self>, range: Range<u64>, owner: Option<Owner>) -> Registration {
        let (control, block) = (&*self.control, Block::holding(&range));
        let exported = self.export(&range, block.as_deref());
        let mut addresses = [0; MAX_PORTS];
        let mut asked = Vec::new();
        for (rank, address) in addresses.iter_mut().enumerate().take(control.size()) {
            match &exported {
                _ if rank == control.rank() => *address = range.start,
                _ if control.same_process(rank) && self.device.is_cpu() => *address = range.start,
                Ok(_) if control.same_process(rank) => *address = range.start,
                Ok(_) => asked.push(rank),
                Err(why) => {
                    log::info!("a registered buffer is not used in place: {why}");
                    return Registration::unused();
                }
            }
        }
        let id = self.next_id.fetch_add(1, Relaxed);
        let writable = self.device.backend() != Backend::Hip || block.is_some();
        let (unanswered, size) = (asked.len(), (range.end - range.start) as usize);
        let owner = owner.or(block.map(|block| block as Owner));
        let entry = Entry { id, range, writable, addresses, unanswered, owner };
        self.change(|entries| entries.push(entry));
        if let Ok((ticket, offset)) = exported {
            let message = Message::Map { id, ticket, range: offset..offset + size };
            asked.iter().for_each(|&peer| message.send(control, peer));
        }
        let is_waiting = |entries: &mut Vec<Entry>| {
            control.health().check().is_ok()
                && entries.iter().any(|entry| entry.id == id && entry.unanswered > 0)
        };
        drop(self.answered.wait_timeout_while(lock(&self.entries), PATIENCE, is_waiting));
        Registration { registry: Arc::downgrade(self), id }
    }

    /// The allocation around `range`, and the offset of `range` in it.
    fn export(&self, range: &Range<u64>, block: Option<&Block>) -> Result<(Ticket, usize)> {
        let device = &self.device;
        if let Some(block) = block.filter(|block| block.is_host() == device.is_cpu()) {
            return Ok((block.ticket(device), (range.start - block.start()) as usize));
        }
        if device.is_cpu() {
            let why = "other processes can map only host memory from wccl's allocator";
            return Err(Error::invalid(why));
        }
        let (start, bytes) = device.allocation_of(range.start)?;
        if !contains(&(start..start + bytes as u64), range) {
            return Err(Error::invalid("it is not within one allocation"));
        }
        // Memory that cannot be exported is not opened by peer access either.
        let handle = Ok(device.export(start)?);
        Ok((Ticket::Gpu { start, bytes, handle }, (range.start - start) as usize))
    }

    fn change<R>(&self, change: impl FnOnce(&mut Vec<Entry>) -> R) -> R {
        let mut entries = lock(&self.entries);
        let result = change(&mut entries);
        self.count.store(entries.len(), Relaxed);
        result
    }

    pub(super) fn note_answer(&self, peer: usize, id: u64, address: u64) {
        if let Some(entry) = lock(&self.entries).iter_mut().find(|entry| entry.id == id) {
            entry.addresses[peer] = address;
            entry.unanswered = entry.unanswered.saturating_sub(1);
        }
        self.answered.notify_all();
    }

    pub(super) fn remove(&self, id: u64) {
        let control = &*self.control;
        if control.health().is_inherited() {
            return;
        }
        let removed = self.change(|entries| entries.extract_if(.., |entry| entry.id == id).next());
        if control.health().check().is_err() {
            // A peer may yet take up the offer of a call that has failed here.
            return self.keep.hold(removed.and_then(|entry| entry.owner));
        }
        for peer in (0..control.size()).filter(|&peer| !control.same_process(peer)) {
            Message::Unmap { id }.send(control, peer);
        }
    }

    pub(super) fn is_mapped(&self, id: u64) -> bool {
        lock(&self.entries).iter().any(|entry| entry.id == id && self.all_have_mapped(entry))
    }

    fn all_have_mapped(&self, entry: &Entry) -> bool {
        !entry.addresses[..self.control.size()].contains(&0)
    }

    /// `input` is given if peers read it, and `output` if they write it.
    #[inline]
    pub fn offer(
        &self,
        input: Option<Range<u64>>,
        output: Option<Range<u64>>,
        offers: &mut [Offer; MAX_PORTS],
    ) -> bool {
        if self.count.load(Relaxed) == 0 {
            return false;
        }
        let entries = lock(&self.entries);
        let locate = |range: Option<Range<u64>>, written: bool| {
            let Some(range) = range.filter(|range| !range.is_empty()) else {
                return Some([0; MAX_PORTS]);
            };
            let entry = entries.iter().find(|entry| {
                contains(&entry.range, &range)
                    && (entry.writable || !written)
                    && self.all_have_mapped(entry)
            })?;
            Some(entry.addresses.map(|start| start + (range.start - entry.range.start)))
        };
        let (Some(inputs), Some(outputs)) = (locate(input, false), locate(output, true)) else {
            return false;
        };
        *offers = std::array::from_fn(|rank| Offer { input: inputs[rank], output: outputs[rank] });
        true
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        if self.control.health().check().is_err() {
            self.keep.hold(lock(&self.entries).drain(..).filter_map(|entry| entry.owner));
        }
    }
}
