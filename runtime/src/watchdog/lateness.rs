//! Who is holding a call up, when every rank is alive.

use std::{collections::BTreeMap, time::Duration};

use super::{
    verdict::Scene,
    waits::{Wait, Waits},
};
use crate::{
    Error,
    bootstrap::{list, timeout},
};

/// How long a running process may take to confirm a bulletin.
const ANSWER: Duration = Duration::from_millis(500);
/// How long a rank that cannot see the cause leaves it to one that can.
const DEFERENCE: Duration = Duration::from_secs(1);

pub struct Lateness {
    /// What follows `waiting for`.
    pub report: String,
    culprit: usize,
    is_certain: bool,
}

impl Scene<'_> {
    pub fn timed_out(&self, waits: &Waits, limit: Duration) -> Option<Error> {
        let wait = waits.longest().filter(|wait| wait.duration >= limit)?;
        let Lateness { report, culprit, is_certain } = self.lateness(waits, wait);
        let due = is_certain || wait.duration >= limit + DEFERENCE;
        due.then(|| timeout(limit, &report).blaming(culprit))
    }

    /// Follows the waits from this rank to the ranks that wait for nobody.
    pub fn lateness(&self, waits: &Waits, wait: Wait) -> Lateness {
        let ours = self.control.rank();
        let mut reached: Vec<usize> = waits.stuck().map(|wait| wait.obstacle.peer).collect();
        let (mut missing, mut next) = (Vec::new(), 0);
        while let Some(&rank) = reached.get(next) {
            next += 1;
            let bulletin = self.bulletin(rank).filter(|_| !self.is_stopped(rank));
            let onward: Vec<_> = bulletin.into_iter().flat_map(|b| b.waits()).collect();
            if onward.is_empty() {
                missing.push(rank);
            }
            for (peer, _) in onward {
                if peer != ours && peer < self.news.len() && !reached.contains(&peer) {
                    reached.push(peer);
                }
            }
        }
        let known = |&rank: &usize| self.bulletin(rank).is_some() || self.is_stopped(rank);
        let is_certain = missing.iter().any(known);
        missing.retain(|rank| !is_certain || known(rank));
        missing.sort_by_key(|&rank| (!self.is_stopped(rank), rank));
        let (culprit, circle) = match missing.first() {
            Some(&rank) => (rank, ""),
            None => (wait.obstacle.peer, ", which is waiting too: the ranks wait for each other"),
        };
        missing.resize(missing.len().max(1), culprit);
        let names = list(missing.iter().map(|&rank| self.control.name(rank)));
        let call = self.current(wait.obstacle.ours);
        let report = format!("{names}{circle}. Rank {ours} is in {call}{}", self.last_calls());
        Lateness { report, culprit, is_certain }
    }

    fn is_stopped(&self, rank: usize) -> bool {
        self.news[rank].unanswered_since.is_some_and(|since| since.elapsed() >= ANSWER)
    }

    /// Where every rank that we hear from is, with equals put together.
    pub fn last_calls(&self) -> String {
        let mut groups: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for rank in (0..self.news.len()).filter(|&rank| rank != self.control.rank()) {
            let stopped = if self.is_stopped(rank) { "not responding (stopped?), " } else { "" };
            let Some(bulletin) = self.bulletin(rank) else {
                if self.is_stopped(rank) {
                    groups.entry(format!("{stopped}no call known")).or_default().push(rank);
                }
                continue;
            };
            let place = match (bulletin.waits().next(), bulletin.calls().next()) {
                (Some((_, call)), _) => format!("{stopped}waiting in {call}"),
                (None, Some(call)) => format!("{stopped}last made {call}"),
                (None, None) => format!("{stopped}no collective yet"),
            };
            groups.entry(place).or_default().push(rank);
        }
        let line = |(place, ranks): (String, Vec<usize>)| {
            format!("; {}: {place}", list(ranks.iter().map(|rank| format!("rank {rank}"))))
        };
        groups.into_iter().map(line).collect()
    }
}
