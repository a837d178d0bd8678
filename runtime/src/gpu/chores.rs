//! A thread for what must happen without a call from the program. It runs only while it has work.

use crate::{freeing::without_freeing, sync::lock, threads};
use std::{
    sync::{Mutex, Once},
    thread,
    time::{Duration, Instant},
};

const PAUSE: Duration = Duration::from_millis(2);
/// How long the end of the process waits for a chore that is inside the GPU's runtime.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Does not wait, and returns whether to run again.
type Chore = Box<dyn FnMut() -> bool + Send>;

struct Chores {
    waiting: Vec<Chore>,
    has_thread: bool,
    is_exiting: bool,
}

static CHORES: Mutex<Chores> =
    Mutex::new(Chores { waiting: Vec::new(), has_thread: false, is_exiting: false });

/// Runs `chore` until it returns false. This neither waits nor calls the GPU's runtime.
pub(crate) fn add(chore: impl FnMut() -> bool + Send + 'static) {
    static AT_EXIT: Once = Once::new();
    // SAFETY: it takes a plain function.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(stop) });
    queue(vec![Box::new(chore)]);
}

fn queue(more: Vec<Chore>) {
    let mut chores = lock(&CHORES);
    chores.waiting.extend(more);
    if !chores.has_thread && !chores.is_exiting && !chores.waiting.is_empty() {
        // Should that fail, the next chore tries again.
        chores.has_thread = threads::spawn("wccl-chores", run).is_ok();
    }
}

/// Gives each chore a turn on this thread.
pub(super) fn catch_up() {
    static ROUND: Mutex<()> = Mutex::new(());
    let _round = lock(&ROUND);
    let mut due = std::mem::take(&mut lock(&CHORES).waiting);
    without_freeing(|| due.retain_mut(|chore| chore()));
    queue(due);
}

fn run() {
    while goes_on() {
        catch_up();
        thread::sleep(PAUSE);
    }
}

fn goes_on() -> bool {
    let mut chores = lock(&CHORES);
    chores.has_thread = !chores.is_exiting && !chores.waiting.is_empty();
    chores.has_thread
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
