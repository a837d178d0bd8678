//! The thread at which rank 0 holds a meeting by address.

use std::{
    sync::{Arc, OnceLock},
    thread::JoinHandle,
    time::Duration,
};

use super::meeting::{GRACE, Meeting};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        net::{Gate, Poller, Purpose, Refusal, Waker, key_file},
        spawn,
    },
    log,
};

/// Enough for the ranks that are waiting to dial once more.
const GRACE_AFTER_CANCEL: Duration = Duration::from_millis(400);

pub struct Desk {
    thread: JoinHandle<()>,
    dismissal: Arc<Dismissal>,
}

struct Dismissal {
    waker: Waker,
    /// Rank 0's error.
    reason: OnceLock<Error>,
}

impl Desk {
    pub fn open(gate: Gate, mut meeting: Meeting) -> Result<Self> {
        meeting.offers_hatch = true;
        let dismissal = Arc::new(Dismissal { waker: Waker::new()?, reason: OnceLock::new() });
        let shared = Arc::clone(&dismissal);
        Ok(Self { thread: spawn("wccl-meeting", move || run(gate, meeting, &shared))?, dismissal })
    }

    /// Waits for the thread, which first tells the others if rank 0 has failed.
    pub fn close(self, failure: Option<&Error>) {
        if let Some(error) = failure {
            self.dismissal.reason.get_or_init(|| error.clone());
            self.dismissal.waker.wake();
        }
        let _ = self.thread.join();
    }
}

fn run(mut gate: Gate, mut meeting: Meeting, dismissal: &Dismissal) {
    let mut poller = Poller::default();
    let verdict = loop {
        let limit = meeting.watch(&mut poller);
        let limit = gate.watch(&mut poller, limit);
        poller.watch(&dismissal.waker, false);
        poller.wait(limit);
        let admitted = gate.admit(|purpose, socket| {
            if matches!(purpose, Purpose::CheckIn { .. }) {
                meeting.enter(socket);
            }
        });
        if let Err(error) = admitted {
            log::warn!("at the meeting point: {error}");
            meeting.fail(error, Duration::ZERO);
        }
        if let Some(Refusal { from, version }) = gate.last_refusal.take() {
            let flaw = match version {
                Some(version) => format!("wire version {version}"),
                None => format!("another secret. If it is of this job, {}", key_file::advice()),
            };
            let text = format!("a connection from {from} was dropped for having {flaw}");
            meeting.note_turned_away(text, version.is_none());
        }
        if let Some(error) = dismissal.waker.take().then(|| dismissal.reason.get()).flatten() {
            let grace = match error.kind() {
                ErrorKind::Timeout => Duration::ZERO,
                ErrorKind::Aborted => GRACE_AFTER_CANCEL,
                _ => GRACE,
            };
            let message = format_args!("rank 0 gave up while joining: {error}");
            meeting.fail(Error::new(ErrorKind::Remote, message).blaming(0), grace);
        }
        if let Some(verdict) = meeting.advance() {
            break verdict;
        }
    };
    drop(gate);
    meeting.conclude(verdict);
    while !meeting.is_over() {
        let limit = meeting.watch(&mut poller);
        poller.wait(limit);
        meeting.advance();
    }
}
