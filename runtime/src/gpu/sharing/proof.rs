//! Proof that ranks which share a GPU can run side by side.
//!
//! Streams are spread over a few hardware queues. Two kernels that wait for each other in one
//! queue never end, so this is tried first with kernels that the host can call off.

use crate::{
    Backend, Device, Error, ErrorKind, Result, Stream,
    gpu::{Grid, Kernel, Memory, MemoryKind},
    sync::lock,
};
use std::{
    sync::{
        Mutex,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(5);
/// The most that `CUDA_DEVICE_MAX_CONNECTIONS` can ask for.
const CUDA_QUEUES: usize = 32;

/// The argument of `wccl_attend`.
#[repr(C)]
pub struct Attendance {
    pub arrived: u64,
    pub dismissed: u64,
}

impl Device {
    /// Shows that `ranks` streams of this process run kernels at the same time, or names the
    /// setting that would let them. A success is remembered, so every rank may ask.
    #[doc(hidden)]
    pub fn prove_side_by_side(&self, ranks: usize) -> Result<()> {
        let Some(gpu) = self.gpu.filter(|_| ranks > 1) else { return Ok(()) };
        static PROVING: Mutex<()> = Mutex::new(());
        let _proving = lock(&PROVING);
        let mut proven = gpu.sharing.side_by_side.load(Ordering::Relaxed);
        if proven == 0 && self.backend() == Backend::Cuda {
            gpu.sharing.turnstile.switch_on();
            self.open_queues()?;
        }
        if proven < ranks {
            proven = proven.max(self.count_side_by_side(ranks)?);
            gpu.sharing.side_by_side.store(proven, Ordering::Relaxed);
        }
        if proven >= ranks {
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

    /// A rank's first kernel in a queue that has never been used may wait for its peers' to end.
    fn open_queues(&self) -> Result<()> {
        self.used_streams(CUDA_QUEUES).map(drop)
    }

    /// New streams that have each run a kernel, and so under CUDA have a hardware queue.
    #[doc(hidden)]
    pub fn used_streams(&self, count: usize) -> Result<Vec<Stream>> {
        if self.backend() != Backend::Cuda {
            return (0..count).map(|_| Stream::new(self)).collect();
        }
        let meeting = Meeting::new(self, count)?;
        meeting.dismiss();
        for guest in 0..count {
            meeting.launch(guest)?;
            meeting.streams[guest].synchronize()?;
        }
        Ok(meeting.streams)
    }

    fn count_side_by_side(&self, ranks: usize) -> Result<usize> {
        let meeting = Meeting::new(self, ranks)?;
        let launched = (0..ranks).try_for_each(|guest| meeting.launch(guest));
        let deadline = Instant::now() + PATIENCE;
        while launched.is_ok() && meeting.arrived() < ranks && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(100));
        }
        let together = meeting.arrived();
        meeting.dismiss();
        meeting.streams.iter().try_for_each(Stream::synchronize)?;
        launched.map(|()| together)
    }
}

/// Kernels that stay until they are dismissed, each on a stream of its own.
struct Meeting {
    kernel: Kernel,
    grid: Grid,
    streams: Vec<Stream>,
    /// The word that dismisses, and then one for each guest to report in.
    memory: Memory,
}

impl Meeting {
    fn new(device: &Device, guests: usize) -> Result<Self> {
        Ok(Self {
            kernel: device.kernel("sharing", "wccl_attend")?,
            grid: Grid::new(1, device.require_gpu()?.info.wave_width),
            streams: (0..guests).map(|_| Stream::pooled(device, 0)).collect::<Result<_>>()?,
            memory: device.allocate(MemoryKind::Pinned, 4 * (1 + guests))?,
        })
    }

    fn words(&self) -> &[AtomicU32] {
        let host = self.memory.host_pointer().expect("pinned memory is on the host");
        // SAFETY: that many zeroed, aligned words, which kernels reach only atomically.
        unsafe { std::slice::from_raw_parts(host.cast(), 1 + self.streams.len()) }
    }

    fn launch(&self, guest: usize) -> Result<()> {
        let dismissed = self.memory.address();
        let attendance = Attendance { arrived: dismissed + 4 * (1 + guest as u64), dismissed };
        // SAFETY: the kernel's own argument, in memory whose release waits for it.
        unsafe { self.kernel.launch(&self.streams[guest], self.grid, &attendance) }
    }

    fn arrived(&self) -> usize {
        self.words()[1..].iter().filter(|word| word.load(Ordering::Relaxed) != 0).count()
    }

    fn dismiss(&self) {
        self.words()[0].store(1, Ordering::Release);
    }
}
