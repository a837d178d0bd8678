//! Device buffers, and the parts of them and of Go slices that calls use.

use std::{any::Any, sync::Arc};

use wccl::{DataType, Span};
use wccl_boundary::span;

use crate::{
    closable::Closable,
    device::Device,
    failure::{Result, unsigned},
};

/// Keeps what a call uses alive, should another goroutine close it meanwhile.
pub type Held = Vec<Arc<dyn Any + Send + Sync>>;

#[derive(uniffi::Object)]
pub struct Memory {
    device: wccl::Device,
    address: u64,
    /// Holds nothing if the memory is borrowed.
    owner: Closable<Option<wccl::Buffer<u8>>>,
}

/// Elements that lie within `memory`. With none, they are a Go slice that is pinned for the call.
#[derive(uniffi::Record)]
pub struct Region {
    memory: Option<Arc<Memory>>,
    address: u64,
    count: u64,
}

impl Region {
    pub fn span(&self, held: &mut Held) -> wccl::Result<Span> {
        let mut device = wccl::Device::cpu();
        if let Some(memory) = &self.memory {
            held.push(memory.owner.get()?);
            device = memory.device.clone();
        }
        Ok(Span { device, address: self.address as usize, len: self.count as usize })
    }
}

#[uniffi::export]
fn allocate(device: Device, data_type: DataType, count: i64, shareable: bool) -> Result<Memory> {
    let device = device.open()?;
    let buffer = span::allocate(&device, data_type, unsigned("the length", count)?, shareable)?;
    Ok(Memory::new(device, buffer.as_ptr() as u64, Some(buffer)))
}

#[uniffi::export]
fn borrow_memory(device: Device, address: u64) -> Result<Memory> {
    Ok(Memory::new(device.open()?, address, None))
}

impl Memory {
    fn new(device: wccl::Device, address: u64, buffer: Option<wccl::Buffer<u8>>) -> Self {
        Self { device, address, owner: Closable::new("the buffer", buffer) }
    }
}

#[uniffi::export]
impl Memory {
    fn device(&self) -> Device {
        (&self.device).into()
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn close(&self) {
        self.owner.close();
    }
}

#[uniffi::export]
fn copy_now(data_type: DataType, from: Region, to: Region) -> Result<()> {
    let held = &mut Held::new();
    // SAFETY: the Go module checked the bounds and the type, and the memory is held or pinned.
    Ok(unsafe { span::copy(None, data_type, from.span(held)?, to.span(held)?) }?)
}
