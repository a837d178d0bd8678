//! A rank's device, streams and memory, which all cases and libraries share.

use super::script::{extent, steps};
use super::step::{Seat, Step};
use super::text;
use crate::matrix::{Case, Mode};
use std::sync::{Arc, Barrier};
use wccl::{Buffer, Device, Slice, SliceMut, Stream};

pub struct Bench {
    pub seat: Seat,
    pub device: Device,
    pub streams: Vec<Stream>,
    pub arena: Buffer<u8>,
    /// How much of an arena the cases in registered memory need.
    pub registered_bytes: usize,
    /// The arena as it was uploaded, and as it was downloaded.
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    ranks_here: Arc<Barrier>,
}

/// The bytes that the cases need in all, and in registered memory.
pub fn arena_bytes(cases: &[Case]) -> (usize, usize) {
    let bytes = |case: &Case| extent(&steps(case, Seat { rank: 0, size: case.ranks }, 0));
    let registers =
        |case: &&Case| matches!(case.mode, Mode::Registered | Mode::OneRegistered | Mode::Window);
    let registered = cases.iter().filter(registers).map(bytes).max().unwrap_or(0);
    (cases.iter().map(bytes).max().unwrap_or(0), registered.next_multiple_of(2 << 20))
}

impl Bench {
    pub fn new(
        seat: Seat,
        device: Device,
        (bytes, registered_bytes): (usize, usize),
        ranks_here: Arc<Barrier>,
    ) -> wccl::Result<Self> {
        let streams = device.used_streams(2)?;
        let arena = Buffer::zeroed(&device, bytes)?;
        let (before, after) = (vec![0; bytes], vec![0; bytes]);
        Ok(Self { seat, device, streams, arena, registered_bytes, before, after, ranks_here })
    }

    /// Waits for the other ranks of this process.
    ///
    /// Allocating, and another library's kernels, can wait for a kernel that spins on the same GPU.
    pub fn meet(&self) {
        self.ranks_here.wait();
    }

    /// Fills the arena at `base` for one round of the steps.
    pub fn upload(&mut self, base: *mut u8, steps: &[Step], round: u64) -> Result<(), String> {
        steps.iter().for_each(|step| step.fill(round, &mut self.before));
        let bytes = extent(steps);
        // SAFETY: every arena has room for the cases that use it, and no call is under way.
        let mut arena = unsafe { SliceMut::from_raw_parts(&self.device, base, bytes) };
        arena.copy_from(&self.before[..bytes]).map_err(text)
    }

    /// Waits for the streams, and reads the arena at `base`.
    pub fn download(&mut self, base: *mut u8, bytes: usize) -> Result<(), String> {
        self.streams.iter().try_for_each(Stream::synchronize).map_err(text)?;
        // SAFETY: every arena has room for the cases that use it, and no call is under way.
        let arena = unsafe { Slice::from_raw_parts(&self.device, base.cast_const(), bytes) };
        arena.copy_to(&mut self.after[..bytes]).map_err(text)
    }
}
