//! Pinned memory for descriptors that do not fit in a kernel's arguments.
//!
//! Chunks are powers of two, cut from slabs and reused. A new slab is the one allocation that can
//! happen on the call path, and only once the first is all held by queued launches or live graphs.

use super::{
    Capture, Device, Launches, Memory, MemoryKind, context::Gpu, driver::abi::*, event::Event,
};
use crate::{Error, Result};
use std::sync::Arc;

const FIRST_SLAB: usize = 2 << 20;
const SMALLEST_CHUNK: usize = 4096;

enum Holder {
    Nobody,
    /// The eager launch with this number, until it is known to be over.
    Launch(u64),
    /// A graph, while it keeps a second reference.
    Graph(Arc<()>),
}

struct Chunk {
    host: usize,
    address: u64,
    bytes: usize,
    holder: Holder,
    /// Passes when the launches before the holder are over. On ROCm 6 only a launch's own two
    /// events can be asked about without breaking a capture, and the order has that of its end.
    launch_begun: Event,
}

pub(super) struct Stage {
    gpu: &'static Gpu,
    chunks: Vec<Chunk>,
    slab: Memory,
    used: usize,
    full_slabs: Vec<Memory>,
    /// How many eager launches have had a chunk, and how many of those are known to be over.
    launches: u64,
    over: u64,
}

/// Memory for one launch to read.
pub(super) struct Staged<'a> {
    pub host: &'a mut [u8],
    pub address: u64,
    /// An eager launch must record it before it begins.
    pub begun: Option<RawEvent>,
}

impl Stage {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            gpu: device.require_gpu()?,
            chunks: Vec::with_capacity(FIRST_SLAB / SMALLEST_CHUNK),
            slab: device.allocate(MemoryKind::Pinned, FIRST_SLAB)?,
            used: 0,
            full_slabs: Vec::new(),
            launches: 0,
            over: 0,
        })
    }

    pub fn take(
        &mut self,
        bytes: usize,
        capture: Option<Capture>,
        earlier: &Launches,
    ) -> Result<Staged<'_>> {
        let size = bytes.max(SMALLEST_CHUNK).checked_next_power_of_two();
        let size = size.ok_or_else(|| Error::invalid("the group is too large"))?;
        if self.find(size).is_none() {
            self.catch_up(earlier)?;
        }
        let index = self.find(size).map_or_else(|| self.cut(size), Ok)?;
        let chunk = &mut self.chunks[index];
        chunk.holder = match capture {
            Some(capture) => {
                let token = Arc::new(());
                capture.keep(token.clone())?;
                Holder::Graph(token)
            }
            None => {
                self.launches += 1;
                Holder::Launch(self.launches - 1)
            }
        };
        Ok(Staged {
            // SAFETY: a range of a slab that no launch reads and no other chunk covers.
            host: unsafe { std::slice::from_raw_parts_mut(chunk.host as *mut u8, bytes) },
            address: chunk.address,
            begun: capture.is_none().then_some(chunk.launch_begun.raw),
        })
    }

    /// Takes back the chunk of an eager launch that was not made.
    pub fn cancel(&mut self, begun: RawEvent) {
        let chunk = self.chunks.iter_mut().find(|chunk| chunk.launch_begun.raw == begun);
        chunk.into_iter().for_each(|chunk| chunk.holder = Holder::Nobody);
    }

    fn find(&self, bytes: usize) -> Option<usize> {
        let is_free = |chunk: &Chunk| match &chunk.holder {
            Holder::Nobody => true,
            Holder::Launch(number) => *number < self.over,
            Holder::Graph(token) => Arc::strong_count(token) == 1,
        };
        self.chunks.iter().position(|chunk| chunk.bytes == bytes && is_free(chunk))
    }

    fn catch_up(&mut self, earlier: &Launches) -> Result<()> {
        if earlier.are_done()? {
            self.over = self.launches;
        }
        for chunk in &self.chunks {
            if let Holder::Launch(number) = chunk.holder
                && number > self.over
                && chunk.launch_begun.is_done()?
            {
                self.over = number;
            }
        }
        Ok(())
    }

    fn cut(&mut self, bytes: usize) -> Result<usize> {
        if self.slab.bytes() - self.used < bytes {
            let size = bytes.max(2 * self.slab.bytes());
            let slab = Device { gpu: Some(self.gpu) }.allocate(MemoryKind::Pinned, size)?;
            self.full_slabs.push(std::mem::replace(&mut self.slab, slab));
            self.used = 0;
        }
        self.chunks.push(Chunk {
            host: self.slab.host_pointer().expect("pinned memory is on the host") as usize
                + self.used,
            address: self.slab.address() + self.used as u64,
            bytes,
            holder: Holder::Nobody,
            launch_begun: Event::new(self.gpu)?,
        });
        self.used += bytes;
        Ok(self.chunks.len() - 1)
    }
}
