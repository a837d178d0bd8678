//! Waits that let other threads run, and that Ctrl-C ends. Python runs signal handlers only when its
//! main thread asks it to. One that raises ends the wait, and any other leaves it alone.

use std::{
    cell::Cell,
    sync::mpsc::{RecvTimeoutError, channel},
    thread,
    time::{Duration, Instant},
};

use pyo3::prelude::*;
use wccl::{Communicator, Error, ErrorKind};
use wccl_boundary::guard;

use crate::failure::Result;

const INTERVAL: Duration = Duration::from_millis(50);

/// A call under way on this thread.
struct Wait<'a> {
    ranks: &'a [Communicator],
    last_look: Cell<Option<Instant>>,
    raised: Cell<Option<PyErr>>,
}

thread_local!(static WAIT: Cell<*const Wait<'static>> = const { Cell::new(std::ptr::null()) });

fn is_main_thread() -> bool {
    // SAFETY: has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(std::process::id()) }
}

/// Whether this is a signal handler that has interrupted a call.
pub fn is_inside_a_call() -> bool {
    !WAIT.get().is_null()
}

/// Makes calls on this thread. An interrupt aborts `ranks`, whose peers have seen a part of them.
pub fn calling(
    py: Python,
    ranks: &[Communicator],
    calls: impl FnOnce() -> wccl::Result<()> + Send,
) -> Result<()> {
    if is_inside_a_call() {
        let message = "a signal handler cannot make calls while it interrupts one";
        return Err(Error::new(ErrorKind::InvalidUsage, message).into());
    }
    let wait = Wait { ranks, last_look: None.into(), raised: None.into() };
    WAIT.set((&raw const wait).cast());
    let outcome = py.detach(|| guard(calls));
    WAIT.set(std::ptr::null());
    wait.raised.take().map_or(Ok(()), Err)?;
    Ok(outcome?)
}

/// The runtime calls this while a call on the CPU waits.
pub fn heed() {
    // SAFETY: it is set only while `calling` runs further up this thread's stack.
    let Some(wait) = (unsafe { WAIT.get().as_ref() }) else { return };
    let now = Instant::now();
    let last = wait.last_look.get().unwrap_or(now);
    let is_due = now - last >= INTERVAL;
    wait.last_look.set(Some(if is_due { now } else { last }));
    if is_due
        && is_main_thread()
        && let Err(error) = Python::attach(|py| py.check_signals())
    {
        wait.raised.set(Some(error));
        wait.ranks.iter().for_each(Communicator::abort);
    }
}

/// Does slow work that has no way to ask for signals. An interrupt calls `stop`, which ends it.
pub fn waiting<T: Send>(
    py: Python,
    stop: impl Fn() + Sync,
    work: impl FnOnce() -> wccl::Result<T> + Send,
) -> Result<T> {
    if !is_main_thread() {
        return Ok(py.detach(|| guard(work))?);
    }
    py.detach(|| {
        thread::scope(|scope| {
            let (sender, outcome) = channel();
            wccl::limits::spawn_in(scope, "wccl-python", move || drop(sender.send(guard(work))))?;
            loop {
                match outcome.recv_timeout(INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {
                        Python::attach(|py| py.check_signals()).inspect_err(|_| stop())?
                    }
                    done => return Ok(done.expect("the guard catches panics")?),
                }
            }
        })
    })
}
