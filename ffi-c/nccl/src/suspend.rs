//! Suspending a communicator, and the figures of its GPU memory.
//!
//! NCCL releases its "dynamic" memory and keeps the rest. All of wccl's is of the second sort:
//! graphs and peers hold its addresses. So no rank has to wait for another here.

use std::{ffi::c_int, sync::atomic::Ordering};

use wccl_boundary::argument::{output, unknown};

use crate::{
    abi::Statistic,
    export::export,
    group::schedule,
    handle::Handle,
    result::{SUCCESS, misuse},
};

const SUSPEND_MEM: c_int = 1;

/// `ncclCommMemStat_t`.
const RELEASABLE: c_int = 0;
const IS_SUSPENDED: c_int = 1;
const PERSISTENT: c_int = 2;
const TOTAL: c_int = 3;

export! {
    /// Engines unmap their buffers next, so it waits for the calls made so far.
    fn ncclCommSuspend(comm: Handle, flags: c_int) {
        let comm = comm.get()?;
        let communicator = comm.unrevoked()?.clone();
        if flags & SUSPEND_MEM == 0 {
            return Ok(SUCCESS);
        }
        if comm.suspended.swap(true, Ordering::Relaxed) {
            return Err(misuse("comm is suspended already"));
        }
        schedule(&comm, move || communicator.synchronize())
    }

    fn ncclCommResume(comm: Handle) {
        let comm = comm.get()?;
        let communicator = comm.unrevoked()?;
        if !comm.suspended.swap(false, Ordering::Relaxed) {
            return Err(misuse("comm is not suspended"));
        }
        communicator.status()
    }

    fn ncclCommMemStats(comm: Handle, stat: Statistic, value: *mut u64) {
        let comm = comm.get()?;
        let communicator = comm.communicator()?;
        // SAFETY: the caller's pointer.
        unsafe { output("value", value) }?.write(match stat {
            RELEASABLE => 0,
            IS_SUSPENDED => comm.suspended.load(Ordering::Relaxed).into(),
            PERSISTENT | TOTAL => communicator.gpu_bytes() as u64,
            _ => return Err(unknown("stat", stat)),
        });
        Ok(())
    }
}
