//! How the drop-ins tell `wccl run` what they have served. They count in memory that it shares with
//! them, so a process that is killed has counted too.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsRawFd, FromRawFd},
        unix::fs::FileExt,
    },
    sync::{
        OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

/// Holds the path of the memory. It is no setting, and so does not begin with `WCCL_`.
pub const VARIABLE: &str = "WCCLRUN_TALLY";
/// A process that outlives `wccl run` may find another's file at that path.
const MAGIC: [u8; 16] = *b"wccl run tally 1";

#[repr(C)]
pub struct Tally {
    magic: [u8; 16],
    claimed: AtomicUsize,
    counters: [Counter; 1023],
}

/// One communicator's. Ranks would slow each other if they shared a cache line.
#[repr(C, align(64))]
pub struct Counter {
    calls: AtomicU64,
    bytes: AtomicU64,
}

impl Tally {
    /// With the value of [`VARIABLE`], which holds for as long as this process lives.
    pub fn create() -> io::Result<(&'static Self, String)> {
        // SAFETY: the name ends with a zero, and a new descriptor has no other owner.
        let file = unsafe {
            match libc::memfd_create(c"wccl-run".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(size_of::<Self>() as u64)?;
        file.write_all_at(&MAGIC, 0)?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        Ok((Self::map(Box::leak(Box::new(file)))?, path))
    }

    fn map(file: &File) -> io::Result<&'static Self> {
        let (bytes, access) = (size_of::<Self>(), libc::PROT_READ | libc::PROT_WRITE);
        if file.metadata()?.len() != bytes as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the file is that long and stays mapped. Any bits make a tally.
        let tally = unsafe {
            match libc::mmap(0 as _, bytes, access, libc::MAP_SHARED, file.as_raw_fd(), 0) {
                libc::MAP_FAILED => return Err(io::Error::last_os_error()),
                address => &*address.cast::<Self>(),
            }
        };
        if tally.magic == MAGIC { Ok(tally) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    /// The calls of all ranks, and their bytes.
    pub fn totals(&self) -> (u64, u64) {
        let sum = |of: fn(&Counter) -> &AtomicU64| {
            self.counters.iter().map(|counter| of(counter).load(Relaxed)).sum()
        };
        (sum(|counter| &counter.calls), sum(|counter| &counter.bytes))
    }
}

impl Counter {
    /// `None` unless `wccl run` has started this process, or an ancestor on this host.
    pub fn claim() -> Option<&'static Self> {
        static TALLY: OnceLock<Option<&Tally>> = OnceLock::new();
        let tally = (*TALLY.get_or_init(|| {
            let path = std::env::var_os(VARIABLE)?;
            Tally::map(&File::options().read(true).write(true).open(path).ok()?).ok()
        }))?;
        Some(&tally.counters[tally.claimed.fetch_add(1, Relaxed) % tally.counters.len()])
    }

    #[inline]
    pub fn add(&self, bytes: usize) {
        self.calls.fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}
