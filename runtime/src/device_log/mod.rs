//! The host's end of `wccl::WaveLog` in `<wccl/device.h>`, which describes the layout.

mod format;
mod record;
mod tracer;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

pub use record::{Entry, Record};
pub(crate) use tracer::Tracer;

use crate::gpu::{Memory, MemoryKind};
use crate::{Device, Error, ErrorKind, Result};

const ALIGNMENT: usize = 1024;
const LINE: usize = 64;
const WRITTEN: usize = 0;
const DROPPED: usize = 4;
const READ: usize = LINE;

const RING_BYTES: std::ops::RangeInclusive<usize> = 64..=1 << 30;
const MOST_WARPS: usize = 1 << 24;

/// Rings in pinned host memory that kernels print and trace into, one for each warp.
///
/// Give [`handle`](Self::handle) to a kernel as its `wccl::WaveLog`, and [`read`](Self::read) at
/// any time. Keep the log until the kernel has ended.
pub struct DeviceLog {
    memory: Memory,
    /// Bytes from the start of the memory to where the handle points.
    skipped: usize,
    ring_words: usize,
    /// For each ring, the count of dropped records that has been reported.
    reported: Vec<u32>,
    clock_khz: u32,
}

impl DeviceLog {
    /// Makes rings for the first `warps` warps of a grid. Both sizes are rounded up to a power of
    /// two. A record takes 24 bytes, its format, and 16 for each number.
    pub fn new(device: &Device, warps: usize, bytes_per_warp: usize) -> Result<Self> {
        if !(1..=MOST_WARPS).contains(&warps) {
            return Err(Error::invalid(format!("warps is {warps}: expected 1 to {MOST_WARPS}")));
        }
        if !RING_BYTES.contains(&bytes_per_warp) {
            let (least, most) = RING_BYTES.into_inner();
            let message = format!("bytes_per_warp is {bytes_per_warp}: expected {least} to {most}");
            return Err(Error::invalid(message));
        }
        let Some(info) = device.info() else {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "a device log needs a GPU, not the CPU",
            ));
        };
        let (rings, ring_bytes) = (warps.next_power_of_two(), bytes_per_warp.next_power_of_two());
        let bytes = ALIGNMENT + LINE + rings * (2 * LINE + ring_bytes);
        let memory = device.allocate(MemoryKind::Pinned, bytes)?;
        Ok(Self {
            skipped: memory.address().wrapping_neg() as usize % ALIGNMENT,
            memory,
            ring_words: ring_bytes / 8,
            reported: vec![0; rings],
            clock_khz: info.clock_khz,
        })
    }

    /// The value of a kernel's `wccl::WaveLog`.
    pub fn handle(&self) -> u64 {
        let sizes = 32 * self.reported.len().ilog2() + self.ring_words.ilog2();
        self.memory.address() + self.skipped as u64 + u64::from(sizes)
    }

    /// Takes what was written since the last read, warp by warp. It calls no GPU runtime, so it
    /// works while a kernel is stuck.
    pub fn read(&mut self) -> Vec<Record> {
        let (mut records, rings) = (Vec::new(), self.reported.len());
        for warp in 0..rings {
            let counters = LINE + warp * (2 * LINE + 8 * self.ring_words);
            let written = self.at::<AtomicU32>(counters + WRITTEN).load(Ordering::Acquire);
            let read = self.at::<AtomicU32>(counters + READ);
            let first = read.load(Ordering::Relaxed);
            if written != first {
                let count = self.ring_words.min(written.wrapping_sub(first) as usize);
                let word = |index| {
                    let offset = 2 * LINE + 8 * ((first as usize + index) % self.ring_words);
                    self.at::<AtomicU64>(counters + offset).load(Ordering::Relaxed)
                };
                let words: Vec<u64> = (0..count).map(word).collect();
                read.store(written, Ordering::Release);
                record::parse(&words, warp, self.clock_khz, &mut records);
            }
            let dropped = self.at::<AtomicU32>(counters + DROPPED).load(Ordering::Relaxed);
            let count = dropped.wrapping_sub(std::mem::replace(&mut self.reported[warp], dropped));
            if count > 0 {
                records.push(Record { warp, entry: Entry::Dropped { count } });
            }
        }
        if self.at::<AtomicU32>(0).swap(0, Ordering::Relaxed) != 0 {
            records.push(Record { warp: rings, entry: Entry::NoRing });
        }
        records
    }

    /// [`Self::read`] as text: what was printed, and a line for everything else.
    pub fn read_text(&mut self) -> String {
        let text = |record: Record| match record.entry {
            Entry::Text { text, .. } => text,
            _ => format!("{record}\n"),
        };
        self.read().into_iter().map(text).collect()
    }

    /// `T` is an atomic integer.
    fn at<T>(&self, offset: usize) -> &T {
        let start = self.memory.host_pointer().expect("pinned memory is the host's");
        assert!(self.skipped + offset + size_of::<T>() <= self.memory.bytes());
        // SAFETY: in bounds and aligned, and the host touches it only through atomics.
        unsafe { &*start.add(self.skipped + offset).cast() }
    }
}

impl std::fmt::Debug for DeviceLog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "DeviceLog of {} rings of {} bytes", self.reported.len(), 8 * self.ring_words)
    }
}
