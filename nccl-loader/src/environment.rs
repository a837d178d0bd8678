//! Variables that the GPU runtimes and NCCL read once, when they start.

/// The variables under which the GPU runtimes run this many streams side by side.
pub fn streams_environment(streams: usize) -> [(&'static str, String); 2] {
    [
        ("CUDA_DEVICE_MAX_CONNECTIONS", "32".into()),
        ("GPU_MAX_HW_QUEUES", (2 * streams).next_power_of_two().clamp(4, 32).to_string()),
    ]
}

/// Those under which NCCL 2.30 or later puts several ranks on one GPU.
pub const SHARED_GPU_ENVIRONMENT: [(&str, &str); 2] =
    [("NCCL_MULTI_RANK_GPU_ENABLE", "1"), ("NCCL_NVLS_ENABLE", "0")];

/// Those that keep it off the network.
pub const ONE_HOST_ENVIRONMENT: [(&str, &str); 2] =
    [("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")];
