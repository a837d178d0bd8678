//! This rank's registered buffers, and where each peer has mapped them.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use wccl_core::{arch::Capabilities, descriptor::MAX_PORTS};

use super::{
    message::Message,
    quarantine::{Owner, Quarantine},
};
use crate::{
    Device, Result,
    bootstrap::{Control, Mesh},
    gpu::{Capture, Launches, Loan},
    link::shared::{Ticket, contains},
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
    pub ticket: Option<(Ticket, usize)>,
    /// For GPU memory that other processes will map.
    pub loan: Option<Loan>,
}

/// Which new calls may offer an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    /// The program has registered it.
    Everyone,
    /// Captured calls that have just found the allocation with this number there.
    Graphs(u64),
    /// It is deregistered, and stays for the calls that have offered it.
    Nobody,
}

/// One range that the peers have been asked to map.
pub(super) struct Entry {
    pub id: u64,
    pub range: Range<u64>,
    pub audience: Audience,
    pub lease: Weak<Lease>,
    writable: bool,
    /// Where each rank of the circle finds the start of `range`. 0 if it does not.
    pub addresses: [u64; MAX_PORTS],
    /// The number of the latest eager call that has offered it, from 1.
    pub last_offer: u64,
    /// Where those calls run, unless on the CPU.
    pub launches: Option<Launches>,
    pub owner: Option<Owner>,
    _loan: Option<Loan>,
}

impl Entry {
    /// As this process addresses it.
    pub fn new(id: u64, exported: Exported, audience: Audience, lease: Weak<Lease>) -> Self {
        let Exported { range, writable, loan, .. } = exported;
        Self {
            id,
            addresses: [range.start; MAX_PORTS],
            range,
            audience,
            lease,
            writable,
            last_offer: 0,
            launches: None,
            owner: None,
            _loan: loan,
        }
    }

    pub fn is_mapped(&self) -> bool {
        !self.addresses.contains(&0)
    }

    pub fn serves(&self, range: &Range<u64>, written: bool) -> bool {
        contains(&self.range, range) && (self.writable || !written) && self.is_mapped()
    }
}

/// Shared by an entry's registration and graphs.
pub(super) struct Lease {
    pub registry: Weak<Registry>,
    pub id: u64,
    /// The capture that last took a share.
    capture: AtomicU64,
}

impl Lease {
    pub fn new(registry: &Arc<Registry>, id: u64) -> Arc<Self> {
        Arc::new(Self { registry: Arc::downgrade(registry), id, capture: u64::MAX.into() })
    }

    /// `None` once closed, and in a forked child.
    pub fn registry(&self) -> Option<Arc<Registry>> {
        self.registry.upgrade().filter(|registry| !registry.control.health().is_inherited())
    }

    pub fn share_with(self: &Arc<Self>, capture: &Capture) -> Result<()> {
        if self.capture.load(Relaxed) != capture.id {
            capture.keep(self.clone())?;
            self.capture.store(capture.id, Relaxed);
        }
        Ok(())
    }
}

pub(in crate::link) struct Registry {
    pub(super) control: Arc<Control>,
    pub(super) device: Device,
    /// The ranks that may use the entries.
    circle: Range<usize>,
    /// Whether every rank lets captured calls register their buffers.
    pub(super) serves_graphs: bool,
    /// Whether there is a limit to what peers may keep mapped unasked.
    pub(super) is_bounded: bool,
    /// Whether peers may read coarse memory: its owner must write it back, and they invalidate it.
    pub(super) reads_coarse: bool,
    entries: Mutex<Vec<Entry>>,
    /// How many of the entries the program has registered.
    pub(super) count: AtomicUsize,
    next_id: AtomicU64,
    /// How many eager calls have made an offer, and how many of those are launched or over.
    pub(super) offers_made: AtomicU64,
    pub(super) offers_queued: AtomicU64,
    /// For each peer and entry, until that peer has no mapping from that request.
    mappings: Mutex<HashMap<(usize, u64), Loan>>,
    /// Requests to map, of any entry. It falls under the lock of `entries`.
    unanswered: AtomicUsize,
    answered: Condvar,
    /// From a wait in vain until the peers have caught up, nobody waits for them.
    overdue: AtomicBool,
    pub(super) quarantine: Arc<Quarantine>,
}

