//! The ways to become a rank.

use std::{
    fs,
    sync::{Arc, RwLock},
    thread,
};

use rustix::process::{Resource, getrlimit};
use wccl_core::{
    placement::Placement,
    tuning::{self, Agreement},
};

use super::{Communicator, Connections, Rank, StatusMemory};
use crate::{
    Algorithm, Config, Device, ErrorKind, Result, UniqueId,
    bootstrap::Mesh,
    config::Settings,
    device_log::Tracer,
    engine::{Descriptors, Engine, GpuExecutor, Kernels, Limits},
    limits::spawn_in,
    link::Fabric,
    log,
    watchdog::Watchdog,
};

impl Communicator {
    /// Joins the ranks that were given the same id. Returns once all `size` have.
    pub fn join(
        id: &UniqueId,
        rank: usize,
        size: usize,
        device: &Device,
        config: &Config,
    ) -> Result<Self> {
        let settings = Settings::resolve(config)?;
        Self::over(Mesh::join(id, rank, size, &settings)?, device, settings)
    }

    /// Joins at `host:port`, where rank 0 listens. Ranks may start in any order.
    pub fn connect(
        address: &str,
        rank: usize,
        size: usize,
        device: &Device,
        config: &Config,
    ) -> Result<Self> {
        let settings = Settings::resolve(config)?;
        Self::over(Mesh::connect(address, rank, size, &settings)?, device, settings)
    }

    /// Joins with the rank, size and address that `mpirun`, `srun` or `torchrun` has set.
    pub fn from_env(device: &Device, config: &Config) -> Result<Self> {
        let settings = Settings::resolve(config)?;
        Self::over(Mesh::from_env(&settings)?, device, settings)
    }

