//! How long ranks wait for each other while a communicator is being made.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::Health;
use crate::{Cancel, Error, ErrorKind, Result, config::Settings};

/// The longest sleep of a wait that can be cancelled.
pub(crate) const SLICE: Duration = Duration::from_millis(50);
/// A rank is late after this long.
pub(crate) const LATE: Duration = Duration::from_secs(60);
/// A rank that has waited this long to join says where: a wrong address looks like a late rank.
pub(super) const QUIET: Duration = Duration::from_secs(5);
/// What a rank waits beyond its limit for one that knows better who is missing.
pub(super) const OVERTIME: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Patience {
    pub limit: Duration,
    cancel: Option<Cancel>,
    /// A communicator whose next abort cancels too, and its count of them.
    parent: Option<(Arc<Health>, u32)>,
    overtime: Duration,
    /// Set if several waits share the limit.
    start: Option<Instant>,
}

impl Patience {
    pub fn new(settings: &Settings) -> Self {
        Self { cancel: settings.cancel.clone(), ..Self::for_calls(Some(settings.join_timeout())) }
    }

    pub fn for_calls(limit: Option<Duration>) -> Self {
        let limit = limit.unwrap_or(Duration::MAX);
        Self { limit, cancel: None, parent: None, overtime: Duration::ZERO, start: None }
    }

    /// For reaching a rank with an answer that it is owed, even by one that has given up.
    pub fn for_last_word() -> Self {
        Self::for_calls(Some(OVERTIME))
    }

    pub fn until_abort(self, health: &Arc<Health>) -> Self {
        Self { parent: Some((Arc::clone(health), health.aborts())), ..self }
    }

    pub fn extended(&self) -> Self {
        Self { overtime: OVERTIME, ..self.clone() }
    }

    pub fn counted_from(&self, start: Instant) -> Self {
        Self { start: Some(start), ..self.clone() }
    }

    /// Whether a wait for `rank` that began at `start` may go on.
    pub fn check(
        &self,
        start: Instant,
        rank: usize,
        awaited: impl FnOnce() -> String,
    ) -> Result<()> {
        let aborted = self.parent.as_ref().is_some_and(|(health, seen)| health.aborts() != *seen);
        self.cancel.iter().try_for_each(Cancel::check)?;
        if aborted {
            return Err(Error::new(ErrorKind::Aborted, "joining was cancelled"));
        }
        if self.start.unwrap_or(start).elapsed().saturating_sub(self.overtime) < self.limit {
            return Ok(());
        }
        Err(timeout(self.limit, &awaited()).blaming(rank))
    }
}

pub(crate) fn timeout(limit: Duration, awaited: &str) -> Error {
    let seconds = limit.as_secs_f64();
    let message = format_args!("timed out after {seconds} s (WCCL_TIMEOUT) waiting for {awaited}");
    Error::new(ErrorKind::Timeout, message)
}
