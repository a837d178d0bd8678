//! Meeting `ulimit -f` and `ulimit -v` with an error, where the default is the end of the process.

mod program;

use std::{
    hint::black_box,
    io,
    mem::MaybeUninit,
    ptr::null_mut,
    sync::{Mutex, mpsc},
    thread::{Builder, JoinHandle, Scope, ScopedJoinHandle},
};

pub use program::{Allocator, report_limits};
use rustix::process::{Resource, getrlimit};

use crate::{Result, error::system_error, freeing::without_freeing, sync::lock};

/// The address space that large allocations leave to small ones, which have no way to fail. glibc
/// may take 64 MiB of it at once, as the heap of one thread.
const HEADROOM: usize = 80 << 20;
/// Rust's default.
const STACK_BYTES: usize = 2 << 20;

/// Runs `write` so that passing the limit on a file's size is its error and no signal. What the
/// program does with `SIGXFSZ` is left alone: the kernel sends it to the thread that wrote.
pub(crate) fn growing_files<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let Some(limit) = getrlimit(Resource::Fsize).current else { return write() };
    let (mut signal, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the pointers are to locals, and each set is filled before it is read.
    unsafe {
        libc::sigemptyset(signal.as_mut_ptr());
        libc::sigaddset(signal.as_mut_ptr(), libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, signal.as_ptr(), before.as_mut_ptr());
    }
    let written = write().map_err(|error| {
        if error.kind() != io::ErrorKind::FileTooLarge {
            return error;
        }
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: as above.
        unsafe { libc::sigtimedwait(signal.as_ptr(), null_mut(), &at_once) };
        io::Error::new(error.kind(), format!("`ulimit -f` allows a file only {limit} bytes"))
    });
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut()) };
    written
}

/// Runs `take`, which maps or allocates `bytes`, unless that would use up the address space.
pub(crate) fn taking_memory<T>(
    bytes: usize,
    take: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    static TURN: Mutex<()> = Mutex::new(());
    let Some(limit) = getrlimit(Resource::As).current else { return take() };
    let (_turn, needed) = (lock(&TURN), bytes.saturating_add(HEADROOM) as u64);
    if needed > limit.saturating_sub(mapped_bytes().unwrap_or(0)) {
        let message = format!("the {} KiB of `ulimit -v` are used up", limit >> 10);
        return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
    }
    take()
}

/// Read, and not tried with a mapping, which for a moment would take the headroom itself.
fn mapped_bytes() -> Option<u64> {
    let figures = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: u64 = figures.split(' ').next()?.parse().ok()?;
    // SAFETY: it only reads a constant of the system.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64)
}

/// `len` copies of `value`, where `len` comes from the user.
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let (mut values, bytes) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    taking_memory(bytes, || Ok(values.try_reserve_exact(len)?))
        .map_err(|error| system_error(format_args!("cannot allocate {bytes} bytes"), error))?;
    values.resize(len, value);
    Ok(values)
}

/// Under a limit, waits until the thread has its heap, so that the next check counts that.
fn start<T>(name: &str, spawn: impl FnOnce(Builder, Started) -> io::Result<T>) -> Result<T> {
    let (started, has_started) = mpsc::channel();
    let thread = taking_memory(STACK_BYTES, || {
        let thread = spawn(Builder::new().name(name.to_owned()), Started(started))?;
        if getrlimit(Resource::As).current.is_some() {
            let _ = has_started.recv();
        }
        Ok(thread)
    });
    thread.map_err(|error| system_error("cannot start a thread", error))
}

struct Started(mpsc::Sender<()>);

impl Started {
    fn then<T>(self, work: impl FnOnce() -> T) -> T {
        // A thread's first allocation makes its heap.
        drop(black_box(Box::new(0_u8)));
        let _ = self.0.send(());
        work()
    }
}

/// Starts a thread. It frees no GPU memory, which would hold up launches at an unforeseen moment.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    spawn_for_caller(name, || without_freeing(work))
}

/// Starts a thread that makes calls on the program's behalf.
pub fn spawn_for_caller<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    start(name, |thread, started| thread.spawn(|| started.then(work)))
}

/// Starts a thread that ends within `scope`.
pub fn spawn_in<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    start(name, |thread, started| thread.spawn_scoped(scope, || started.then(work)))
}
