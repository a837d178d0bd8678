//! Keeps panics on our side, and errors for the caller to ask about.

use std::{
    any::Any,
    cell::RefCell,
    ffi::{CString, c_char},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Mutex, MutexGuard, PoisonError},
};

use wccl::{Error, ErrorKind, Result};

thread_local! {
    static LAST_ERROR: RefCell<Option<Error>> = const { RefCell::new(None) };
    static LENT_TEXT: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs an entry point's body. A panic becomes an error, and an error becomes the thread's last.
#[inline]
pub fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body))
        .unwrap_or_else(|panic| Err(describe(&*panic)))
        .inspect_err(remember)
}

#[cold]
fn describe(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::new(ErrorKind::Internal, format_args!("wccl panicked: {text}"))
}

/// Makes this the calling thread's last error.
#[cold]
pub fn remember(error: &Error) {
    // Thread-locals are gone by the time `atexit` handlers call us.
    let _ = LAST_ERROR.try_with(|last| last.replace(Some(error.clone())));
}

/// The calling thread's last error.
pub fn last_error() -> Option<Error> {
    LAST_ERROR.try_with(|last| last.borrow().clone()).ok().flatten()
}

/// The error's message as a C string, valid until the thread asks for another message.
pub fn lend_text(error: Option<Error>) -> *const c_char {
    let text = error.map(|error| c_string(error.to_string()));
    let lent = LENT_TEXT.try_with(|lent| {
        let mut lent = lent.borrow_mut();
        if *lent != text {
            *lent = text;
        }
        lent.as_ref().map(|text| text.as_ptr())
    });
    lent.ok().flatten().unwrap_or(c"".as_ptr())
}

/// A zero inside the text would cut it short, so it becomes a space.
pub fn c_string(text: String) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Locks even after a panic, which [`guard`] has reported already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
