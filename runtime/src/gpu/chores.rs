//! A thread for what must happen without a call from the program. It runs only while it has work.

use crate::sync::lock;
use std::{
    collections::VecDeque,
    sync::{Mutex, Once},
    thread,
    time::{Duration, Instant},
};

const PAUSE: Duration = Duration::from_millis(2);
/// How long the end of the process waits for a chore that is inside the GPU's runtime.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Returns whether to run again, after a pause.
type Chore = Box<dyn FnMut() -> bool + Send>;

struct Chores {
    waiting: VecDeque<Chore>,
    has_thread: bool,
    is_exiting: bool,
}

static CHORES: Mutex<Chores> =
    Mutex::new(Chores { waiting: VecDeque::new(), has_thread: false, is_exiting: false });

/// Runs `chore` until it returns false. This neither waits nor calls the GPU's runtime.
pub(super) fn add(chore: impl FnMut() -> bool + Send + 'static) {
    static AT_EXIT: Once = Once::new();
    // SAFETY: it takes a plain function.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(stop) });
    let mut chores = lock(&CHORES);
    chores.waiting.push_back(Box::new(chore));
    if !chores.has_thread && !chores.is_exiting {
        // Should that fail, the next chore tries again.
        chores.has_thread = thread::Builder::new().name("wccl-chores".into()).spawn(run).is_ok();
    }
}

fn run() {
    while let Some(mut chore) = next() {
        if chore() {
            lock(&CHORES).waiting.push_back(chore);
            thread::sleep(PAUSE);
        }
    }
}

fn next() -> Option<Chore> {
    let mut chores = lock(&CHORES);
    let next = if chores.is_exiting { None } else { chores.waiting.pop_front() };
    chores.has_thread = next.is_some();
    next
}

/// Keeps chores out of a runtime that is taking itself apart.
extern "C" fn stop() {
    let start = Instant::now();
    // In a forked child the lock may be held for ever.
    let has_stopped = || {
        CHORES.try_lock().is_ok_and(|mut chores| {
            chores.is_exiting = true;
            !chores.has_thread
        })
    };
    while !has_stopped() && start.elapsed() < LAST_WAIT {
        thread::sleep(PAUSE);
    }
}
