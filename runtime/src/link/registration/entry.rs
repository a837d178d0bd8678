//! One range that the peers have been asked to map.

use std::{ops::Range, sync::Weak};

use wccl_core::descriptor::MAX_PORTS;

use super::{export::Exported, quarantine::Owner, retire::Lease};
use crate::{
    gpu::{Launches, Loan},
    link::shared::contains,
};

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

pub(super) struct Entry {
    pub id: u64,
    pub range: Range<u64>,
    pub audience: Audience,
    pub lease: Weak<Lease>,
    writable: bool,
    /// Where each rank finds the start of `range`. 0 if it does not.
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
