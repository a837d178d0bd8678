//! When the proxy's own thread works, spins and sleeps.

use std::{
    sync::{Arc, atomic::Ordering::*},
    thread::JoinHandle,
    time::Duration,
};

use super::{Proxy, spinner::Spinner};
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

impl Proxy {
    pub fn start(self: &Arc<Self>) -> Result<JoinHandle<()>> {
        let proxy = self.clone();
        let serve = if self.inline { Self::serve_between_calls } else { Self::serve_kernels };
        spawn("wccl-proxy", move || serve(&proxy))
    }

    pub fn stop(&self, thread: JoinHandle<()>) {
        self.stopping.store(true, SeqCst);
        self.roster.alarm.waker.wake();
        self.crew.stop();
        _ = thread.join();
    }

    fn serve_kernels(&self) {
        let (mut spinner, mut on_waking) = (Spinner::new(), 0);
        while !self.stopping.load(Relaxed) {
            let moved = std::mem::take(&mut on_waking) + self.roster.round();
            let called = self.called.load(Relaxed) && self.called.swap(false, Relaxed);
            if spinner.is_idle(moved > 0 || called, SPIN) {
                let long_pause = spinner.idle_since.elapsed() > LONG_PAUSE;
                on_waking = self.roster.alarm.set_during(|| match self.called.load(SeqCst) {
                    true => 0,
                    false => self.roster.sleep(if long_pause { SLOW_POLL } else { POLL }),
                });
            }
        }
    }

    fn serve_between_calls(&self) {
        while !self.stopping.load(Relaxed) {
            if self.called.swap(false, SeqCst) {
                // Waking for each packet would take the core from the caller that reads it.
                self.roster.rest(TICK);
            } else if self.roster.round() == 0 {
                self.roster.sleep(if self.roster.has_backlog() { POLL } else { TICK });
            }
        }
    }
}