impl Registry {
    pub(super) fn new(
        mesh: &Mesh,
        device: &Device,
        circle: Range<usize>,
        token: u64,
        graph_register: Option<bool>,
    ) -> Result<Arc<Self>> {
        let fences =
            device.architecture().is_none_or(|row| row.has(Capabilities::FENCES_COARSE_MEMORY));
        let votes = mesh.all_gather(&[graph_register.unwrap_or(true).into(), fences.into()])?;
        let [serves_graphs, reads_coarse] =
            [0, 1].map(|question| votes.iter().all(|vote| vote.get(question) == Some(&1)));
        Ok(Arc::new(Self {
            control: mesh.handle(),
            device: device.clone(),
            circle,
            serves_graphs,
            is_bounded: graph_register != Some(true),
            reads_coarse,
            entries: Mutex::default(),
            count: AtomicUsize::new(0),
            next_id: AtomicU64::new(0),
            offers_made: AtomicU64::new(0),
            offers_queued: AtomicU64::new(0),
            mappings: Mutex::default(),
            unanswered: AtomicUsize::new(0),
            answered: Condvar::new(),
            overdue: AtomicBool::new(false),
            quarantine: Quarantine::of(token),
        }))
    }

    /// Asks the other processes to map it, and waits a while for them.
    pub(super) fn share(
        self: &Arc<Self>,
        mut exported: Exported,
        audience: Audience,
        owner: Option<Owner>,
        launches: Option<Launches>,
    ) -> Arc<Lease> {
        let id = self.next_id.fetch_add(1, Relaxed);
        let request = exported.ticket.take().map(|(ticket, offset)| {
            let range = offset..offset + (exported.range.end - exported.range.start) as usize;
            let allocation = exported.loan.as_ref().map(|loan| loan.allocation);
            Message::Map { id, allocation, ticket, range }
        });
        if let Some(loan) = &exported.loan {
            let loans = self.other_processes().map(|peer| ((peer, id), loan.for_mapping()));
            lock(&self.mappings).extend(loans);
        }
        let lease = Lease::new(self, id);
        let mut entry = Entry::new(id, exported, audience, Arc::downgrade(&lease));
        (entry.owner, entry.launches) = (owner, launches);
        self.other_processes().for_each(|peer| entry.addresses[peer - self.circle.start] = 0);
        self.change(|entries| entries.push(entry));
        if let Some(request) = request {
            self.unanswered.fetch_add(self.other_processes().count(), Relaxed);
            self.tell_processes(&request);
            self.await_answers();
        }
        lease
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
            entry.addresses[peer - self.circle.start] = address;
        }
        if self.unanswered.fetch_sub(1, Relaxed) == 1 {
            self.overdue.store(false, Relaxed);
            self.answered.notify_all();
        }
    }

    pub(super) fn note_unmapped(&self, peer: usize, id: u64) {
        lock(&self.mappings).remove(&(peer, id));
    }

    pub(super) fn forget_mappings(&self) {
        lock(&self.mappings).clear();
    }

    pub(super) fn other_processes(&self) -> impl Iterator<Item = usize> {
        self.circle.clone().filter(|&peer| !self.control.same_process(peer))
    }

    pub(super) fn tell_processes(&self, message: &Message) {
        self.other_processes().for_each(|peer| message.send(&self.control, peer));
    }

    pub(super) fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        lock(&self.entries)
    }

    pub(super) fn change<R>(&self, change: impl FnOnce(&mut Vec<Entry>) -> R) -> R {
        let mut entries = self.entries();
        let result = change(&mut entries);
        let registered = entries.iter().filter(|entry| entry.audience == Audience::Everyone);
        self.count.store(registered.count(), Relaxed);
        result
    }

    pub(super) fn is_mapped(&self, id: u64) -> bool {
        self.entries().iter().any(|entry| entry.id == id && entry.is_mapped())
    }
}
