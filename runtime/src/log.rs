//! Lines on stderr, in `NCCL_DEBUG_FILE` or for the program. A level that is off costs one load.

use std::{
    cell::Cell,
    ffi::{OsStr, OsString},
    fmt,
    fs::OpenOptions,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    process,
    sync::{
        Mutex,
        atomic::{AtomicU8, Ordering},
    },
};

use crate::{LogLevel, limits::growing_files, sync::lock};

static LEVEL: AtomicU8 = AtomicU8::new(LogLevel::Warn as u8);
/// The file is opened for each line, so that we hold no descriptor of our own.
static FILE: Mutex<Option<OsString>> = Mutex::new(None);
static CALLBACK: Mutex<Option<LogCallback>> = Mutex::new(None);

/// Takes a line's level and its text, which has no prefix and no line end.
pub type LogCallback = Box<dyn FnMut(LogLevel, &str) + Send>;

/// Sends the process's log lines to `callback`, in place of stderr and `NCCL_DEBUG_FILE`. `None`
/// sends them there again. `WCCL_LOG` still says which lines there are.
///
/// It runs on any thread, for one line at a time, and must not call wccl. The one that it replaces
/// has ended by the time this returns.
pub fn set_log_callback(callback: Option<LogCallback>) {
    let replaced = std::mem::replace(&mut *lock(&CALLBACK), callback);
    drop(replaced);
}

/// Whether the callback took the line. One that panics or logs must not take a watchdog with it.
fn call_back(level: LogLevel, message: fmt::Arguments<'_>) -> bool {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    if IS_INSIDE.replace(true) {
        return false;
    }
    let taken = lock(&CALLBACK).as_mut().is_some_and(|callback| {
        catch_unwind(AssertUnwindSafe(|| callback(level, &message.to_string()))).is_ok()
    });
    IS_INSIDE.set(false);
    taken
}

/// Applies to the whole process. What is `None` stays as it is.
pub(crate) fn configure(level: Option<LogLevel>, file: Option<&OsStr>) {
    if let Some(level) = level {
        LEVEL.store(level as u8, Ordering::Relaxed);
    }
    if let Some(pattern) = file.filter(|&path| path != "/dev/stderr") {
        *lock(&FILE) = Some(pattern.to_owned());
    }
}

#[inline]
pub(crate) fn enabled(level: LogLevel) -> bool {
    level as u8 <= LEVEL.load(Ordering::Relaxed)
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Puts the host in place of `%h`, and the process id in place of `%p`.
pub(crate) fn file_name(pattern: &OsStr) -> PathBuf {
    let (host, pid, mut name) = (host_name(), process::id().to_string(), OsString::new());
    for chunk in pattern.as_bytes().utf8_chunks() {
        name.push(chunk.valid().replace("%h", &host).replace("%p", &pid));
        name.push(OsStr::from_bytes(chunk.invalid()));
    }
    name.into()
}

/// Writes the line in one piece, so that ranks do not interleave. Errors reach stderr beside a file.
#[cold]
pub(crate) fn write(level: LogLevel, message: fmt::Arguments<'_>) {
    if call_back(level, message) {
        return;
    }
    let (host, pid) = (host_name(), process::id());
    let line = format!("wccl {level} [{host}:{pid}] {message}\n");
    let pattern = lock(&FILE).clone();
    let filed = pattern.is_some_and(|pattern| {
        let file = OpenOptions::new().create(true).append(true).open(file_name(&pattern));
        file.and_then(|mut file| growing_files(|| file.write_all(line.as_bytes()))).is_ok()
    });
    if !filed || level == LogLevel::Error {
        crate::progress::erase();
        // There is nowhere left to report a failure to log.
        let _ = growing_files(|| io::stderr().write_all(line.as_bytes()));
    }
}

/// Lets the drop-in write to our log.
pub fn log_line(level: LogLevel, message: fmt::Arguments<'_>) {
    if enabled(level) {
        write(level, message);
    }
}

macro_rules! at {
    ($level:ident, $($message:tt)*) => {
        if $crate::log::enabled($crate::LogLevel::$level) {
            $crate::log::write($crate::LogLevel::$level, format_args!($($message)*));
        }
    };
}
macro_rules! error { ($($message:tt)*) => { $crate::log::at!(Error, $($message)*) }; }
macro_rules! warning { ($($message:tt)*) => { $crate::log::at!(Warn, $($message)*) }; }
macro_rules! info { ($($message:tt)*) => { $crate::log::at!(Info, $($message)*) }; }
macro_rules! debug { ($($message:tt)*) => { $crate::log::at!(Debug, $($message)*) }; }

// A macro defined as `warn` could not be imported: the name is a built-in attribute's.
pub(crate) use {at, debug, error, info, warning as warn};
