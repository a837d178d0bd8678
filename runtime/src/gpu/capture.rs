//! A capture that the program has under way, and tying things to the life of its graph.

use super::{chores, context::Gpu, driver::abi::*};
use crate::{Error, ErrorKind, Result};
use std::{ffi::c_void, ptr::null_mut};

/// Valid for the length of one call on the capturing stream.
#[derive(Clone, Copy)]
pub(crate) struct Capture {
    gpu: &'static Gpu,
    /// No other capture of the process has it.
    pub id: u64,
    pub(super) graph: RawGraph,
}

impl Capture {
    /// The device must be current.
    pub(super) fn on(gpu: &'static Gpu, stream: RawStream) -> Result<Option<Self>> {
        let (mut status, mut id, mut graph) = Default::default();
        let ask = gpu.driver.api.capture_info;
        // SAFETY: the stream is alive, and the other pointers are to locals.
        let code = unsafe { ask(stream, &mut status, &mut id, &mut graph, null_mut(), null_mut()) };
        gpu.driver.check(code, "use the stream")?;
        match status {
            NOT_CAPTURING => Ok(None),
            CAPTURING => Ok(Some(Self { gpu, id, graph })),
            _ => Err(Error::new(
                ErrorKind::InvalidUsage,
                "an earlier error broke this stream's capture",
            )),
        }
    }

    /// Drops `value` once the graph, its clones and executables are gone, and their launches over.
    pub fn keep<T: Send + 'static>(&self, value: T) -> Result<()> {
        /// The runtime must not be called from here, and dropping may call it.
        unsafe extern "C" fn let_go<T: Send + 'static>(value: *mut c_void) {
            // SAFETY: the box given away below; the runtime calls this once.
            let mut value = Some(unsafe { Box::from_raw(value.cast::<T>()) });
            chores::add(move || {
                drop(value.take());
                false
            });
        }
        let (given, mut object) = (Box::into_raw(Box::new(value)).cast(), RawUserObject::default());
        // SAFETY: the graph is under capture, and `let_go` matches `given`.
        self.gpu.call("attach memory to a graph", |driver| unsafe {
            let flags = USER_OBJECT_NO_DESTRUCTOR_SYNC;
            match (driver.api.create_user_object)(&mut object, given, Some(let_go::<T>), 1, flags) {
                SUCCESS => (driver.api.retain_user_object)(self.graph, object, 1, USER_OBJECT_MOVE),
                failure => failure,
            }
        })
    }
}
