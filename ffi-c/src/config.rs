//! The settings of a communicator.

use std::{ffi::c_char, time::Duration};

use wccl::{
    Algorithm, Backend, Cancel, Channel, Compression, Config, Error, LogLevel, Result, Transport,
};
use wccl_boundary::argument::{growing, reference, text};

use crate::{codes::*, handle::*, result::*};

/// Lets another thread give up joining, splitting, shrinking or growing.
pub struct wccl_cancel(Cancel);

/// Start from WCCL_CONFIG_INIT. A field left zero comes from the environment, or else is chosen by
/// wccl. Later versions add fields at the end. Wherever a config is taken, NULL means all zeros.
#[derive(Default)]
#[repr(C)]
pub struct wccl_config {
    /// sizeof(wccl_config) where the caller was compiled.
    pub size: usize,
    /// Counts when no device is given (WCCL_BACKEND).
    pub backend: wccl_backend,
    /// The link to use to every peer (WCCL_TRANSPORT).
    pub transport: wccl_transport,
    /// The algorithm for reductions (WCCL_ALGO).
    pub algorithm: wccl_algorithm,
    /// Whether a warp or a block owns a channel (WCCL_CHANNEL).
    pub channel: wccl_channel,
    /// Blocks per launch (WCCL_BLOCKS).
    pub blocks: u32,
    /// Threads per block (WCCL_THREADS).
    pub threads: u32,
    /// The unroll factor (WCCL_UNROLL).
    pub unroll: u32,
    /// How much the whole process logs from now on (WCCL_LOG).
    pub log: wccl_log_level,
    /// Seconds that a call, or joining, may wait for a live peer (WCCL_TIMEOUT).
    pub timeout: f64,
    /// What ranks that join by address prove to each other (WCCL_SECRET).
    pub secret: *const c_char,
    /// Traces the kernels into this file, for Perfetto (WCCL_TRACE_FILE).
    pub trace_file: *const c_char,
    pub cancel: *const wccl_cancel,
    /// Whether long calls in a graph register their buffers (WCCL_GRAPH_REGISTER).
    pub graph_register: wccl_switch,
    /// How long sums cross slow links. All ranks must agree (WCCL_COMPRESS).
    pub compress: wccl_compression,
}

/// The size of the first version, which every caller has at least.
const FIRST_SIZE: usize = std::mem::offset_of!(wccl_config, cancel) + size_of::<usize>();

pub(crate) unsafe fn read_config(pointer: *const wccl_config) -> Result<Config> {
    // SAFETY: every version starts with its size, and takes any bits.
    let Some(raw) = (unsafe { growing("config", pointer, FIRST_SIZE) })? else {
        return Config::default().resolved();
    };
    let number = |value: u32| (value != 0).then_some(value);
    let timeout = Duration::try_from_secs_f64(raw.timeout)
        .map_err(|_| Error::invalid(format_args!("config.timeout {} is no time", raw.timeout)))?;
    let mut config = Config::default();
    config.backend = choice("config.backend", raw.backend, Backend::ALL)?;
    config.transport = choice("config.transport", raw.transport, Transport::ALL)?;
    config.algorithm = choice("config.algorithm", raw.algorithm, Algorithm::ALL)?;
    config.compress = choice("config.compress", raw.compress, Compression::ALL)?;
    config.channel = choice("config.channel", raw.channel, Channel::ALL)?;
    config.log = choice("config.log", raw.log, LogLevel::ALL)?;
    config.graph_register = choice("config.graph_register", raw.graph_register, &[false, true])?;
    config.blocks = number(raw.blocks);
    config.threads = number(raw.threads);
    config.unroll = number(raw.unroll);
    config.timeout = (!timeout.is_zero()).then_some(timeout);
    // SAFETY: the caller's pointers.
    unsafe {
        if !raw.secret.is_null() {
            config.secret = Some(text("config.secret", raw.secret)?.into());
        }
        if !raw.trace_file.is_null() {
            config.trace_file = Some(text("config.trace_file", raw.trace_file)?.into());
        }
        config.cancel = raw.cancel.as_ref().map(|cancel| cancel.0.clone());
    }
    config.resolved()
}

/// Makes a switch to put in a config.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_cancel_create(cancel: *mut *mut wccl_cancel) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { create("cancel", cancel, || Ok(wccl_cancel(Cancel::default()))) }
}

/// Makes the joins that were given this switch fail with WCCL_ABORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_cancel_trigger(cancel: *const wccl_cancel) -> wccl_result {
    // SAFETY: the caller's pointer.
    entry(|| unsafe { reference("cancel", cancel) }.map(|cancel| cancel.0.cancel()))
}

/// NULL is allowed, here and in every other destroy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_cancel_destroy(cancel: *mut wccl_cancel) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { destroy(cancel) }
}
