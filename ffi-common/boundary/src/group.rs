//! The calling thread's group. Groups nest, and the outermost end makes the calls.

use std::{
    cell::{Cell, RefCell},
    ffi::c_void,
};

use wccl::{Call, Communicator, Error, ErrorKind, Group, Result, Stream};

#[derive(Default)]
struct Open {
    calls: Group<'static>,
    /// Launching the rest of a group could leave peers waiting for the call that was refused.
    refusal: Option<Error>,
}

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Kept between groups, so that a warm one allocates nothing.
    static OPEN: RefCell<Open> = RefCell::default();
}

#[inline]
pub fn is_open() -> bool {
    DEPTH.get() > 0
}

#[inline]
pub fn start() {
    DEPTH.set(DEPTH.get() + 1);
}

pub fn end() -> Result<()> {
    let Some(depth) = DEPTH.get().checked_sub(1) else {
        return Err(Error::new(ErrorKind::InvalidUsage, "this thread has no group to end"));
    };
    DEPTH.set(depth);
    if depth > 0 {
        return Ok(());
    }
    with_open(|open| match open.refusal.take() {
        None => open.calls.run(),
        Some(error) => {
            open.calls.clear();
            Err(error)
        }
    })
}

/// Makes the open group, if there is one, launch nothing and end with this error.
#[cold]
pub fn spoil(error: &Error) {
    if is_open() {
        let _ = with_open(|open| {
            open.refusal.get_or_insert_with(|| error.clone());
            Ok(())
        });
    }
}

/// Makes the call, or adds it to the open group.
///
/// # Safety
/// As for [`Group::add`]. `stream` is null or a stream of the communicator's device.
#[inline]
pub unsafe fn submit(communicator: &Communicator, stream: *mut c_void, call: &Call) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let stream = Stream::from_raw(communicator.device(), stream);
        if is_open() {
            with_open(|open| open.calls.add(communicator, &stream, call))
        } else {
            communicator.on(&stream).call(call)
        }
    }
}

fn with_open(work: impl FnOnce(&mut Open) -> Result<()>) -> Result<()> {
    OPEN.try_with(|open| work(&mut open.borrow_mut())).unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::InvalidUsage, "a thread that is exiting cannot use groups"))
    })
}
