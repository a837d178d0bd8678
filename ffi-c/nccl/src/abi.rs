//! The structures that cross the ABI. They grow with NCCL's version, so each starts with its size.

use std::ffi::{c_char, c_int, c_uint, c_void};

use wccl::{Error, Result};

/// The NCCL release whose symbols we export.
pub(crate) const VERSION: c_int = 23203;
/// An integer field that the caller left alone.
pub(crate) const UNSET: c_int = c_int::MIN;
const MAGIC: c_uint = 0xcafe_beef;

pub(crate) type In = *const c_void;
pub(crate) type Out = *mut c_void;
pub(crate) type RawStream = *mut c_void;
// `nccl.h` is generated from our exports, and has a type of its own for each of these.
pub(crate) type Window = *mut c_void;
pub(crate) type RawType = c_int;
pub(crate) type RawOp = c_int;
pub(crate) type Residence = c_int;
pub(crate) type SimInfo = c_void;
pub(crate) type Statistic = c_int;

/// `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawId(pub(crate) [u8; 128]);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Header {
    pub(crate) size: usize,
    magic: c_uint,
    version: c_uint,
}

/// The start of `ncclConfig_t`. The rest tunes parts that wccl does not have.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawConfig {
    header: Header,
    pub(crate) blocking: c_int,
    cluster_size: c_int,
    pub(crate) min_blocks: c_int,
    pub(crate) max_blocks: c_int,
}

/// `ncclCollConfig_t`. All but the event are hints.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct CallConfig {
    header: Header,
    extensions: In,
    resources: [c_int; 4],
    algorithms: *const c_char,
    policies: [c_int; 2],
    profiler_tag: u64,
    pub(crate) launch_event: In,
}

/// The start of `ncclEncryptionConfig_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct EncryptionConfig {
    header: Header,
    pub(crate) mode: c_int,
}

/// The start of `ncclCommProperties_t`. The rest lists features of the device API.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Properties {
    pub(crate) header: Header,
    pub(crate) rank: c_int,
    pub(crate) size: c_int,
    pub(crate) device: c_int,
    pub(crate) nvml_device: c_int,
}

/// `ncclTeam_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Team {
    pub(crate) size: c_int,
    pub(crate) rank: c_int,
    pub(crate) stride: c_int,
}

impl Default for RawConfig {
    fn default() -> Self {
        let header = Header::default();
        Self { header, blocking: UNSET, cluster_size: UNSET, min_blocks: UNSET, max_blocks: UNSET }
    }
}

/// Reads as much of a structure as the caller's version has. The rest keeps its default.
///
/// # Safety
/// `T` is one of this file's structures with a header, and `pointer` is null or one of any version.
pub(crate) unsafe fn read<T: Default>(name: &str, pointer: *const T) -> Result<T> {
    let mut value = T::default();
    // SAFETY: every version starts with the header.
    let Some(header) = (unsafe { pointer.cast::<Header>().as_ref() }) else { return Ok(value) };
    if header.magic != MAGIC || header.size < size_of::<Header>() {
        return Err(Error::invalid(format_args!("{name} was not set up by its NCCL initializer")));
    }
    let bytes = header.size.min(size_of::<T>());
    // SAFETY: both have that many bytes, and any bits make a valid `T`.
    unsafe { pointer.cast::<u8>().copy_to_nonoverlapping((&raw mut value).cast(), bytes) };
    Ok(value)
}
