//! Becoming a rank, and ceasing to be one.

use std::{
    ffi::{c_char, c_int},
    ptr::null_mut,
};

use wccl::{Communicator, Config, Device, Error, ErrorKind, Launcher, Result, Transport, UniqueId};
use wccl_boundary::argument::{null, ranks, reference, slice, text, unsigned};

use crate::{codes::*, config::*, device::*, handle::*, result::*};

/// One rank. On a GPU its calls run in the order in which they are made, on whatever streams. On
/// the CPU, calls from several threads progress together. After the first failure every call
/// returns that error.
pub struct wccl_comm(Communicator);

/// Where ranks meet, with a secret. One rank makes it and gives the bytes to the others.
#[repr(C)]
pub struct wccl_unique_id {
    pub bytes: [u8; 128],
}

/// This process's place in a job of mpirun, srun or torchrun.
#[repr(C)]
pub struct wccl_launcher {
    pub rank: c_int,
    pub size: c_int,
    /// The rank among those on this host, which usually picks the GPU.
    pub local_rank: c_int,
}

/// The color of a rank that joins no part of a split.
pub const WCCL_NO_COLOR: c_int = -1;

#[inline]
pub(crate) unsafe fn communicator<'a>(comm: *const wccl_comm) -> Result<&'a Communicator> {
    // SAFETY: the caller's handle.
    unsafe { reference("comm", comm) }.map(|comm| &comm.0)
}

/// What all ways to join share.
unsafe fn join(
    device: *const wccl_device,
    config: *const wccl_config,
    comm: *mut *mut wccl_comm,
    join: impl FnOnce(&Device, &Config) -> Result<Communicator>,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        create("comm", comm, || {
            let config = read_config(config)?;
            let device =
                if device.is_null() { Device::current(config.backend)? } else { open(device)? };
            join(&device, &config).map(wccl_comm)
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_unique_id_create(id: *mut wccl_unique_id) -> wccl_result {
    // SAFETY: the caller's pointer.
    unsafe { answer("id", id, || Ok(wccl_unique_id { bytes: UniqueId::new()?.to_bytes() })) }
}

/// Fails with WCCL_INVALID_USAGE if no launcher started this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_launcher_detect(launcher: *mut wccl_launcher) -> wccl_result {
    let detect = || match Launcher::detect()? {
        Some(Launcher { rank, size, local_rank, .. }) => {
            Ok(wccl_launcher { rank: rank as _, size: size as _, local_rank: local_rank as _ })
        }
        None => Err(Error::new(ErrorKind::InvalidUsage, "no launcher started this process")),
    };
    // SAFETY: the caller's pointer.
    unsafe { answer("launcher", launcher, detect) }
}

/// Joins the ranks that were given the same id. Returns once all `size` have.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_join(
    id: *const wccl_unique_id,
    rank: c_int,
    size: c_int,
    device: *const wccl_device,
    config: *const wccl_config,
    comm: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        join(device, config, comm, |device, config| {
            let id = UniqueId::from_bytes(&reference("id", id)?.bytes)?;
            Communicator::join(
                &id,
                unsigned("rank", rank)?,
                unsigned("size", size)?,
                device,
                config,
            )
        })
    }
}

/// Joins at "host:port", where rank 0 listens. Ranks may start in any order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_connect(
    address: *const c_char,
    rank: c_int,
    size: c_int,
    device: *const wccl_device,
    config: *const wccl_config,
    comm: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        join(device, config, comm, |device, config| {
            let (rank, size) = (unsigned("rank", rank)?, unsigned("size", size)?);
            Communicator::connect(text("address", address)?, rank, size, device, config)
        })
    }
}

/// Joins with the rank, size and address that mpirun, srun or torchrun has set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_from_env(
    device: *const wccl_device,
    config: *const wccl_config,
    comm: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { join(device, config, comm, Communicator::from_env) }
}

/// Makes a rank in this process for each of `size` devices. A device may come more than once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_local(
    devices: *const wccl_device,
    size: c_int,
    config: *const wccl_config,
    comms: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: both arrays have `size` entries.
    entry(|| unsafe {
        let devices = slice("devices", devices, unsigned("size", size)?)?;
        if comms.is_null() {
            return Err(null("comms"));
        }
        (0..devices.len()).for_each(|rank| comms.add(rank).write(null_mut()));
        let devices = devices.iter().map(|device| open(device)).collect::<Result<Vec<_>>>()?;
        for rank in Communicator::local(&devices, &read_config(config)?)? {
            comms.add(rank.rank()).write(Box::into_raw(Box::new(wccl_comm(rank))));
        }
        Ok(())
    })
}

