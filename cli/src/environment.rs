//! Variables that GPU runtimes and NCCL read once, when they start.

use std::{env, ffi::OsString};
use wccl_nccl_loader::{ONE_HOST_ENVIRONMENT, SHARED_GPU_ENVIRONMENT, streams_environment};

/// Lets this many ranks of this process share a GPU. Call it before any runtime is loaded.
pub fn allow_streams(ranks: usize) {
    streams_environment(ranks).iter().for_each(|(name, value)| set_default(name, value));
}

/// Lets NCCL put several ranks on a GPU. Call it before any rank starts.
pub fn let_nccl_share_gpus(is_one_process: bool) {
    let one_host = ONE_HOST_ENVIRONMENT.iter().filter(|_| is_one_process);
    for (name, value) in SHARED_GPU_ENVIRONMENT.iter().chain(one_host) {
        set_default(name, value);
    }
}

/// Has both libraries join made-up hosts by sockets on loopback. Call it before any rank starts.
pub fn keep_to_sockets() {
    let nccl_alone = [("NCCL_NET", "Socket"), ("NCCL_MNNVL_ENABLE", "0")];
    for (name, value) in ONE_HOST_ENVIRONMENT.iter().chain(&nccl_alone) {
        set_default(name, value);
    }
}

/// Variables that get their old values back when this is dropped. Both must happen while the other
/// ranks of the process wait at a meeting, and no library under test has a communicator.
#[derive(Default)]
pub struct Changes(Vec<(String, Option<OsString>)>);

impl Changes {
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.push((name.into(), env::var_os(name)));
        // SAFETY: no other thread has any work, so none reads the environment.
        unsafe { env::set_var(name, value) };
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        for (name, old) in self.0.iter().rev() {
            // SAFETY: as in `set`.
            unsafe {
                old.as_ref().map_or_else(|| env::remove_var(name), |old| env::set_var(name, old))
            };
        }
    }
}

/// A user's own value wins.
fn set_default(name: &str, value: &str) {
    if env::var_os(name).is_none() {
        // SAFETY: no rank has started, and a runtime's own threads have nothing to do before that.
        unsafe { env::set_var(name, value) };
    }
}
