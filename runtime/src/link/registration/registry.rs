//! This rank's registered buffers, and where each peer has mapped them.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{
        Arc, Condvar, Mutex, MutexGuard,
        atomic::{
            AtomicBool, AtomicU64, AtomicUsize,
            Ordering::{Relaxed, Release},
        },
    },
    time::Duration,
};

use wccl_core::{
    arch::Capabilities,
    descriptor::{MAX_PORTS, Offer},
};

use super::{
    Registration,
    entry::{Audience, Entry},
    export::Exported,
    quarantine::{Owner, Quarantine},
    retire::Lease,
    service::{self, Message},
};
use crate::{
    Device, Result,
    bootstrap::{Control, Mesh},
    gpu::{Launches, Loan, Purpose},
    link::shared::Block,
    log,
    sync::lock,
};

/// How long registering waits for the peers. A late answer is taken when it comes.
const PATIENCE: Duration = Duration::from_secs(1);

pub(in crate::link) struct Registry {
    pub(super) control: Arc<Control>,
    pub(super) device: Device,
    /// Whether every rank lets captured calls register their buffers.
    pub(super) serves_graphs: bool,
    /// Whether there is a limit to what peers may keep mapped unasked.
    pub(super) is_bounded: bool,
    /// Whether peers may read coarse memory: its owner must write it back, and they invalidate it.
    pub(super) reads_coarse: bool,
    entries: Mutex<Vec<Entry>>,
    /// How many of the entries the program has registered.
    count: AtomicUsize,
    next_id: AtomicU64,
    /// How many eager calls have made an offer, and how many of those are launched or over.
    offers_made: AtomicU64,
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
    /// Collective, for up to 16 ranks that are all CPUs on one host, or all joined by `p2p`.
    pub fn start(
        mesh: &Mesh,
        device: &Device,
        token: u64,
        graph_register: Option<bool>,
    ) -> Result<Arc<Self>> {
        let fences =
            device.architecture().is_none_or(|row| row.has(Capabilities::FENCES_COARSE_MEMORY));
        let votes = mesh.all_gather(&[graph_register.unwrap_or(true).into(), fences.into()])?;
        let [serves_graphs, reads_coarse] =
            [0, 1].map(|question| votes.iter().all(|vote| vote.get(question) == Some(&1)));
        let registry = Arc::new(Self {
            control: mesh.handle(),
            device: device.clone(),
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
        });
        if registry.other_processes().next().is_some() {
            service::start(mesh, device, Arc::downgrade(&registry))?;
        }
        Ok(registry)
    }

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
        self.other_processes().for_each(|peer| entry.addresses[peer] = 0);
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
            entry.addresses[peer] = address;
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
        (0..self.control.size()).filter(|&peer| !self.control.same_process(peer))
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

    /// Whether the program has registered it, for this use.
    pub(super) fn is_registered(&self, range: &Range<u64>, written: bool) -> bool {
        let entries = self.entries();
        entries.iter().any(|it| it.audience == Audience::Everyone && it.serves(range, written))
    }

    /// Fills in how each peer addresses what it reads and what it writes, if the program has
    /// registered both. Either may be empty. One thread calls it at a time.
    #[inline]
    pub fn offer(&self, buffers: &[Range<u64>; 2], offers: &mut [Offer; MAX_PORTS]) -> bool {
        self.count.load(Relaxed) != 0 && {
            let number = self.offers_made.load(Relaxed) + 1;
            self.offers_made.store(number, Relaxed);
            self.offer_from(&[], buffers, offers, |entry| entry.last_offer = number)
        }
    }

    /// The call of the latest offer has been launched on a GPU, or has ended on the CPU.
    #[inline]
    pub fn note_queued(&self) {
        self.offers_queued.store(self.offers_made.load(Relaxed), Release);
    }

    /// The same, with the entries that a graph holds besides. `note` sees those that are offered.
    pub(super) fn offer_from(
        &self,
        held: &[u64],
        [read, written]: &[Range<u64>; 2],
        offers: &mut [Offer; MAX_PORTS],
        mut note: impl FnMut(&mut Entry),
    ) -> bool {
        let mut entries = self.entries();
        let locate = |range: &Range<u64>, written: bool| {
            if range.is_empty() {
                return Some((None, [0; MAX_PORTS]));
            }
            let is_usable = |it: &Entry| it.audience == Audience::Everyone || held.contains(&it.id);
            let index = entries.iter().position(|it| is_usable(it) && it.serves(range, written))?;
            let Entry { addresses, range: whole, .. } = &entries[index];
            Some((Some(index), addresses.map(|start| start + (range.start - whole.start))))
        };
        let Some(((from, inputs), (to, outputs))) = locate(read, false).zip(locate(written, true))
        else {
            return false;
        };
        from.into_iter().chain(to).for_each(|index| note(&mut entries[index]));
        *offers = std::array::from_fn(|rank| Offer { input: inputs[rank], output: outputs[rank] });
        true
    }
}