    /// A rank in this process for each device. A device may come more than once.
    pub fn local(devices: &[Device], config: &Config) -> Result<Vec<Self>> {
        let settings = Settings::resolve(config)?;
        let meshes = Mesh::local(devices.len(), &settings)?;
        let ranks: Vec<Result<Self>> = thread::scope(|scope| {
            let spawn = |(mesh, device)| {
                let settings = settings.clone();
                spawn_in(scope, "wccl-join", move || Self::over(mesh, device, settings))
            };
            let threads: Vec<_> = meshes.into_iter().zip(devices).map(spawn).collect();
            let joined = threads.into_iter().map(|thread| {
                thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            joined.collect()
        });
        // The rank at fault says more than those that saw it go.
        let errors = ranks.iter().filter_map(|rank| rank.as_ref().err());
        match errors.min_by_key(|error| error.kind() == ErrorKind::Remote) {
            Some(error) => Err(error.clone()),
            None => ranks.into_iter().collect(),
        }
    }

    /// Every rank calls this. Those with one `color` form a communicator, in the order of `key`
    /// and then of rank. A rank with no color gets none.
    pub fn split(&self, color: Option<u32>, key: i32, config: &Config) -> Result<Option<Self>> {
        self.status()?;
        let settings = Settings::resolve(config)?;
        let build = |mesh| Self::over(mesh, self.device(), settings.clone());
        self.connected(|links| links.mesh.split(color, key, &settings, build))
    }

    /// Every rank that is not in `exclude` calls this, and they form a communicator in their old
    /// order. It works after a failure or an abort too. It succeeds on all of them or on none, and
    /// an error names ranks by their numbers in this communicator.
    pub fn shrink(&self, exclude: &[usize], config: &Config) -> Result<Self> {
        let settings = Settings::resolve(config)?;
        let build = |mesh| Self::over(mesh, self.device(), settings.clone());
        self.connected(|links| links.mesh.shrink(exclude, &settings, build))
    }

    pub(super) fn over(mesh: Mesh, device: &Device, mut settings: Settings) -> Result<Self> {
        let health = mesh.health().clone();
        let built = mesh.agree(&mut settings).and_then(|()| build(&mesh, device, &settings));
        let (engine, fabric, status, watchdog) = built.map_err(|error| health.fail(error))?;
        let (rank, size) = (mesh.rank(), mesh.size());
        log::info!("rank {rank} of {size} joined on {device}");
        Ok(Self(Arc::new(Rank {
            rank,
            device: device.clone(),
            agreed: *fabric.agreement(),
            health,
            status,
            launches: engine.launches(),
            engine,
            connections: RwLock::new(Some(Connections { watchdog, fabric, mesh })),
        })))
    }
}

fn build(
    mesh: &Mesh,
    device: &Device,
    settings: &Settings,
) -> Result<(Engine, Arc<Fabric>, Arc<StatusMemory>, Watchdog)> {
    let status = Arc::new(StatusMemory::new(device)?);
    let (executor, workers) = executor(mesh, device, settings)?;
    let told =
        mesh.all_gather(&[workers, has_room_for_all(mesh).into()].map(u32::to_le_bytes).concat())?;
    let word = |rank: usize, index| {
        told[rank].as_chunks().0.get(index).map_or(0, |&it| u32::from_le_bytes(it))
    };
    let workers = (0..mesh.size()).map(|rank| word(rank, 0));
    let workers = workers.max().filter(|&most| most > 0).unwrap_or(u32::MAX);
    let algorithm = settings.algorithm.map(|algorithm| match algorithm {
        Algorithm::OneShot => tuning::Algorithm::OneShot,
        Algorithm::TwoShot => tuning::Algorithm::TwoShot,
        Algorithm::Ring => tuning::Algorithm::Ring,
    });
    let agree = |placement: Placement| {
        let placement = if word(0, 1) != 0 { placement } else { placement.without_hub() };
        Agreement::new(placement, workers, algorithm)
    };
    let fabric = Arc::new(Fabric::connect(mesh, device, settings, &agree)?);
    log::debug!("rank {}: {:?}", mesh.rank(), fabric.agreement());
    let descriptors = Descriptors::new(fabric.clone(), mesh.rank(), status.address())?;
    let watchdog = Watchdog::start(mesh.handle(), status.clone(), device, settings)?;
    Ok((Engine::new(descriptors, executor), fabric, status, watchdog))
}

/// Whether the sockets to every peer would leave rank 0 half of its free file descriptors.
fn has_room_for_all(mesh: &Mesh) -> bool {
    const SOCKETS: usize = 3;
    let open = || fs::read_dir("/proc/self/fd").map_or(usize::MAX, Iterator::count);
    let most = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |most| most as usize);
    mesh.rank() == 0 && 2 * SOCKETS * mesh.size() <= most.saturating_sub(open())
}

/// A GPU rank's executor, and how many channels it can drive at once. The CPU takes any number: 0.
fn executor(
    mesh: &Mesh,
    device: &Device,
    settings: &Settings,
) -> Result<(Option<GpuExecutor>, u32)> {
    let identity = device.info().map(|gpu| [gpu.bus_id.as_bytes(), &gpu.uuid].concat());
    let identities = mesh.all_gather(identity.as_deref().unwrap_or_default())?;
    let Some(identity) = identity else { return Ok((None, 0)) };
    // Threads share a GPU even if they pass for different hosts.
    let is_here = |peer| mesh.same_host(peer) || mesh.same_process(peer);
    let sharers = (0..mesh.size()).filter(|&peer| is_here(peer) && identities[peer] == identity);
    let kernels = Kernels::load(device)?;
    device.prove_side_by_side(sharers.clone().filter(|&peer| mesh.same_process(peer)).count())?;
    let resident = |threads| kernels.resident_blocks(threads);
    let limits = Limits::new(device, resident, settings, sharers.count() as u32)?;
    log::debug!("rank {}: {limits:?}", mesh.rank());
    let tracer = Tracer::start(device, mesh.rank(), limits.warps(), settings)?;
    Ok((Some(GpuExecutor::new(device, kernels, limits, tracer)?), limits.workers()))
}
