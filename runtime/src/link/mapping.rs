//! Host memory that other processes can map.
//!
//! It is an anonymous file, reached through its owner's `/proc/PID/fd`. So `/dev/shm` plays no
//! part, and nothing outlives the last process that uses it.

use std::{
    fs,
    ops::Range,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    process,
    ptr::null_mut,
};

use rustix::{
    fs::{MemfdFlags, ftruncate, memfd_create},
    mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap},
};

use crate::{
    Error, ErrorKind, Result,
    bootstrap::random,
    error::system_error,
    limits::{growing_files, taking_memory},
};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
/// A multiple of every page size.
const MAP_ALIGNMENT: usize = 64 << 10;

/// Zeroed pages, unmapped on drop.
pub(super) struct Mapping {
    base: usize,
    /// The part of the mapping that was asked for.
    wanted: Range<usize>,
}

impl Mapping {
    pub fn private(bytes: usize) -> Result<Self> {
        let base = taking_memory(bytes, || {
            // SAFETY: the kernel picks an unused address.
            Ok(unsafe { mmap_anonymous(null_mut(), bytes, READ_WRITE, MapFlags::PRIVATE) }?)
        });
        let base = base.map_err(|e| system_error(format_args!("cannot map {bytes} bytes"), e))?;
        Ok(Self { base: base as usize, wanted: 0..bytes })
    }

    fn of_file(file: impl AsFd, range: Range<usize>) -> Result<Self> {
        let skipped = range.start - range.start % MAP_ALIGNMENT;
        let (wanted, shared) = (range.start - skipped..range.end - skipped, MapFlags::SHARED);
        let base = taking_memory(wanted.end, || {
            // SAFETY: the kernel picks an unused address.
            Ok(unsafe { mmap(null_mut(), wanted.end, READ_WRITE, shared, file, skipped as _) }?)
        });
        let base = base.map_err(|error| {
            system_error(format_args!("cannot map {} bytes of shared memory", range.len()), error)
        })?;
        Ok(Self { base: base as usize, wanted })
    }

    pub fn start(&self) -> *mut u8 {
        (self.base + self.wanted.start) as *mut u8
    }

    pub fn bytes(&self) -> usize {
        self.wanted.len()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that nothing else owns.
        _ = unsafe { munmap(self.base as _, self.wanted.end) };
    }
}

/// A [`Mapping`] with the file that lets others share it.
pub(super) struct Segment {
    pub mapping: Mapping,
    file: OwnedFd,
    token: u64,
}

/// Where another process finds a [`Segment`].
#[derive(Clone, Copy, Debug)]
pub(super) struct SegmentName {
    pub pid: u32,
    pub descriptor: u32,
    /// Part of the file's name. In another PID namespace the numbers may lead to some other file.
    pub token: u64,
}

fn file_name(token: u64) -> String {
    format!("wccl-{token:016x}")
}

impl Segment {
    pub fn new(bytes: usize) -> Result<Self> {
        let failed =
            |e| system_error(format_args!("cannot create {bytes} bytes of shared memory"), e);
        let token = u64::from_le_bytes(random()?);
        let file = memfd_create(file_name(token), MemfdFlags::CLOEXEC);
        let file = file.map_err(|error| failed(error.into()))?;
        growing_files(|| Ok(ftruncate(&file, bytes as u64)?)).map_err(failed)?;
        Ok(Self { mapping: Mapping::of_file(&file, 0..bytes)?, file, token })
    }

    pub fn name(&self) -> SegmentName {
        let descriptor = self.file.as_raw_fd() as u32;
        SegmentName { pid: process::id(), descriptor, token: self.token }
    }
}

impl SegmentName {
    pub fn map(&self, range: Range<usize>, same_process: bool) -> Result<Mapping> {
        let owner = if same_process { "self".to_owned() } else { self.pid.to_string() };
        let path = format!("/proc/{owner}/fd/{}", self.descriptor);
        let failed = |error| system_error(format_args!("cannot open {path}"), error);
        let foreign = || {
            let message = format_args!("{path} is not the peer's: it has another PID namespace");
            Error::new(ErrorKind::System, message)
        };
        let target = fs::read_link(&path).map_err(failed)?;
        if !target.to_string_lossy().contains(&file_name(self.token)) {
            return Err(foreign());
        }
        let file = fs::File::options().read(true).write(true).open(&path).map_err(failed)?;
        if file.metadata().map_err(failed)?.len() < range.end as u64 {
            return Err(foreign());
        }
        Mapping::of_file(&file, range)
    }
}
