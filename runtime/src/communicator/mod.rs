//! One rank of a group of ranks.

mod drain;
mod drop_in;
mod grow;
mod join;
mod register;
mod status;

use std::{
    fmt,
    sync::{Arc, PoisonError, RwLock},
};

use status::StatusMemory;
use wccl_core::{status::StatusView, tuning::Agreement};

use crate::{
    Call, Device, Error, ErrorKind, Result, Stream, Transport,
    bootstrap::{Health, Mesh},
    engine::{Agenda, Engine, GpuEngine},
    error::closed,
    gpu::Launches,
    link::Fabric,
    sync::lock,
    watchdog::Watchdog,
};

/// One rank. Clones are the same rank, which closes when the last one is dropped.
///
/// On a GPU its calls run one after another, in the order in which they are made, on whatever
/// streams. On the CPU, calls from several threads progress together: only the collectives keep
/// their order, and the sends to one peer, and the receives from one.
///
/// After the first failure every call returns that error; [`Self::shrink`] makes a fresh one.
#[derive(Clone)]
pub struct Communicator(Arc<Rank>);

struct Rank {
    rank: usize,
    device: Device,
    agreed: Agreement,
    health: Arc<Health>,
    status: Arc<StatusMemory>,
    launches: Option<Launches>,
    engine: Engine,
    /// `None` once closed.
    connections: RwLock<Option<Connections>>,
}

/// In the order in which they are taken down.
pub(crate) struct Connections {
    watchdog: Watchdog,
    pub fabric: Arc<Fabric>,
    pub mesh: Mesh,
}

impl Communicator {
    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.0.agreed.ranks as usize
    }

    /// Where this rank's buffers live.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// The link to a peer. `None` for the rank itself, for no rank, and once closed.
    pub fn transport(&self, peer: usize) -> Option<Transport> {
        let is_peer = peer < self.size() && peer != self.rank();
        self.connected(|links| Ok(is_peer.then(|| links.fabric.transport(peer)))).ok()??
    }

    /// The first failure, if there has been one. Does not wait for calls under way.
    #[inline]
    pub fn status(&self) -> Result<()> {
        self.0.status()
    }

    /// Waits for every call made so far, replayed ones too, and tells whether all succeeded. On the
    /// CPU a call is made once it has returned, so other threads' calls are not waited for.
    pub fn synchronize(&self) -> Result<()> {
        self.0.synchronize()
    }

    /// Ends the calls under way, which fill their outputs with ones. Any thread may call it, and
    /// it does not wait. Peers get an error once they wait for this rank.
    pub fn abort(&self) {
        self.0.health.abort();
    }

    /// Waits for the calls made so far and for their delivery, then releases everything, also on
    /// an error. Peers need not close at the same time. Graphs that hold its calls must not be
    /// replayed afterwards.
    pub fn close(&self) -> Result<()> {
        self.0.close()
    }

    pub(crate) fn connected<T>(&self, work: impl FnOnce(&Connections) -> Result<T>) -> Result<T> {
        self.0.connected(work)
    }

    /// The same for clones.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn agreement(&self) -> &Agreement {
        &self.0.agreed
    }

    pub(crate) fn health(&self) -> &Health {
        &self.0.health
    }

    /// What holds for any call.
    #[inline]
    pub(crate) fn admit(&self, stream: &Stream) -> Result<()> {
        stream.check_device("the communicator", self.device())?;
        self.status()
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Peers would wait for ever for a launch that the GPU refused, so that fails the rank.
    pub(crate) fn launch_failed(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::InvalidArgument | ErrorKind::InvalidUsage => error,
            _ => self.0.health.fail(error),
        }
    }

    /// # Safety
    /// As for [`Queue::call`](crate::Queue::call).
    pub(crate) unsafe fn call(&self, stream: &Stream, call: &Call) -> Result<()> {
        self.admit(stream)?;
        let describe = |agenda: &mut Agenda| {
            agenda.set(self.agreement(), self.rank(), call, stream.as_raw() as usize)
        };
        let mut engine = match self.engine() {
            // SAFETY: the caller's promise.
            Engine::Cpu(engine) => return unsafe { engine.enter()?.call(self.health(), describe) },
            Engine::Gpu(engine) => lock(engine),
        };
        let GpuEngine { descriptors, executor, agenda } = engine.as_mut().ok_or_else(closed)?;
        describe(agenda)?;
        executor.prepare(agenda)?;
        (0..agenda.launches.len()).try_for_each(|index| {
            // SAFETY: the caller's promise.
            let launched = unsafe { executor.launch(descriptors, agenda, index) };
            launched.map_err(|error| self.launch_failed(error))
        })
    }
}

impl Rank {
    #[inline]
    fn status(&self) -> Result<()> {
        self.health.check()?;
        if StatusView((*self.status).as_ref()).is_faulted() {
            self.connected(|links| links.watchdog.check())?;
        }
        Ok(())
    }

    fn connected<T>(&self, work: impl FnOnce(&Connections) -> Result<T>) -> Result<T> {
        let connections = self.connections.read().unwrap_or_else(PoisonError::into_inner);
        work(connections.as_ref().ok_or_else(closed)?)
    }

    fn synchronize(&self) -> Result<()> {
        if self.health.is_inherited() {
            return self.health.check();
        }
        if self.launches.is_some() {
            self.await_launches()?;
            self.status()?;
            // Once it is closed, all has been delivered.
            let left = self.connected(|links| Ok(links.fabric.see_off())).unwrap_or(Ok(()));
            left.map_err(|error| self.health.fail(error))?;
        }
        self.status()
    }

    fn await_launches(&self) -> Result<()> {
        let waited = self.launches.as_ref().map_or(Ok(()), Launches::wait);
        waited.map_err(|error| self.health.fail(error))
    }

    fn close(&self) -> Result<()> {
        if self.health.is_inherited() {
            return Ok(());
        }
        let (was_open, engine) = match &self.engine {
            Engine::Cpu(engine) => (engine.close(), None),
            Engine::Gpu(engine) => {
                lock(engine).take().map_or((false, None), |gpu| (true, Some(gpu)))
            }
        };
        if !was_open {
            return Ok(());
        }
        let take = || self.connections.write().unwrap_or_else(PoisonError::into_inner).take();
        let held_up = |launches: &&Launches| self.status().is_err() && !drain::end_soon(launches);
        if let Some(launches) = self.launches.as_ref().filter(held_up) {
            drain::drop_after(launches.clone(), (engine, take()));
            return self.health.check();
        }
        let finished = self.await_launches().and_then(|()| self.status());
        let connections = take();
        let delivered = connections
            .as_ref()
            .map_or(Ok(()), |links| links.fabric.close().and(links.watchdog.finish()));
        drop((engine, connections));
        self.device.free_unused();
        finished.and(delivered)
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        if self.health.is_inherited() {
            // Taking them down would tell the peers that the parent has left.
            self.engine.forget();
            let connections = self.connections.get_mut().map(Option::take);
            return std::mem::forget((connections, self.status.clone(), self.launches.take()));
        }
        // The calls that peers have yet to see will not come.
        if std::thread::panicking() {
            self.health.abort();
        }
        let _ = self.close();
    }
}

impl PartialEq for Communicator {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Communicator {}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} on {}", self.rank(), self.size(), self.device())
    }
}
