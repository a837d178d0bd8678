//! The allocations of a GPU that other processes may have mapped.
//!
//! A peer unmaps only when its program frees or closes, and until then the memory cannot come back.
//! So what is lent is a cache of bounded size, unless it is registered and we will see it freed.

use crate::{Error, Result, sync::lock};
use std::{collections::BTreeMap, sync::Mutex};

pub(super) const CACHE_BYTES: usize = 512 << 20;

/// Why an allocation is lent.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A registration of memory that we will see freed, and so can wait for the peers to unmap.
    Registration,
    /// A graph, or a registration of another allocator's memory.
    Cache,
    /// A peer has yet to say that it has unmapped it.
    Mapping,
}

struct Lent {
    bytes: usize,
    /// For each [`Purpose`].
    loans: [usize; 3],
}

impl Lent {
    fn is_for(&self, purpose: Purpose) -> bool {
        self.loans[purpose as usize] > 0
    }

    fn is_cached(&self) -> bool {
        !self.is_for(Purpose::Registration)
    }

    fn is_stale(&self) -> bool {
        self.is_cached() && !self.is_for(Purpose::Cache)
    }
}

/// By the number of the allocation.
#[derive(Default)]
pub(crate) struct Loans(Mutex<BTreeMap<u64, Lent>>);

impl Loans {
    /// What only peers still hold.
    pub fn stale_bytes(&self) -> usize {
        bytes_of(&lock(&self.0), Lent::is_stale)
    }

    /// If `is_bounded`, it refuses what would overfill the cache, and a registration while
    /// earlier ones overfill it. What is lent already costs nothing more.
    pub fn lend(
        &'static self,
        allocation: u64,
        bytes: usize,
        purpose: Purpose,
        is_bounded: bool,
    ) -> Result<Loan> {
        let mut all = lock(&self.0);
        let held = || match purpose {
            Purpose::Cache => bytes_of(&all, Lent::is_cached) + bytes,
            _ => bytes_of(&all, Lent::is_stale),
        };
        if is_bounded && !all.contains_key(&allocation) && held() > CACHE_BYTES {
            return Err(Error::invalid(format_args!(
                "peers would keep {} MiB mapped, and the limit is {}",
                held().div_ceil(1 << 20),
                CACHE_BYTES >> 20
            )));
        }
        all.entry(allocation).or_insert(Lent { bytes, loans: [0; 3] }).loans[purpose as usize] += 1;
        Ok(Loan { loans: self, allocation, purpose })
    }
}

fn bytes_of(all: &BTreeMap<u64, Lent>, counts: fn(&Lent) -> bool) -> usize {
    all.values().filter(|lent| counts(lent)).map(|lent| lent.bytes).sum()
}

/// Counts an allocation as lent until it is dropped.
pub(crate) struct Loan {
    loans: &'static Loans,
    pub allocation: u64,
    purpose: Purpose,
}

impl Loan {
    /// Another loan of the same allocation, for a peer that is asked to map it.
    pub fn for_mapping(&self) -> Self {
        let purpose = Purpose::Mapping;
        let mut all = lock(&self.loans.0);
        all.entry(self.allocation).and_modify(|lent| lent.loans[purpose as usize] += 1);
        Self { purpose, ..*self }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut all = lock(&self.loans.0);
        let Some(lent) = all.get_mut(&self.allocation) else { return };
        lent.loans[self.purpose as usize] -= 1;
        if lent.loans == [0; 3] {
            all.remove(&self.allocation);
        }
    }
}
