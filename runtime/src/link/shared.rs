//! Memory that peers on the same host may map, on the host or on a GPU.

use std::{
    ops::Range,
    sync::{Arc, Mutex, Weak},
};

use super::mapping::{Mapping, Segment, SegmentName};
use crate::{
    Device, Error, ErrorKind, Result,
    bootstrap::wire::{Reader, Writer, malformed},
    gpu::{IpcHandle, Memory, MemoryKind},
    sync::lock,
};

/// Every block of this process, with its addresses.
static BLOCKS: Mutex<Vec<(Range<u64>, Weak<Block>)>> = Mutex::new(Vec::new());

/// A zeroed allocation that is safe for peers to write.
pub(super) enum Block {
    Host(Segment),
    Gpu(Memory),
}

impl Block {
    pub fn new(device: &Device, bytes: usize) -> Result<Arc<Self>> {
        let block = Arc::new(match device.is_cpu() {
            true => Self::Host(Segment::new(bytes)?),
            false => Self::Gpu(device.allocate(MemoryKind::Shareable, bytes)?),
        });
        let mut blocks = lock(&BLOCKS);
        blocks.retain(|(_, block)| block.strong_count() > 0);
        blocks.push((block.start()..block.start() + bytes as u64, Arc::downgrade(&block)));
        drop(blocks);
        Ok(block)
    }

    /// The block that holds all of `range`.
    pub fn holding(range: &Range<u64>) -> Option<Arc<Self>> {
        let blocks = lock(&BLOCKS);
        let mut around = blocks.iter().filter(|(whole, _)| contains(whole, range));
        around.find_map(|(_, block)| block.upgrade())
    }

    pub fn is_host(&self) -> bool {
        matches!(self, Self::Host(_))
    }

    pub fn start(&self) -> u64 {
        match self {
            Self::Host(segment) => segment.mapping.start() as u64,
            Self::Gpu(memory) => memory.address(),
        }
    }

    /// Its first `bytes` as `device` addresses them. The result keeps the block alive.
    pub fn view(self: &Arc<Self>, device: &Device, bytes: usize) -> Result<Memory> {
        match **self {
            // SAFETY: the block owns the mapping.
            Self::Host(_) => unsafe {
                device.register_host(self.start() as _, bytes, self.clone())
            },
            Self::Gpu(_) => Ok(Memory::within(self.start(), bytes, self.clone())),
        }
    }

    pub fn ticket(&self, device: &Device) -> Ticket {
        match self {
            Self::Host(segment) => Ticket::Host(segment.name()),
            Self::Gpu(memory) => {
                let (start, bytes) = (memory.address(), memory.bytes());
                Ticket::Gpu { start, bytes, handle: device.export(start) }
            }
        }
    }
}

pub(super) fn contains(whole: &Range<u64>, part: &Range<u64>) -> bool {
    whole.start <= part.start && part.end <= whole.end
}

/// Hands `mapping` over to `device`.
pub(super) fn adopt(device: &Device, mapping: Mapping) -> Result<Memory> {
    // SAFETY: the owner is the mapping itself.
    unsafe { device.register_host(mapping.start(), mapping.bytes(), Arc::new(mapping)) }
}

/// What a peer needs to map an allocation.
pub(super) enum Ticket {
    Host(SegmentName),
    /// Without a handle it still serves the threads of the same process.
    Gpu {
        start: u64,
        bytes: usize,
        handle: Result<IpcHandle>,
    },
}

impl Ticket {
    /// Maps the allocation for `device`. Returns what keeps it mapped, and the address of `range`.
    pub fn open(
        &self,
        device: &Device,
        range: Range<usize>,
        same_process: bool,
    ) -> Result<(Memory, u64)> {
        let (memory, skipped) = match self {
            Self::Host(name) => (adopt(device, name.map(range, same_process)?)?, 0),
            Self::Gpu { bytes, .. } if range.end > *bytes => return Err(malformed()),
            // Holding the peer's block lets it close while our kernels still send it credits.
            &Self::Gpu { start, bytes, .. } if same_process => {
                let gone = || Error::new(ErrorKind::Remote, "the peer has freed its memory");
                let block = Block::holding(&(start..start + bytes as u64)).ok_or_else(gone)?;
                (block.view(device, bytes)?, range.start)
            }
            Self::Gpu { bytes, handle, .. } => {
                (device.import(&handle.clone()?, *bytes)?, range.start)
            }
        };
        let address = memory.address() + skipped as u64;
        Ok((memory, address))
    }

    pub fn write(&self, writer: &mut Writer) {
        match self {
            Self::Host(name) => writer.u8(0).u32(name.pid).u32(name.descriptor).u64(name.token),
            Self::Gpu { start, bytes, handle: Ok(handle) } => {
                writer.u8(1).u64(*start).u64(*bytes as u64).raw(&handle.0)
            }
            Self::Gpu { start, bytes, handle: Err(error) } => {
                writer.u8(2).u64(*start).u64(*bytes as u64).error(error)
            }
        };
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let kind = reader.u8()?;
        if kind == 0 {
            let (pid, descriptor, token) = (reader.u32()?, reader.u32()?, reader.u64()?);
            return Ok(Self::Host(SegmentName { pid, descriptor, token }));
        }
        let (start, bytes) = (reader.u64()?, reader.u64()? as usize);
        let handle = match kind {
            1 => Ok(IpcHandle(reader.array()?)),
            _ => Err(reader.error()?),
        };
        Ok(Self::Gpu { start, bytes, handle })
    }
}