/// Every rank calls this, each on its own thread. Those with one color form a communicator, in the
/// order of `key` and then of rank. With WCCL_NO_COLOR, `part` becomes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_split(
    comm: *const wccl_comm,
    color: c_int,
    key: c_int,
    config: *const wccl_config,
    part: *mut *mut wccl_comm,
) -> wccl_result {
    let color = (color != WCCL_NO_COLOR).then_some(color as u32);
    // SAFETY: the caller's pointers.
    unsafe {
        create_or_null("part", part, || {
            Ok(communicator(comm)?.split(color, key, &read_config(config)?)?.map(wccl_comm))
        })
    }
}

/// Every rank that is not excluded calls this, and they form a communicator in their old order. It
/// works after a failure or an abort too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_shrink(
    comm: *const wccl_comm,
    excluded: *const c_int,
    count: usize,
    config: *const wccl_config,
    rest: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        create("rest", rest, || {
            let excluded = ranks("excluded", excluded, count)?;
            communicator(comm)?.shrink(&excluded, &read_config(config)?).map(wccl_comm)
        })
    }
}

/// Every rank calls this and keeps its number in a communicator of `size` ranks. At least one has a
/// new id, and the others may pass NULL. The newcomers give that id to wccl_comm_join, as the ranks
/// that follow. `comm` stays usable. After a failure, shrink it first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_grow(
    comm: *const wccl_comm,
    id: *const wccl_unique_id,
    size: c_int,
    config: *const wccl_config,
    grown: *mut *mut wccl_comm,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe {
        create("grown", grown, || {
            let id = id.as_ref().map(|id| UniqueId::from_bytes(&id.bytes)).transpose()?;
            let (size, config) = (unsigned("size", size)?, read_config(config)?);
            communicator(comm)?.grow(id.as_ref(), size, &config).map(wccl_comm)
        })
    }
}

/// This rank's number, or -1 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_rank(comm: *const wccl_comm) -> c_int {
    // SAFETY: the caller's handle.
    unsafe { comm.as_ref() }.map_or(-1, |comm| comm.0.rank() as c_int)
}

/// The number of ranks, or 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_size(comm: *const wccl_comm) -> c_int {
    // SAFETY: the caller's handle.
    unsafe { comm.as_ref() }.map_or(0, |comm| comm.0.size() as c_int)
}

/// Where this rank's buffers live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_device(
    comm: *const wccl_comm,
    device: *mut wccl_device,
) -> wccl_result {
    // SAFETY: the caller's pointers.
    unsafe { answer("device", device, || Ok(communicator(comm)?.device().into())) }
}

/// The link to another rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_transport(
    comm: *const wccl_comm,
    peer: c_int,
    transport: *mut wccl_transport,
) -> wccl_result {
    let code = |comm: &Communicator| match comm.transport(peer as usize) {
        Some(link) => Ok(choice_code(link, Transport::ALL)),
        None => Err(Error::invalid(format_args!("peer {peer} is no other rank"))),
    };
    // SAFETY: the caller's pointers.
    unsafe { answer("transport", transport, || code(communicator(comm)?)) }
}

/// The first failure, if there has been one. It does not wait for calls under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_status(comm: *const wccl_comm) -> wccl_result {
    // SAFETY: the caller's handle.
    entry(|| unsafe { communicator(comm) }?.status())
}

/// Waits for every call made so far, replayed ones too, and tells whether all succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_synchronize(comm: *const wccl_comm) -> wccl_result {
    // SAFETY: the caller's handle.
    entry(|| unsafe { communicator(comm) }?.synchronize())
}

/// Ends the calls under way. Any thread may call it, and it does not wait. Destroy it afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_abort(comm: *const wccl_comm) -> wccl_result {
    // SAFETY: the caller's handle.
    entry(|| unsafe { communicator(comm) }.map(Communicator::abort))
}

/// Waits for the calls made so far and tells whether all succeeded. Either way, it frees `comm`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wccl_comm_destroy(comm: *mut wccl_comm) -> wccl_result {
    // SAFETY: a handle that is not null is a box, and the caller is done with it.
    entry(|| if comm.is_null() { Ok(()) } else { unsafe { Box::from_raw(comm) }.0.close() })
}
