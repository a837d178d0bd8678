//! Proof that ranks which share a GPU can run side by side.
//!
//! Streams are spread over a few hardware queues. Two kernels that wait for each other in one
//! queue never end, so this is tried first with kernels that the host can call off.

use super::{Device, Grid, MemoryKind, Stream, lock};
use crate::{Backend, Error, ErrorKind, Result};
use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(5);
/// The most that `CUDA_DEVICE_MAX_CONNECTIONS` can ask for.
const CUDA_QUEUES: usize = 32;

/// The argument of `wccl_attend`.
#[repr(C)]
pub(super) struct Attendance {
    pub arrived: u64,
    pub dismissed: u64,
}

impl Device {
    /// Shows that `ranks` streams of this process run kernels at the same time, or names the
    /// setting that would let them. A success is remembered, so every rank may ask.
    #[doc(hidden)]
    pub fn prove_side_by_side(&self, ranks: usize) -> Result<()> {
        let Some(gpu) = self.gpu.filter(|_| ranks > 1) else { return Ok(()) };
        let mut proven = lock(&gpu.side_by_side);
        if *proven == 0 && self.backend() == Backend::Cuda {
            self.open_queues()?;
        }
        if *proven < ranks {
            *proven = (*proven).max(self.count_side_by_side(ranks)?);
        }
        if *proven >= ranks {
            return Ok(());
        }
        let setting = gpu.driver.vendor.constants().queue_setting;
        let wanted = (2 * ranks).next_power_of_two().min(32);
        let message = format!(
            "{ranks} ranks share {self}, but only {proven} streams ran side by side on it: \
             set {setting}={wanted} before the program starts, or use fewer ranks on one GPU"
        );
        Err(Error::new(ErrorKind::InvalidUsage, message))
    }

    /// Whether ranks of this process have come to share this GPU.
    pub(crate) fn is_shared_by_ranks(&self) -> bool {
        self.gpu.is_some_and(|gpu| *lock(&gpu.side_by_side) > 1)
    }

    /// A rank's first kernel in a queue that has never been used may wait for its peers' to end.
    fn open_queues(&self) -> Result<()> {
        let kernel = self.kernel("sharing", "wccl_attend")?;
        let grid = Grid::new(1, self.require_gpu()?.info.wave_width);
        let streams = (0..CUDA_QUEUES).map(|_| Stream::new(self)).collect::<Result<Vec<_>>>()?;
        let word = self.allocate(MemoryKind::Pinned, 4)?;
        let host = word.host_pointer().expect("pinned memory is on the host");
        // SAFETY: an aligned word that no kernel has seen yet.
        unsafe { host.cast::<u32>().write(1) };
        let attendance = Attendance { arrived: word.address(), dismissed: word.address() };
        streams.iter().try_for_each(|stream| {
            // SAFETY: the kernel's own argument; it is dismissed already, and waited for here.
            unsafe { kernel.launch(stream, grid, &attendance) }.and_then(|()| stream.synchronize())
        })
    }

    fn count_side_by_side(&self, ranks: usize) -> Result<usize> {
        let kernel = self.kernel("sharing", "wccl_attend")?;
        let grid = Grid::new(1, self.require_gpu()?.info.wave_width);
        let streams = (0..ranks).map(|_| Stream::new(self)).collect::<Result<Vec<_>>>()?;
        let memory = self.allocate(MemoryKind::Pinned, 4 * (ranks + 1))?;
        let host = memory.host_pointer().expect("pinned memory is on the host");
        // SAFETY: that many zeroed, aligned words, which kernels reach only atomically.
        let words = unsafe { std::slice::from_raw_parts(host.cast::<AtomicU32>(), ranks + 1) };
        let word = |index: usize| memory.address() + 4 * index as u64;
        let launched = streams.iter().enumerate().try_for_each(|(rank, stream)| {
            let attendance = Attendance { arrived: word(rank), dismissed: word(ranks) };
            // SAFETY: the kernel's own argument; the streams are drained before the memory goes.
            unsafe { kernel.launch(stream, grid, &attendance) }
        });
        let arrived = || words[..ranks].iter().filter(|w| w.load(Ordering::Relaxed) != 0).count();
        let deadline = Instant::now() + PATIENCE;
        while launched.is_ok() && arrived() < ranks && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
        let together = arrived();
        words[ranks].store(1, Ordering::Release);
        streams.iter().try_for_each(Stream::synchronize)?;
        launched.map(|()| together)
    }
}
