//! How many blocks and threads a launch gets. These choices are local: peers need not agree.

use wccl_core::descriptor::{MAX_BLOCK_THREADS, MAX_WORKERS, QUICK_SUM_BYTES, Work};

use crate::{
    Backend, Channel, Device, Result,
    config::Settings,
    gpu::{Grid, sharing::blocks_for_each},
};

/// Warps with little to do share a block, and so its instruction cache.
const ROWS_PER_BLOCK: u32 = 4;

/// The largest grid of one rank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub wave: u32,
    blocks: u32,
    threads: u32,
    channel: Option<Channel>,
    /// Bulk calls then have few channels: see `wccl_core::fences`.
    fences_cost: bool,
    pub unroll: u8,
}

/// A grid, and who in it owns a channel.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub grid: Grid,
    pub wide: bool,
    pub workers: u32,
}

impl Shape {
    pub fn has_warp_for_each(&self, jobs: u64) -> bool {
        !self.wide && jobs <= self.workers.into()
    }

    /// Those that are in a worker.
    pub fn warps(&self, wave: u32) -> u32 {
        self.workers * if self.wide { self.grid.threads / wave } else { 1 }
    }

    /// Whether the stream's next kernel may start once each worker has heard from its peers. By
    /// then every block that this call waits for must be running, or it might find no room.
    pub fn admits_next(&self, work: &Work) -> bool {
        work.reads == work.writes
            && self.is_brief(work.channels.count(), work.task.bytes(work.task.total))
    }

    /// The same for a call in which all ranks hear from each other.
    pub fn is_brief(&self, jobs: u32, bytes: u64) -> bool {
        /// Beside a longer call, waiting blocks would keep other streams' kernels out for too long.
        const MOST_BYTES: u64 = 16 << 20;
        jobs <= self.workers && bytes <= MOST_BYTES
    }
}

impl Limits {
    /// For one of `sharers` ranks on this GPU, whose kernels must all be resident at once.
    pub fn new(
        device: &Device,
        resident_blocks: impl FnOnce(u32) -> Result<u32>,
        settings: &Settings,
        sharers: u32,
    ) -> Result<Self> {
        let tuning = device.architecture().expect("a GPU").tuning;
        let wave = device.info().expect("a GPU").wave_width;
        let threads = settings.threads_for(wave)?;
        // Who limits the blocks wants the most from each.
        let threads =
            threads.or(settings.blocks.map(|_| MAX_BLOCK_THREADS)).unwrap_or(tuning.threads);
        let room = blocks_for_each(device, resident_blocks(threads)?, sharers)?;
        Ok(Self {
            wave,
            blocks: settings.blocks.unwrap_or(tuning.blocks).min(room).max(1),
            threads,
            channel: settings.channel,
            fences_cost: device.backend() == Backend::Hip,
            unroll: settings.unroll.unwrap_or(tuning.unroll) as u8,
        })
    }

    /// How many channels the rank can drive at once.
    pub fn workers(&self) -> u32 {
        let per_block =
            if self.channel == Some(Channel::Block) { 1 } else { self.threads / self.wave };
        (self.blocks * per_block).min(MAX_WORKERS as u32)
    }

    /// For a sum in place, of one chunk among `ranks`, which the whole grid sweeps.
    pub(super) fn unroll_in_place(&self, shape: &Shape, ranks: u32, chunk_bytes: u64) -> u8 {
        /// A grid that covers this much of each buffer at a time slows down, by turns severalfold,
        /// once a chunk is longer than `LONG_BYTES`.
        const SWEEP_BYTES: u32 = 2 << 20;
        const LONG_BYTES: u64 = 16 << 20;
        /// What a warp has in flight for each unit of unrolling.
        const WARP_BYTES: u32 = 2 << 10;
        let warps = shape.grid.blocks * shape.grid.threads / self.wave;
        let sweep = warps * WARP_BYTES * u32::from(self.unroll) / ranks;
        let halves = sweep >= SWEEP_BYTES && chunk_bytes > LONG_BYTES;
        self.unroll.div_ceil(if halves { 2 } else { 1 })
    }

    /// The warps of the largest grid.
    pub fn warps(&self) -> usize {
        (self.blocks * self.threads / self.wave) as usize
    }

    /// Whether more warps have data to move if blocks own the channels.
    fn blocks_fill_better(&self, jobs: u32, tile_bytes: u32) -> bool {
        /// What a lane copies of one tile at a time.
        const LANE_BYTES: u32 = 64;
        let warps = self.threads / self.wave;
        let busy = tile_bytes.div_ceil(LANE_BYTES * self.wave).min(warps);
        // With more, a block spends its time changing channels.
        jobs <= 2 * self.blocks && jobs.min(self.blocks) * busy > jobs.min(self.blocks * warps)
    }

