//! Who has checked in, and who is at fault.

use std::{cmp::Reverse, collections::BTreeMap};

use super::CheckIn;
use crate::{
    Error, ErrorKind,
    bootstrap::{Peer, list},
};

#[derive(Default)]
pub struct Roll {
    /// By number, which is the order of arrival.
    arrivals: BTreeMap<usize, CheckIn>,
    numbers_given: usize,
    /// Numbers of arrivals, with how each left.
    departures: Vec<(usize, String)>,
}

impl Roll {
    /// Returns the arrival's number.
    pub fn arrive(&mut self, check_in: CheckIn) -> usize {
        self.numbers_given += 1;
        self.arrivals.insert(self.numbers_given, check_in);
        self.numbers_given
    }

    /// Strikes off those with another id.
    pub fn keep_only(&mut self, id: u64) {
        self.arrivals.retain(|_, arrival| arrival.claim.id == id);
        self.departures.retain(|(arrival, _)| self.arrivals.contains_key(arrival));
    }

    pub fn has(&self, arrival: usize) -> bool {
        self.arrivals.contains_key(&arrival)
    }

    /// `how` follows the rank's name. The first account counts.
    pub fn depart(&mut self, arrival: usize, how: String) {
        if self.departures.iter().all(|departure| departure.0 != arrival) {
            self.departures.push((arrival, how));
        }
    }

    pub fn note_knock(&mut self, arrival: usize, got_through: bool) {
        self.arrivals.entry(arrival).and_modify(|it| it.got_through = Some(got_through));
    }

    /// If there are just two hosts, the first arrival from each with its number, rank 0's host first.
    pub fn two_hosts(&self) -> Option<[(usize, &CheckIn); 2]> {
        let here = self.by_rank().first()?.peer.door.network;
        let host = |it: &CheckIn| Some(it.peer.door.network).filter(|&network| network != here);
        let firsts = self.arrivals.iter().rev().map(|(&number, it)| (host(it), (number, it)));
        Vec::from_iter(BTreeMap::from_iter(firsts).into_values()).try_into().ok()
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    /// The size that most ranks gave. On a tie, the lowest rank's.
    fn size(&self) -> usize {
        let mut votes = BTreeMap::new();
        for arrival in self.arrivals.values() {
            let (count, lowest) = votes.entry(arrival.size).or_insert((0, Reverse(arrival.rank)));
            *count += 1;
            *lowest = Reverse(arrival.rank).max(*lowest);
        }
        votes.into_iter().max_by_key(|&(_, vote)| vote).map_or(0, |(size, _)| size)
    }

    pub fn missing(&self) -> Vec<usize> {
        let mut present = vec![false; self.size()];
        for arrival in self.arrivals.values() {
            if let Some(present) = present.get_mut(arrival.rank) {
                *present = true;
            }
        }
        (0..present.len()).filter(|&rank| !present[rank]).collect()
    }

    /// A rank in the process of the meeting point, and its name.
    pub fn host(&self) -> Option<(usize, String)> {
        let host = self.arrivals.values().find(|arrival| arrival.peer.is_this_process())?;
        Some((host.rank, host.peer.name(host.rank)))
    }

    /// Whether as many have come as any of them expects.
    pub fn is_full(&self) -> bool {
        !self.arrivals.is_empty() && self.arrivals.values().all(|a| a.size <= self.arrivals.len())
    }

    /// Meaningful once the roll is full and has no fault.
    pub fn peers(&self) -> Vec<Peer> {
        self.by_rank().into_iter().map(|arrival| arrival.peer.clone()).collect()
    }

    pub fn by_rank(&self) -> Vec<&CheckIn> {
        let mut sorted: Vec<_> = self.arrivals.values().collect();
        sorted.sort_by_key(|arrival| arrival.rank);
        sorted
    }

    pub fn fault(&self) -> Option<Error> {
        let name = |arrival: &CheckIn| arrival.peer.name(arrival.rank);
        let mut faults = Vec::new();
        for (arrival, how) in &self.departures {
            let arrival = &self.arrivals[arrival];
            faults.push((arrival.rank, format!("{} {how}", name(arrival))));
        }
        let (size, sorted) = (self.size(), self.by_rank());
        if let Some(witness) = sorted.iter().find(|arrival| arrival.size == size) {
            for odd in sorted.iter().filter(|arrival| arrival.size != size) {
                let (odd_name, witness) = (name(odd), name(witness));
                let text =
                    format!("{odd_name} gave size {} but {witness} gave size {size}", odd.size);
                faults.push((odd.rank, text));
            }
        }
        for twins in sorted.chunk_by(|a, b| a.rank == b.rank).filter(|twins| twins.len() > 1) {
            let (rank, names) = (twins[0].rank, list(twins.iter().map(|twin| name(twin))));
            faults.push((rank, format!("rank {rank} joined twice, as {names}")));
        }
        let culprit = faults.first()?.0;
        let mut message = list(faults.into_iter().map(|(_, text)| text));
        let missing = self.missing();
        if !missing.is_empty() {
            message += &format!("; {} had not joined", rank_list(&missing));
        }
        let kind = if self.departures.is_empty() { ErrorKind::Mismatch } else { ErrorKind::Remote };
        Some(Error::new(kind, message).blaming(culprit))
    }
}

pub fn rank_list(ranks: &[usize]) -> String {
    list(ranks.iter().map(|rank| format!("rank {rank}")))
}
