//! Ending the process from any thread.

pub fn fail(error: &anyhow::Error) -> ! {
    wccl::progress::erase();
    eprintln!("wccl: {error:#}");
    exit_now(1)
}

/// Skips the GPU runtimes' exit handlers, which would wait for kernels that wait for a lost rank.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: always allowed. Our output is whole lines, which are not held back.
    unsafe { libc::_exit(status) }
}
