//! The line in which our commands say what they are doing, if stderr is a terminal.

use std::{
    fmt,
    io::{IsTerminal, Write, stderr},
    sync::atomic::{AtomicBool, Ordering},
};

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Replaces the line. The terminal cuts it at its edge, since a wrapped one could not be erased.
pub fn show(done: usize, total: usize, task: fmt::Arguments<'_>) {
    if stderr().is_terminal() {
        IS_SHOWN.store(true, Ordering::Relaxed);
        let bar = "#".repeat(20 * done / total.max(1));
        draw(&format!("\r\x1b[K\x1b[?7l[{bar:20}] {done}/{total} {task}\x1b[?7h"));
    }
}

/// To be called before anything else is printed.
pub fn erase() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        draw("\r\x1b[K");
    }
}

fn draw(text: &str) {
    // A terminal that has gone ends no run.
    let _ = stderr().write_all(text.as_bytes());
}
