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
            () => comm.status().map_or_else(|error| report(&error), |()| SUCCESS),
        });
        Ok(())
    }

    fn ncclCommFinalize(comm: Handle) {
        if comm.is_null() {
            return Ok(SUCCESS);
        }
        let comm = comm.get()?;
        let (communicator, owner) = (comm.unrevoked()?.clone(), comm.clone());
        schedule(&comm, move || owner.finalized.get_or_init(|| communicator.deliver()).clone())
    }

    /// An earlier failure does not make destroying fail. One that it meets itself does.
    fn ncclCommDestroy(comm: Handle) {
        if comm.is_null() {
            return Ok(());
        }
        let comm = comm.take()?;
        let had_failed = comm.status().is_err();
        forget(&comm);
        comm.wait_for_jobs();
        // A join that failed meanwhile has sent nothing.
        let closed = comm.communicator().map_or(Ok(()), Communicator::close);
        let finalized = comm.finalized.get().cloned().unwrap_or(Ok(()));
        if had_failed { Ok(()) } else { finalized.and(closed) }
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
        let communicator = comm.unrevoked()?.clone();
        comm.revoked.store(true, Ordering::Relaxed);
        communicator.abort();
        schedule(&comm, move || {
            // It reports the abort, once the calls under way have drained.
            let _ = communicator.synchronize();
            Ok(())
        })
    }
}
