//! When the proxy's threads work, spin and sleep.

use std::{
    sync::{Arc, atomic::Ordering::*},
    thread::{self, JoinHandle, Thread},
    time::{Duration, Instant},
};

use super::Proxy;
use crate::{Result, bootstrap::spawn};

/// How long the thread of a GPU rank spins after activity: longer than an engine's pause between
/// two replays.
const SPIN: Duration = Duration::from_millis(20);
/// How often it looks at the outboxes after that.
const POLL: Duration = Duration::from_millis(1);
/// And how often after a long pause. A wake-up costs 20 µs in a virtual machine, so looking each
/// millisecond for good would take 2% of a core.
const SLOW_POLL: Duration = Duration::from_millis(8);
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// How often the thread of a CPU rank looks whether the caller has stopped pumping.
const TICK: Duration = Duration::from_millis(10);
/// A read this large means a bulk stream, whose two directions are worth a core each.
const STREAM_BYTES: usize = 32 << 10;
const STREAM_PAUSE: Duration = Duration::from_millis(1);
const CORES_FOR_TWO_THREADS: usize = 4;

/// Spins politely for a while after the last activity.
struct Spinner {
    idle_rounds: u32,
    idle_since: Instant,
}

impl Spinner {
    const ROUNDS_PER_YIELD: u32 = 32;

    fn new() -> Self {
        Self { idle_rounds: 0, idle_since: Instant::now() }
    }

    /// Notes one round, and returns whether there has been nothing to do for `limit`.
    fn is_idle(&mut self, active: bool, limit: Duration) -> bool {
        if active {
            *self = Self::new();
            return false;
        }
        if self.idle_since.elapsed() >= limit {
            return true;
        }
        self.idle_rounds += 1;
        if self.idle_rounds.is_multiple_of(Self::ROUNDS_PER_YIELD) {
            thread::yield_now();
        }
        false
    }
}

impl Proxy {
    pub fn start(self: &Arc<Self>) -> Result<Vec<JoinHandle<()>>> {
        let (proxy, second) = (self.clone(), self.clone());
        if self.inline {
            return Ok(vec![spawn("wccl-proxy", move || proxy.serve_between_calls())?]);
        }
        let mut threads = Vec::new();
        if thread::available_parallelism().is_ok_and(|cores| cores.get() >= CORES_FOR_TWO_THREADS) {
            threads.push(spawn("wccl-receive", move || second.receive_streams())?);
        }
        let receiver = threads.first().map(|handle| handle.thread().clone());
        match spawn("wccl-proxy", move || proxy.serve_kernels(receiver)) {
            Ok(thread) => threads.push(thread),
            Err(error) => {
                self.stop(threads);
                return Err(error);
            }
        }
        Ok(threads)
    }

    pub fn stop(&self, threads: Vec<JoinHandle<()>>) {
        self.stopping.store(true, SeqCst);
        self.alarm.wake();
        for thread in threads {
            thread.thread().unpark();
            _ = thread.join();
        }
    }

    fn serve_kernels(&self, receiver: Option<Thread>) {
        let mut spinner = Spinner::new();
        while !self.stopping.load(Relaxed) {
            let (sent, relieved) = (self.send(), self.relieved.load(Relaxed));
            let received = if relieved { 0 } else { self.receive() };
            if let Some(receiver) = receiver.as_ref().filter(|_| received >= STREAM_BYTES) {
                self.relieved.store(true, Relaxed);
                receiver.unpark();
            }
            let called = self.called.load(Relaxed) && self.called.swap(false, Relaxed);
            if spinner.is_idle(sent + received > 0 || relieved || called, SPIN) {
                self.asleep.store(true, SeqCst);
                if !self.called.load(SeqCst) {
                    let long_pause = spinner.idle_since.elapsed() > LONG_PAUSE;
                    self.sleep(if long_pause { SLOW_POLL } else { POLL }, true, true);
                }
                self.asleep.store(false, Relaxed);
            }
        }
    }

    fn receive_streams(&self) {
        while !self.stopping.load(Relaxed) {
            let mut spinner = Spinner::new();
            while self.relieved.load(Relaxed) && !self.stopping.load(Relaxed) {
                if spinner.is_idle(self.receive() >= STREAM_BYTES, STREAM_PAUSE) {
                    self.relieved.store(false, Relaxed);
                }
            }
            thread::park();
        }
    }

    fn serve_between_calls(&self) {
        while !self.stopping.load(Relaxed) {
            if self.called.swap(false, SeqCst) {
                // Waking for each packet would take the core from the caller that reads it.
                self.sleep(TICK, false, true);
            } else if self.send() + self.receive() == 0 {
                let backlog = self.live().any(super::Connection::has_backlog);
                self.sleep(if backlog { POLL } else { TICK }, true, true);
            }
        }
    }
}
