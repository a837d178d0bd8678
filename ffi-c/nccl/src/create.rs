//! Every way to get a communicator.

use std::{ffi::c_int, sync::Arc};

use wccl::{Communicator, Config, Device, Error, Result, UniqueId};
use wccl_boundary::argument::{output, ranks, reference, unsigned};

use crate::{
    abi::{self, RawConfig, RawId, UNSET},
    export::export,
    group::{schedule, schedule_as},
    handle::{Busy, Comm, Handle},
    result::Code,
};

const NO_COLOR: c_int = -1;
const SHRINK_ABORT: c_int = 1;

export! {
    fn ncclGetUniqueId(uniqueId: *mut RawId) {
        // SAFETY: the caller's pointer.
        unsafe { new_id(uniqueId) }
    }

    /// As in NCCL, `NCCL_COMM_BLOCKING=0` does not make this one return early.
    fn ncclCommInitRank(comm: *mut Handle, nranks: c_int, commId: RawId, rank: c_int) {
        // SAFETY: the caller's pointer.
        unsafe { join(comm, &commId, rank, nranks, None) }
    }

    fn ncclCommInitRankConfig(
        comm: *mut Handle, nranks: c_int, commId: RawId, rank: c_int, config: *const RawConfig,
    ) {
        // SAFETY: the caller's pointers.
        unsafe { join(comm, &commId, rank, nranks, Some(config)) }
    }

    /// Every rank has the same list, and one rendezvous is all that wccl needs.
    fn ncclCommInitRankScalable(
        newcomm: *mut Handle, nranks: c_int, myrank: c_int, nId: c_int, commIds: *const RawId,
        config: *const RawConfig,
    ) {
        if !(1..=nranks).contains(&nId) {
            return Err(Error::invalid(format_args!("nId {nId} is not in 1..={nranks}")));
        }
        // SAFETY: the caller's pointers.
        unsafe { join(newcomm, reference("commIds", commIds)?, myrank, nranks, Some(config)) }
    }

    fn ncclCommInitAll(comm: *mut Handle, ndev: c_int, devlist: *const c_int) {
        // SAFETY: the caller's pointers.
        unsafe { join_all(comm, unsigned("ndev", ndev)?, devlist) }
    }

    fn ncclCommSplit(
        comm: Handle, color: c_int, key: c_int, newcomm: *mut Handle, config: *const RawConfig,
    ) {
        let parent = comm.get()?;
        let color = (color != NO_COLOR).then_some(color as u32);
        let revoked = parent.is_revoked();
        let split = move |parent: &Communicator, config: &Config| match revoked {
            true => parent.shrink(&[], config)?.split(color, key, config),
            false => parent.split(color, key, config),
        };
        // SAFETY: the caller's pointers.
        unsafe { derive(&parent, color.is_some(), newcomm, config, split) }
    }

    fn ncclCommShrink(
        comm: Handle, excludeRanksList: *const c_int, excludeRanksCount: c_int,
        newcomm: *mut Handle, config: *const RawConfig, shrinkFlags: c_int,
    ) {
        let parent = comm.get()?;
        let count = unsigned("excludeRanksCount", excludeRanksCount)?;
        // SAFETY: the caller's pointer.
        let excluded = unsafe { ranks("excludeRanksList", excludeRanksList, count) }?;
        let shrink = move |parent: &Communicator, config: &Config| {
            if shrinkFlags & SHRINK_ABORT != 0 {
                parent.abort();
            }
            parent.shrink(&excluded, config).map(Some)
        };
        // SAFETY: the caller's pointers.
        unsafe { derive(&parent, true, newcomm, config, shrink) }
    }

    fn ncclCommGetUniqueId(comm: Handle, uniqueId: *mut RawId) {
        comm.get()?.usable()?;
        // SAFETY: the caller's pointer.
        unsafe { new_id(uniqueId) }
    }

    fn ncclCommGrow(
        comm: Handle, nRanks: c_int, uniqueId: *const RawId, rank: c_int, newcomm: *mut Handle,
        config: *const RawConfig,
    ) {
        if comm.is_null() {
            // SAFETY: the caller's pointers.
            return unsafe {
                join(newcomm, reference("uniqueId", uniqueId)?, rank, nRanks, Some(config))
            };
        }
        // SAFETY: the caller's pointer.
        let id = unsafe { uniqueId.as_ref() };
        // A rank that was not given the id may pass a blank one.
        let id = id.filter(|id| id.0 != [0; 128]).map(|id| UniqueId::from_bytes(&id.0)).transpose()?;
        let size = unsigned("nRanks", nRanks)?;
        let grow = move |parent: &Communicator, config: &Config| {
            parent.grow(id.as_ref(), size, config).map(Some)
        };
        // SAFETY: the caller's pointers.
        unsafe { derive(&comm.get()?, true, newcomm, config, grow) }
    }
}

unsafe fn new_id(id: *mut RawId) -> Result<()> {
    // SAFETY: the caller's pointer.
    unsafe { output("uniqueId", id) }?.write(RawId(UniqueId::new()?.to_bytes()));
    Ok(())
}

