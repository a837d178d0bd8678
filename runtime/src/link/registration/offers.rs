//! Telling the peers of a call where they find its buffers.

use std::{
    ops::Range,
    sync::atomic::Ordering::{Relaxed, Release},
};

use wccl_core::descriptor::{MAX_PORTS, Offer};

use super::registry::{Audience, Entry, Registry};

impl Registry {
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
