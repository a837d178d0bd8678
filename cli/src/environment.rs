//! Variables that GPU runtimes and NCCL read once, when they start. A user's own values win.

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

fn set_default(name: &str, value: &str) {
    if std::env::var_os(name).is_none() {
        // SAFETY: no rank has started, and a runtime's own threads have nothing to do before that.
        unsafe { std::env::set_var(name, value) };
    }
}
