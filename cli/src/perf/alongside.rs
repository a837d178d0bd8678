//! A matrix product that runs while calls are timed, to show what they take from it.

use super::{
    pattern::{Action, Painter, Pattern},
    program::Span,
    statistics::median,
};
use anyhow::{Context, Result};
use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};
use wccl::{
    Buffer, DataType, Device, Operator, Stream,
    gpu::{Grid, Kernel},
};

const TILE: u32 = 64;
/// Enough rounds of tiles that a block more or less on a compute unit does not show.
const TILES_PER_UNIT: u32 = 32;

/// The argument of `wccl_perf_product`.
#[repr(C)]
struct Arguments {
    left: u64,
    right: u64,
    result: u64,
    side: u32,
    depth: u32,
}

pub struct Product {
    kernel: Kernel,
    stream: Stream,
    matrices: Buffer<f32>,
    side: u32,
    seconds_alone: f64,
}

impl Product {
    pub fn new(device: &Device) -> Result<Self> {
        let units = device.info().context("--alongside needs a GPU")?.compute_units;
        let side = (units * TILES_PER_UNIT).isqrt() * TILE;
        let mut product = Self {
            kernel: device.kernel("perf", "wccl_perf_product")?,
            stream: Stream::new(device)?,
            matrices: Buffer::zeroed(device, 3 * (side * side) as usize)?,
            side,
            seconds_alone: 0.0,
        };
        let bytes = 4 * product.matrices.len();
        let all = Span { offset: 0, bytes, sources: 0..1, source_offset: 0, bias_source: None };
        let pattern = Pattern::new(DataType::F32, Some(Operator::Sum), 1, 0);
        let (mut painter, base) = (Painter::new(device)?, product.matrices.as_ptr() as u64);
        // SAFETY: the span is our own buffer.
        unsafe { painter.apply(&product.stream, Action::Fill, &pattern, base, &all) }?;
        product.seconds_alone = median((0..15).map(|_| product.run()).collect::<Result<_>>()?);
        Ok(product)
    }

    /// Runs `timed` with products going on. Also returns how many times longer they took than
    /// alone, if any began and ended meanwhile.
    pub fn beside<T>(&self, timed: impl FnOnce() -> Result<T>) -> Result<(T, Option<f64>)> {
        let over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let products = wccl::limits::spawn_in(scope, "products", || {
                let mut times = Vec::new();
                while !over.load(Ordering::Relaxed) {
                    times.push(self.run()?);
                }
                times.pop();
                anyhow::Ok(times)
            })?;
            let outcome = timed();
            over.store(true, Ordering::Relaxed);
            let times = products.join().expect("the products' thread does not panic")?;
            let mean = times.iter().sum::<f64>() / times.len() as f64;
            Ok((outcome?, (!times.is_empty()).then(|| mean / self.seconds_alone)))
        })
    }

    /// Returns the seconds that one product took.
    fn run(&self) -> Result<f64> {
        let (side, start) = (self.side, Instant::now());
        let matrix = |nth: u64| self.matrices.as_ptr() as u64 + nth * 4 * u64::from(side * side);
        let (left, right, result) = (matrix(0), matrix(1), matrix(2));
        let arguments = Arguments { left, right, result, side, depth: side.min(256) };
        // SAFETY: the kernel's own argument, with three matrices of this side in our buffer.
        unsafe {
            self.kernel.launch(&self.stream, Grid::new((side / TILE).pow(2), 256), &arguments)
        }?;
        self.stream.synchronize()?;
        Ok(start.elapsed().as_secs_f64())
    }
}
