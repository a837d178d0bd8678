//! Variables that GPU runtimes and NCCL read once, when they start. A user's own values win.

/// Lets this many ranks of this process share a GPU. Call it before any runtime is loaded.
pub fn allow_streams(ranks: usize) {
    set_default("CUDA_DEVICE_MAX_CONNECTIONS", "32");
    set_default("GPU_MAX_HW_QUEUES", &(2 * ranks).next_power_of_two().clamp(4, 32).to_string());
}

/// Lets NCCL put several ranks on a GPU. Call it before any rank starts.
pub fn prepare_nccl(shares_gpus: bool, is_one_process: bool) {
    for (name, value) in wccl_nccl::one_gpu_environment(1) {
        let is_wanted = match name {
            // wccl would obey it too. The limit goes in NCCL's config instead.
            "NCCL_MAX_CTAS" => false,
            "NCCL_SOCKET_IFNAME" | "NCCL_IB_DISABLE" => shares_gpus && is_one_process,
            _ => shares_gpus,
        };
        if is_wanted {
            set_default(name, &value);
        }
    }
}

fn set_default(name: &str, value: &str) {
    if std::env::var_os(name).is_none() {
        // SAFETY: no rank has started, and a runtime's own threads have nothing to do before that.
        unsafe { std::env::set_var(name, value) };
    }
}
