//! Watching a communicator, and ending it.

use std::{ffi::c_int, sync::atomic::Ordering};

use wccl::{Communicator, Error};
use wccl_boundary::argument::output;

use crate::{
    export::export,
    group::{forget, schedule},
    handle::Handle,
    result::{Code, IN_PROGRESS, SUCCESS, report},
};

export! {
    fn ncclCommGetAsyncError(comm: Handle, asyncError: *mut Code) {
        let comm = comm.get()?;
        // SAFETY: the caller's pointer.
        let out = unsafe { output("asyncError", asyncError) }?;
        out.write(match () {
            () if comm.is_busy() => IN_PROGRESS,
            () if comm.is_revoked() => SUCCESS,
            () => {
                let status = comm.communicator().and_then(Communicator::status);
                status.map_or_else(|error| report(&error), |()| SUCCESS)
            }
        });
        Ok(())
    }

    fn ncclCommFinalize(comm: Handle) {
        if comm.is_null() {
            return Ok(SUCCESS);
        }
        let comm = comm.get()?;
        let communicator = comm.usable()?.clone();
        schedule(&comm, move || communicator.synchronize())
    }

    /// A failure was reported when it happened, and does not make destroying fail.
    fn ncclCommDestroy(comm: Handle) {
        if !comm.is_null() {
            let comm = comm.take()?;
            forget(&comm);
            comm.wait_for_jobs();
            let _ = comm.communicator().and_then(Communicator::close);
        }
        Ok(())
    }

    /// A join that is still under way lets go of the communicator as soon as it sees this.
    fn ncclCommAbort(comm: Handle) {
        if !comm.is_null() {
            let comm = comm.take()?;
            forget(&comm);
            comm.interrupt();
            let _ = comm.communicator().and_then(Communicator::close);
        }
        Ok(())
    }

    fn ncclCommRevoke(comm: Handle, revokeFlags: c_int) {
        if revokeFlags != 0 {
            return Err(Error::invalid(format_args!("revokeFlags {revokeFlags} is not 0")));
        }
        let comm = comm.get()?;
        let communicator = comm.usable()?.clone();
        comm.revoked.store(true, Ordering::Relaxed);
        communicator.abort();
        schedule(&comm, move || {
            // It reports the abort, once the calls under way have drained.
            let _ = communicator.synchronize();
            Ok(())
        })
    }
}
