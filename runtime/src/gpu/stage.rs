//! Pinned memory for descriptors that do not fit in a kernel's arguments.
//!
//! Chunks are powers of two, cut from slabs and reused. A new slab is the one allocation that can
//! happen on the call path, and only once the first is all held by queued launches or live graphs.

use super::{Capture, Device, Memory, MemoryKind, context::Gpu, driver::abi::*, event::Event};
use crate::{Error, Result};
use std::sync::Arc;

const FIRST_SLAB: usize = 2 << 20;
const SMALLEST_CHUNK: usize = 4096;

enum Holder {
    Nobody,
    /// Handed out for an eager launch that has not been made yet.
    NextLaunch,
    /// An eager launch, until the chunk's event has passed.
    Launch,
    /// A graph, while it keeps a second reference.
    Graph(Arc<()>),
}

struct Chunk {
    host: usize,
    address: u64,
    bytes: usize,
    holder: Holder,
    launch_done: Event,
}

impl Chunk {
    /// Under ROCm 6, asking about an event breaks a capture on its stream, hence `may_ask`.
    fn is_free(&self, may_ask: bool) -> bool {
        match &self.holder {
            Holder::Nobody => true,
            Holder::NextLaunch => false,
            Holder::Launch => may_ask && self.launch_done.is_done().unwrap_or(false),
            Holder::Graph(token) => Arc::strong_count(token) == 1,
        }
    }
}

pub(super) struct Stage {
    gpu: &'static Gpu,
    chunks: Vec<Chunk>,
    slab: Memory,
    used: usize,
    full_slabs: Vec<Memory>,
    has_pending: bool,
}

impl Stage {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            gpu: device.require_gpu()?,
            chunks: Vec::with_capacity(FIRST_SLAB / SMALLEST_CHUNK),
            slab: device.allocate(MemoryKind::Pinned, FIRST_SLAB)?,
            used: 0,
            full_slabs: Vec::new(),
            has_pending: false,
        })
    }

    pub fn take(&mut self, bytes: usize, capture: Option<Capture>) -> Result<(&mut [u8], u64)> {
        let size = bytes.max(SMALLEST_CHUNK).checked_next_power_of_two();
        let size = size.ok_or_else(|| Error::invalid("the group is too large"))?;
        let fits = |chunk: &Chunk| chunk.bytes == size && chunk.is_free(capture.is_none());
        let index = self.chunks.iter().position(fits).map_or_else(|| self.cut(size), Ok)?;
        let chunk = &mut self.chunks[index];
        chunk.holder = match capture {
            Some(capture) => {
                let token = Arc::new(());
                capture.keep(token.clone())?;
                Holder::Graph(token)
            }
            None => Holder::NextLaunch,
        };
        self.has_pending |= capture.is_none();
        // SAFETY: a range of a slab that no launch reads and no other chunk covers.
        Ok((unsafe { std::slice::from_raw_parts_mut(chunk.host as *mut u8, bytes) }, chunk.address))
    }

    /// Gives what was taken to the eager launch just made on `stream`.
    pub fn launched(&mut self, stream: RawStream) -> Result<()> {
        self.pending().try_for_each(|chunk| {
            chunk.holder = Holder::Launch;
            chunk.launch_done.record(stream)
        })
    }

    /// Takes back what no launch came for.
    pub fn cancel(&mut self) {
        self.pending().for_each(|chunk| chunk.holder = Holder::Nobody);
    }

    fn pending(&mut self) -> impl Iterator<Item = &mut Chunk> {
        let count = if std::mem::take(&mut self.has_pending) { self.chunks.len() } else { 0 };
        self.chunks[..count].iter_mut().filter(|chunk| matches!(chunk.holder, Holder::NextLaunch))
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
            launch_done: Event::new(self.gpu)?,
        });
        self.used += bytes;
        Ok(self.chunks.len() - 1)
    }
}
