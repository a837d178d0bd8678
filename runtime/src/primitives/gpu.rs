//! The primitives on a GPU: their kernels, their scratch memory, and the order of their launches.

use std::sync::Mutex;

use wccl_core::descriptor::{TILE_THREADS, Tiling};

use super::plan::{Launch, MIN_SCRATCH_BYTES, Planner};
use super::{Cumsum, Job};
use crate::gpu::{Grid, Kernel, Memory, MemoryKind, Order, Turn};
use crate::sync::lock;
use crate::{Device, GpuInfo, Operator, Result, Stream};

pub struct GpuPrimitives {
    /// Launches share the scratch, so they must not overlap.
    order: Mutex<Order>,
    planner: Planner,
    clear: Kernel,
    long_cumsum: Kernel,
    /// For each axis.
    cumsum: [Kernel; 2],
    reduce: [Kernel; 2],
    _scratch: Memory,
}

impl GpuPrimitives {
    pub fn new(device: &Device, info: &GpuInfo, scratch_bytes: usize) -> Result<Self> {
        let kernel = |name| device.kernel("primitives", name);
        let bytes = scratch_bytes.max(MIN_SCRATCH_BYTES).next_multiple_of(256);
        let scratch = device.allocate(MemoryKind::Device, bytes)?;
        Ok(Self {
            order: Mutex::new(Order::new(device)?),
            planner: Planner {
                wave: info.wave_width,
                scratch: scratch.address(),
                scratch_bytes: bytes as u64,
            },
            clear: kernel("clear_slots")?,
            long_cumsum: kernel("cumsum_long_rows")?,
            cumsum: [kernel("cumsum_columns")?, kernel("cumsum_rows")?],
            reduce: [kernel("reduce_columns")?, kernel("reduce_rows")?],
            _scratch: scratch,
        })
    }

    /// # Safety
    /// The job's buffers are valid until it has run.
    pub unsafe fn reduce(&self, stream: &Stream, job: Job, operator: Operator) -> Result<()> {
        let mut order = lock(&self.order);
        let (mut turn, mut early) = (order.begin(stream)?, false);
        // SAFETY: the caller's promise.
        self.planner
            .reduce(job, operator, |launch| unsafe { self.launch(&mut turn, &mut early, launch) })
    }

    /// # Safety
    /// The job's buffers are valid until it has run.
    pub unsafe fn cumsum(&self, stream: &Stream, job: Job, kind: Cumsum) -> Result<()> {
        let mut order = lock(&self.order);
        let (mut turn, mut early) = (order.begin(stream)?, false);
        // SAFETY: the caller's promise.
        self.planner
            .cumsum(job, kind, |launch| unsafe { self.launch(&mut turn, &mut early, launch) })
    }

    /// # Safety
    /// What the launch names is valid until it has run.
    unsafe fn launch(&self, turn: &mut Turn, early: &mut bool, launch: Launch) -> Result<()> {
        // After the first of a call, each kernel may start while the one before it ends.
        let early = std::mem::replace(early, true);
        let grid = |blocks| Grid { blocks, threads: TILE_THREADS, early };
        let axis = |tiling: Tiling| usize::from(tiling.along_rows);
        // SAFETY: the caller's promise, and each kernel gets its own type of argument.
        unsafe {
            match launch {
                Launch::Clear(it) => {
                    let blocks = (it.bytes as u32).div_ceil(16 * TILE_THREADS);
                    turn.launch(&self.clear, grid(blocks), &it)
                }
                Launch::Cumsum(it) => {
                    turn.launch(&self.cumsum[axis(it.tiling)], grid(it.lines * it.steps), &it)
                }
                Launch::LongCumsum(it) => {
                    turn.launch(&self.long_cumsum, grid(it.lines * it.steps), &it)
                }
                Launch::Reduce(it) => {
                    turn.launch(&self.reduce[axis(it.tiling)], grid(it.lines * it.chunks), &it)
                }
            }
        }
    }
}