/// A communicator that has yet to join. Without a config it takes after its parent.
unsafe fn configure(raw: *const RawConfig, parent: Option<&Comm>) -> Result<Arc<Comm>> {
    if let Some(parent) = parent.filter(|_| raw.is_null()) {
        return Ok(Comm::new(parent.config.clone(), parent.blocking));
    }
    // SAFETY: the caller's pointer.
    let RawConfig { blocking, min_blocks, max_blocks, .. } = unsafe { abi::read("config", raw) }?;
    if ![UNSET, 0, 1].contains(&blocking) {
        return Err(Error::invalid(format_args!("config.blocking {blocking} is not 0 or 1")));
    }
    let mut config = Config::default().resolved()?;
    if max_blocks != UNSET {
        if max_blocks < min_blocks.max(1) {
            let message = format!("config.maxCTAs {max_blocks} is below 1 or minCTAs");
            return Err(Error::invalid(message));
        }
        // As in NCCL, the environment overrides the program.
        config.blocks.get_or_insert(max_blocks.min(1024) as u32);
    }
    Ok(Comm::new(config, wccl::nccl_comm_blocking()?.unwrap_or(blocking != 0)))
}

/// Hands out the handle before the work starts, so that another thread can abort it.
fn publish(
    out: &mut Handle,
    comm: &Arc<Comm>,
    start: impl FnOnce() -> Result<Code>,
) -> Result<Code> {
    let handle = Handle::new(comm.clone());
    // SAFETY: `out` is a valid place. Volatile, because that other thread may be watching it.
    unsafe { std::ptr::write_volatile(out, handle) };
    start().inspect_err(|_| {
        *out = Handle::NULL;
        drop(handle.take());
    })
}

unsafe fn join(
    out: *mut Handle,
    id: &RawId,
    rank: c_int,
    size: c_int,
    config: Option<*const RawConfig>,
) -> Result<Code> {
    let (at_once, config) = (config.is_none(), config.unwrap_or(std::ptr::null()));
    // SAFETY: the caller's pointers.
    let (out, comm) =
        unsafe { (output("comm", out)?.write(Handle::NULL), configure(config, None)?) };
    let (rank, size) = (unsigned("rank", rank)?, unsigned("nranks", size)?);
    if rank >= size {
        return Err(Error::invalid(format_args!("rank {rank} is not below nranks {size}")));
    }
    let id = UniqueId::from_bytes(&id.0)?;
    let device = Device::current(comm.config.backend)?;
    let joining = comm.clone();
    let work =
        move || joining.set_joined(Communicator::join(&id, rank, size, &device, &joining.config));
    publish(out, &comm, || schedule_as(&comm, at_once, work))
}

unsafe fn join_all(out: *mut Handle, count: usize, indices: *const c_int) -> Result<()> {
    // SAFETY: the caller's pointer.
    unsafe { output("comm", out) }?;
    if count > wccl::MAX_RANKS {
        return Err(Error::invalid(format_args!("ndev {count} is more than {}", wccl::MAX_RANKS)));
    }
    let config = Config::default().resolved()?;
    let blocking = wccl::nccl_comm_blocking()?.unwrap_or(true);
    let backend = config.backend.map_or_else(wccl::Backend::detect, Ok)?;
    let open = |rank: usize| match backend {
        wccl::Backend::Cpu => Ok(Device::cpu()),
        _ if indices.is_null() => Device::open(backend, rank),
        // SAFETY: the list has an entry for each rank.
        _ => Device::open(backend, unsigned("device", unsafe { indices.add(rank).read() })?),
    };
    let devices = (0..count).map(open).collect::<Result<Vec<_>>>()?;
    for (rank, communicator) in Communicator::local(&devices, &config)?.into_iter().enumerate() {
        let comm = Comm::new(config.clone(), blocking);
        comm.set_joined(Ok(communicator))?;
        // SAFETY: the array has room for each rank.
        unsafe { out.add(rank).write(Handle::new(comm)) };
    }
    Ok(())
}

/// Makes a communicator out of `parent`. Both report `ncclInProgress` meanwhile.
unsafe fn derive(
    parent: &Arc<Comm>,
    is_member: bool,
    out: *mut Handle,
    config: *const RawConfig,
    make: impl FnOnce(&Communicator, &Config) -> Result<Option<Communicator>> + Send + 'static,
) -> Result<Code> {
    let source = parent.communicator()?.clone();
    // SAFETY: the caller's pointers.
    let (out, child) =
        unsafe { (output("newcomm", out)?.write(Handle::NULL), configure(config, Some(parent))?) };
    let busy = Busy::new(&child);
    let work = move || {
        let Busy(child) = &busy;
        make(&source, &child.config).transpose().map_or(Ok(()), |made| child.set_joined(made))
    };
    if is_member { publish(out, &child, || schedule(parent, work)) } else { schedule(parent, work) }
}
