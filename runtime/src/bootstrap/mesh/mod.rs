//! The control connections of one rank, and the thread that serves them.
//!
//! Up to 16 ranks all pairs are connected. Beyond that a rank has four neighbours, and connects to
//! another rank only when it first writes to it.

mod control;
mod regroup;
mod service;
mod state;
mod waiting;

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

pub(crate) use control::Control;
pub(crate) use state::{Departure, News};

use super::{
    Launcher, Peer, UniqueId,
    net::{Gate, Key, Reach, random},
    rendezvous::{self, Joined},
    spawn,
};
use crate::{Error, Result, config::Settings, sync::lock};

/// The most ranks of which all pairs are connected.
const ALL_PAIRS: usize = wccl_core::descriptor::MAX_PORTS;

/// Owns the threads. Everything else is in [`Control`].
pub(crate) struct Mesh {
    control: Arc<Control>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Mesh {
    pub fn join(id: &UniqueId, rank: usize, size: usize, settings: &Settings) -> Result<Self> {
        Self::form(rank, rendezvous::by_id(id, rank, size, settings)?, settings)
    }

    pub fn connect(address: &str, rank: usize, size: usize, settings: &Settings) -> Result<Self> {
        let secret = settings.secret.as_deref().unwrap_or_default();
        Self::form(rank, rendezvous::by_address(address, secret, rank, size, settings)?, settings)
    }

    pub fn from_env(settings: &Settings) -> Result<Self> {
        let Launcher { rank, size, address, job, .. } = Launcher::detect()?.ok_or_else(|| {
            Error::invalid(
                "the environment names no rank: start with mpirun, srun or torchrun, or set RANK, \
                 WORLD_SIZE, MASTER_ADDR and MASTER_PORT",
            )
        })?;
        let address = settings.rendezvous.as_ref().or(address.as_ref()).ok_or_else(|| {
            Error::invalid(
                "the launcher does not say where rank 0 runs: set NCCL_COMM_ID=host:port, or \
                 MASTER_ADDR and MASTER_PORT",
            )
        })?;
        let secret = settings.secret.as_ref().unwrap_or(&job);
        Self::form(rank, rendezvous::by_address(address, secret, rank, size, settings)?, settings)
    }

    /// Every rank of a communicator inside this process.
    pub fn local(size: usize, settings: &Settings) -> Result<Vec<Self>> {
        rendezvous::check_rank(0, size)?;
        let key = Key::new(&random::<16>()?);
        let gates = (0..size).map(|_| Gate::open(Reach::Loopback, key, settings));
        let gates = gates.collect::<Result<Vec<_>>>()?;
        let peers = gates.iter().map(|gate| Peer::here(gate.door.clone(), settings));
        let peers = peers.collect::<Result<Vec<_>>>()?;
        let start =
            |(rank, gate)| Self::start(rank, Joined { gate, peers: peers.clone() }, settings);
        let meshes = gates.into_iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
        // Downwards, so that the ranks that one waits for have dialled already.
        meshes.iter().rev().try_for_each(|mesh| mesh.meet_neighbours())?;
        Ok(meshes)
    }

    fn form(rank: usize, joined: Joined, settings: &Settings) -> Result<Self> {
        let mesh = Self::start(rank, joined, settings)?;
        mesh.meet_neighbours()?;
        Ok(mesh)
    }

    fn start(rank: usize, Joined { gate, peers }: Joined, settings: &Settings) -> Result<Self> {
        let control = Control::new(rank, peers, &gate, settings)?;
        let served = Arc::clone(&control);
        let thread = spawn("wccl-mesh", move || service::run(&served, gate))?;
        Ok(Self { control, threads: Mutex::new(vec![thread]) })
    }

    pub fn handle(&self) -> Arc<Control> {
        Arc::clone(&self.control)
    }

    /// Gives each message with this tag to `handle`, on a thread of its own, until the mesh closes.
    pub fn serve(
        &self,
        tag: u32,
        mut handle: impl FnMut(&Control, usize, Vec<u8>) + Send + 'static,
    ) -> Result<()> {
        let control = self.handle();
        let thread = spawn("wccl-serve", move || {
            while let Some((peer, message)) = control.next_request(tag) {
                handle(&control, peer, message);
            }
        })?;
        lock(&self.threads).push(thread);
        Ok(())
    }

    /// Tells the peers that this rank has left in good order, and ends the threads.
    pub fn close(&self) {
        if self.health().is_inherited() {
            return;
        }
        self.control.leave();
        let threads = std::mem::take(&mut *lock(&self.threads));
        for thread in threads.into_iter().filter(|t| t.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}

impl Deref for Mesh {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.close();
        if let Ok(threads) = self.threads.get_mut() {
            // Any that are left belong to the parent of a fork.
            threads.drain(..).for_each(std::mem::forget);
        }
    }
}
