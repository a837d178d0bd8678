//! Closing a failed rank whose launches are held up, such as behind another stuck communicator's.

use std::{
    mem::ManuallyDrop,
    thread,
    time::{Duration, Instant},
};

use crate::{bootstrap::spawn, gpu::Launches};

/// Aborted launches that are free to run end well within this.
const SOON: Duration = Duration::from_millis(300);

pub(super) fn end_soon(launches: &Launches) -> bool {
    let start = Instant::now();
    while launches.are_done().is_ok_and(|done| !done) {
        if start.elapsed() > SOON {
            return false;
        }
        thread::sleep(Duration::from_micros(200));
    }
    true
}

/// Keeps what the launches use until they have ended. Without a thread to wait, that is for ever.
pub(super) fn drop_after(launches: Launches, used: impl Send + 'static) {
    let used = ManuallyDrop::new(used);
    let _ = spawn("wccl-drain", move || {
        while !end_soon(&launches) {
            thread::sleep(SOON);
        }
        drop(ManuallyDrop::into_inner(used));
    });
}
