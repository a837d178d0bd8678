//! What only a whole program may do about its limits, for `wccl` and `wccl-conformance`.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    fmt,
    io::{Cursor, Write},
    sync::OnceLock,
};

/// The program's name, and its exit status for an error.
static PROGRAM: OnceLock<(&str, i32)> = OnceLock::new();

/// From now on, output that cannot be written ends the program with a message and `status`, as
/// does the [`Allocator`] when memory runs out. Writing another file past its limit is an error.
pub fn report_limits(name: &'static str, status: i32) {
    PROGRAM.get_or_init(|| (name, status));
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    let usual = std::panic::take_hook();
    // A panic is the only way that `println!` has to fail.
    std::panic::set_hook(Box::new(move |panic| match panic.payload_as_str() {
        Some(text) if text.starts_with("failed printing to") && !text.contains("Broken pipe") => {
            end(format_args!("{text}"))
        }
        _ => usual(panic),
    }));
}

/// Allocates nothing, takes no lock, and skips the exit handlers, which may wait for a kernel.
fn end(message: fmt::Arguments<'_>) -> ! {
    let (name, status) = PROGRAM.get().copied().unwrap_or(("wccl", 1));
    let mut line = Cursor::new([0; 256]);
    let _ = writeln!(line, "{name}: {message}");
    // SAFETY: that much of the line was written.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        libc::_exit(status)
    }
}

/// The system's allocator, which ends the program with an error where Rust would abort it.
pub struct Allocator;

fn granted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() {
        end(format_args!("cannot allocate {bytes} bytes of memory: is `ulimit -v` too low?"));
    }
    memory
}

// SAFETY: every request goes to `System` unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        granted(unsafe { System.realloc(memory, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}
