//! This rank's registered buffers, and where each peer has mapped them.

use std::{
    ops::Range,
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use wccl_core::{
    arch::Capabilities,
    descriptor::{MAX_PORTS, Offer},
};

use super::{
    Registration,
    automatic::ForGraphs,
    keep::{Keep, Owner},
    service::{self, Message},
};
use crate::{
    Backend, Device, Error, Result,
    bootstrap::{Control, Mesh},
    link::shared::{Block, Ticket, contains},
    log,
    sync::lock,
};

/// How long registering waits for the peers. A late answer is taken when it comes.
const PATIENCE: Duration = Duration::from_secs(1);

/// A range that is ready for the peers to map.
pub(super) struct Exported {
    pub range: Range<u64>,
    /// On AMD, peers write only to fine-grained memory.
    pub writable: bool,
    /// The allocation, and where the range starts in it. `None` if only threads can use it.
    ticket: Option<(Ticket, usize)>,
}

pub(super) struct Entry {
    pub id: u64,
    pub range: Range<u64>,
    /// `None` if the program has registered it.
    pub graphs: Option<ForGraphs>,
    writable: bool,
    /// Where each rank finds the start of `range`. 0 if it does not.
    addresses: [u64; MAX_PORTS],
    owner: Option<Owner>,
}

impl Entry {
    fn is_mapped(&self) -> bool {
        !self.addresses.contains(&0)
    }

    fn serves(&self, range: &Range<u64>, written: bool) -> bool {
        contains(&self.range, range) && (self.writable || !written) && self.is_mapped()
    }
}

pub(in crate::link) struct Registry {
    control: Arc<Control>,
    pub(super) device: Device,
    /// Whether every rank lets captured calls register their buffers.
    pub serves_graphs: bool,
    /// Whether peers may read coarse memory: its owner must write it back, and they invalidate it.
    reads_coarse: bool,
    entries: Mutex<Vec<Entry>>,
    /// How many of the entries the program has registered.
    count: AtomicUsize,
    next_id: AtomicU64,
    /// Requests to map, of any entry. It falls under the lock of `entries`.
    unanswered: AtomicUsize,
    answered: Condvar,
    /// From a wait in vain until the peers have caught up, nobody waits for them.
    overdue: AtomicBool,
    keep: Arc<Keep>,
}

impl Registry {
    /// Collective, for up to 16 ranks that are all CPUs on one host, or all joined by `p2p`.
    pub fn start(mesh: &Mesh, device: &Device, token: u64, graphs: bool) -> Result<Arc<Self>> {
        // Where ranks share a GPU, an import cannot be closed without a call from the program.
        let imports = (0..mesh.size()).any(|peer| !mesh.same_process(peer));
        let willing = graphs && !(imports && device.is_shared_by_ranks());
        let fences =
            device.architecture().is_none_or(|row| row.has(Capabilities::FENCES_COARSE_MEMORY));
        let votes = mesh.all_gather(&[willing.into(), fences.into()])?;
        let [serves_graphs, reads_coarse] =
            [0, 1].map(|question| votes.iter().all(|vote| vote.get(question) == Some(&1)));
        let registry = Arc::new(Self {
            control: mesh.handle(),
            device: device.clone(),
            serves_graphs,
            reads_coarse,
            entries: Mutex::default(),
            count: AtomicUsize::new(0),
            next_id: AtomicU64::new(0),
            unanswered: AtomicUsize::new(0),
            answered: Condvar::new(),
            overdue: AtomicBool::new(false),
            keep: Keep::of(token),
        });
        if imports {
            service::start(mesh, device, Arc::downgrade(&registry))?;
        }
        Ok(registry)
    }

    /// `owner` keeps the memory from being freed and used again while peers have it mapped.
    pub fn add(self: &Arc<Self>, range: Range<u64>, owner: Option<Owner>) -> Registration {
        let owner = owner.or_else(|| Block::holding(&range).map(|block| block as Owner));
        match self.export(range) {
            Ok(exported) => self.share(exported, owner, None),
            Err(why) => {
                log::info!("a registered buffer is not used in place: {why}");
                Registration::unused()
            }
        }
    }

    pub(super) fn export(&self, range: Range<u64>) -> Result<Exported> {
        let device = &self.device;
        let block = Block::holding(&range).filter(|block| block.is_host() == device.is_cpu());
        let writable = device.backend() != Backend::Hip || block.is_some();
        if !writable && !self.reads_coarse {
            return Err(Error::invalid("these GPUs can share only memory from wccl's allocator"));
        }
        let ticket = match block {
            Some(block) => Some((block.ticket(device), block.start())),
            None if device.is_cpu() && self.other_processes().next().is_none() => None,
            None if device.is_cpu() => {
                let why = "other processes can map only host memory from wccl's allocator";
                return Err(Error::invalid(why));
            }
            None => {
                let Range { start, end } = device.allocation_around(&range)?.1;
                // Memory that cannot be exported is not opened by peer access either.
                let handle = Ok(device.export(start)?);
                Some((Ticket::Gpu { start, bytes: (end - start) as usize, handle }, start))
            }
        };
        let ticket = ticket.map(|(ticket, start)| (ticket, (range.start - start) as usize));
        Ok(Exported { range, writable, ticket })
    }

    /// Asks the other processes to map it, and waits a while for them.
    pub(super) fn share(
        self: &Arc<Self>,
        Exported { range, writable, ticket }: Exported,
        owner: Option<Owner>,
        graphs: Option<ForGraphs>,
    ) -> Registration {
        let (id, bytes) = (self.next_id.fetch_add(1, Relaxed), (range.end - range.start) as usize);
        let mut addresses = [range.start; MAX_PORTS];
        self.other_processes().for_each(|peer| addresses[peer] = 0);
        self.change(|entries| {
            entries.push(Entry { id, range, graphs, writable, addresses, owner })
        });
        if let Some((ticket, offset)) = ticket {
            self.unanswered.fetch_add(self.other_processes().count(), Relaxed);
            self.tell_processes(&Message::Map { id, ticket, range: offset..offset + bytes });
            self.await_answers();
        }
        Registration { registry: Arc::downgrade(self), id }
    }

    fn await_answers(&self) {
        let is_waiting = |_: &mut Vec<Entry>| {
            self.unanswered.load(Relaxed) > 0
                && !self.overdue.load(Relaxed)
                && self.control.health().check().is_ok()
        };
        let _locked = self.answered.wait_timeout_while(self.entries(), PATIENCE, is_waiting);
        self.overdue.store(self.unanswered.load(Relaxed) > 0, Relaxed);
    }

    pub(super) fn note_answer(&self, peer: usize, id: u64, address: u64) {
        let mut entries = self.entries();
        if let Some(entry) = entries.iter_mut().find(|entry| entry.id == id) {
            entry.addresses[peer] = address;
        }
        if self.unanswered.fetch_sub(1, Relaxed) == 1 {
            self.overdue.store(false, Relaxed);
            self.answered.notify_all();
        }
    }

    pub(super) fn remove(&self, id: u64) {
        if !self.control.health().is_inherited() {
            let removed = self.change(|all| all.extract_if(.., |entry| entry.id == id).next());
            removed.into_iter().for_each(|entry| self.retire(entry));
        }
    }

    fn retire(&self, entry: Entry) {
        match self.control.health().check() {
            Ok(()) => self.tell_processes(&Message::Unmap { id: entry.id }),
            // A peer may still be at work on a call that has failed here.
            Err(_) => self.keep.hold(entry.owner),
        }
    }

    fn other_processes(&self) -> impl Iterator<Item = usize> {
        (0..self.control.size()).filter(|&peer| !self.control.same_process(peer))
    }

    fn tell_processes(&self, message: &Message) {
        self.other_processes().for_each(|peer| message.send(&self.control, peer));
    }

    pub(super) fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        lock(&self.entries)
    }

    fn change<R>(&self, change: impl FnOnce(&mut Vec<Entry>) -> R) -> R {
        let mut entries = self.entries();
        let result = change(&mut entries);
        self.count.store(entries.iter().filter(|entry| entry.graphs.is_none()).count(), Relaxed);
        result
    }

    pub(super) fn is_mapped(&self, id: u64) -> bool {
        self.entries().iter().any(|entry| entry.id == id && entry.is_mapped())
    }

    /// Whether the program has registered it, for this use.
    pub(super) fn is_registered(&self, range: &Range<u64>, written: bool) -> bool {
        self.entries().iter().any(|entry| entry.graphs.is_none() && entry.serves(range, written))
    }

    /// Fills in how each peer addresses what it reads and what it writes, if the program has
    /// registered both. Either may be empty.
    #[inline]
    pub fn offer(&self, buffers: &[Range<u64>; 2], offers: &mut [Offer; MAX_PORTS]) -> bool {
        self.count.load(Relaxed) != 0 && self.offer_from(&[], buffers, offers)
    }

    /// The same, with the entries that a graph holds besides.
    pub(super) fn offer_from(
        &self,
        held: &[u64],
        [read, written]: &[Range<u64>; 2],
        offers: &mut [Offer; MAX_PORTS],
    ) -> bool {
        let entries = self.entries();
        let locate = |range: &Range<u64>, written: bool| {
            if range.is_empty() {
                return Some([0; MAX_PORTS]);
            }
            let mut usable = entries.iter().filter(|e| e.graphs.is_none() || held.contains(&e.id));
            let entry = usable.find(|entry| entry.serves(range, written))?;
            Some(entry.addresses.map(|start| start + (range.start - entry.range.start)))
        };
        let (Some(inputs), Some(outputs)) = (locate(read, false), locate(written, true)) else {
            return false;
        };
        *offers = std::array::from_fn(|rank| Offer { input: inputs[rank], output: outputs[rank] });
        true
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let entries = std::mem::take(&mut *self.entries());
        entries.into_iter().for_each(|entry| self.retire(entry));
    }
}