    /// Spreads `jobs` over the blocks. `tile_bytes` is the most that a job moves at a time, and
    /// `bytes` the size of the call.
    pub(super) fn shape(&self, jobs: u32, tile_bytes: u32, bytes: u64) -> Shape {
        /// Below this, a block's barriers cost more than its other warps save.
        const WIDE_TILE_BYTES: u32 = 16 << 10;
        /// A kernel that starts early gets the compute units that happen to be free, and an uneven
        /// spread costs a long one more than its start saves.
        const EARLY_BYTES: u64 = 2 << 20;
        let jobs = jobs.clamp(1, MAX_WORKERS as u32);
        let has_rows = tile_bytes <= QUICK_SUM_BYTES && self.channel != Some(Channel::Block);
        let together = if has_rows { ROWS_PER_BLOCK.min(self.threads / self.wave) } else { 1 };
        let blocks = jobs.div_ceil(together).min(self.blocks);
        let wide = match self.channel {
            Some(channel) => channel == Channel::Block,
            None => {
                (jobs <= blocks && tile_bytes >= WIDE_TILE_BYTES)
                    || (self.fences_cost && self.blocks_fill_better(jobs, tile_bytes))
            }
        };
        self.spread(jobs, blocks, wide, bytes <= EARLY_BYTES)
    }

    /// A warp for each job, on as many compute units as there are.
    pub(super) fn warp_shape(&self, jobs: u32) -> Shape {
        self.spread(jobs, jobs.min(self.blocks), false, true)
    }

    /// Packing is bound by arithmetic, so a block takes each tile, with all the warps that there are.
    pub(super) fn packing_shape(&self, jobs: u32, tile_bytes: u32) -> Shape {
        if self.channel == Some(Channel::Warp) || jobs > 2 * self.blocks {
            return self.shape(jobs, tile_bytes, u64::MAX);
        }
        let blocks = jobs.min(self.blocks);
        let doubles = 2 * blocks <= self.blocks && 2 * self.threads <= MAX_BLOCK_THREADS;
        let threads = self.threads << u32::from(doubles);
        Shape { grid: Grid { blocks, threads, early: false }, wide: true, workers: blocks }
    }

    /// The same kind of shape, with this many warps if it has fewer and there is room.
    pub(super) fn with_warps(&self, shape: Shape, warps: u32) -> Shape {
        if shape.grid.threads > self.threads {
            return shape;
        }
        let together = if shape.wide { self.threads / self.wave } else { ROWS_PER_BLOCK };
        let blocks = warps.div_ceil(together).clamp(shape.grid.blocks, self.blocks);
        self.spread(warps.max(shape.workers), blocks, shape.wide, shape.grid.early)
    }

    fn spread(&self, jobs: u32, blocks: u32, wide: bool, early: bool) -> Shape {
        let grid = |threads| Grid { blocks, threads, early };
        if wide {
            return Shape { grid: grid(self.threads), wide, workers: blocks };
        }
        let warps = jobs.div_ceil(blocks).min(self.threads / self.wave);
        Shape { grid: grid(warps * self.wave), wide, workers: jobs.min(blocks * warps) }
    }
}

#[cfg(test)]
mod tests {
    use wccl_core::{
        DataType,
        Operation::{self, *},
        Operator,
        placement::{Placement, Reach},
        plan::Collective,
        signature::Signature,
        tuning::Agreement,
    };

    use super::*;

    fn limits(blocks: u32) -> Limits {
        Limits { wave: 32, blocks, threads: 256, channel: None, fences_cost: false, unroll: 4 }
    }

    #[test]
    fn the_next_kernel_waits_for_calls_that_are_long_one_way_or_short_of_workers() {
        let admits = |operation: Operation, count, blocks| {
            let (data_type, operator) = (DataType::U8, Operator::Sum);
            let signature =
                Signature { sequence: 0, operation, data_type, operator, root: 0, count };
            let call = Collective::new(signature, 0, 0);
            let mut work = Work::default();
            let agreed = Agreement::new(Placement::uniform(4, Reach::Device), 128, None);
            agreed.plan(1, &call, |_| Default::default(), &mut work);
            let shape = limits(blocks).shape(work.channels.count(), work.task.tile, count);
            shape.admits_next(&work)
        };
        assert!(admits(AllReduce, 8, 1) && admits(AllReduce, 16 << 20, 16));
        assert!(!admits(AllReduce, (16 << 20) + 1, 16));
        assert!(!admits(AllReduce, 1 << 20, 15));
        assert!(!admits(Broadcast, 8, 16) && !admits(Scan, 8, 16));
    }

    #[test]
    fn where_fences_cost_blocks_own_the_channels_that_are_too_few_for_the_warps() {
        let limits = Limits { wave: 64, fences_cost: true, ..limits(56) };
        let wide = |jobs, tile_bytes| limits.shape(jobs, tile_bytes, 1 << 20).wide;
        assert!(wide(56, 8 << 10) && wide(112, 32 << 10));
        assert!(!wide(56, 2 << 10) && !wide(224, 32 << 10));
    }

    #[test]
    fn only_a_long_sum_on_a_large_grid_unrolls_less() {
        let unroll = |blocks, ranks, chunk_bytes| {
            let limits = limits(blocks);
            limits.unroll_in_place(&limits.shape(1024, 4096, chunk_bytes), ranks, chunk_bytes)
        };
        assert_eq!(unroll(64, 2, 64 << 20), 2);
        assert_eq!(
            [unroll(64, 2, 16 << 20), unroll(8, 2, 64 << 20), unroll(64, 4, 64 << 20)],
            [4; 3]
        );
    }
}
