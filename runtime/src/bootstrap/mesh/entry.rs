//! The ways for ranks that do not know each other yet to form a mesh.

use std::fs;

use super::Mesh;
use crate::{
    Error, Result, Transport,
    bootstrap::{
        Launcher, Peer, UniqueId,
        net::{Gate, Key, Reach, random},
        rendezvous::{self, Joined},
    },
    config::Settings,
};

impl Mesh {
    pub fn join(id: &UniqueId, rank: usize, size: usize, settings: &Settings) -> Result<Self> {
        Self::settle(rank, rendezvous::by_id(id, rank, size, settings)?, settings)
    }

    pub fn connect(address: &str, rank: usize, size: usize, settings: &Settings) -> Result<Self> {
        Self::settle(rank, rendezvous::by_address(address, None, rank, size, settings)?, settings)
    }

    pub fn from_env(settings: &Settings) -> Result<Self> {
        let Launcher { rank, size, address, .. } = Launcher::detect()?.ok_or_else(|| {
            Error::invalid(
                "the environment names no rank: start with mpirun, srun or torchrun, or set RANK, \
                 WORLD_SIZE, MASTER_ADDR and MASTER_PORT",
            )
        })?;
        rendezvous::check_rank(rank, size)?;
        let address = settings.rendezvous.as_ref().or(address.as_ref()).ok_or_else(|| {
            Error::invalid(
                "the launcher does not say where rank 0 runs, or which job this is: set \
                 NCCL_COMM_ID=host:port, or MASTER_ADDR and MASTER_PORT, with a port for each job",
            )
        })?;
        Self::connect(address, rank, size, settings)
    }

    /// Every rank of a communicator inside this process.
    pub fn local(size: usize, settings: &Settings) -> Result<Vec<Self>> {
        rendezvous::check_rank(0, size)?;
        check_mappings(size, size, settings)?;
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

    fn settle(rank: usize, joined: Joined, settings: &Settings) -> Result<Self> {
        let ours = &joined.peers[rank];
        let on_host = || joined.peers.iter().filter(|peer| peer.host_id == ours.host_id);
        let in_process = on_host().filter(|peer| peer.process_id == ours.process_id).count();
        check_mappings(in_process, on_host().count(), settings)?;
        Self::form(rank, joined, settings)
    }
}

/// Each rank maps an inbox of every other on its host. A process with no mapping left cannot even
/// allocate, and ends.
fn check_mappings(in_process: usize, on_host: usize, settings: &Settings) -> Result<()> {
    /// For a rank's threads and buffers, and for the program.
    const PER_RANK: usize = 32;
    const OTHERS: usize = 4096;
    let by_network = matches!(settings.transport, Some(Transport::Tcp | Transport::Rdma));
    if in_process == 1 || by_network || settings.shm_disabled {
        return Ok(());
    }
    let needed = in_process * (on_host + PER_RANK) + OTHERS;
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").ok();
    match limit.and_then(|text| text.trim().parse::<usize>().ok()) {
        Some(limit) if needed > limit => Err(Error::invalid(format_args!(
            "{in_process} ranks in one process need about {needed} memory mappings, and \
             vm.max_map_count is {limit}: raise it, or use more processes"
        ))),
        _ => Ok(()),
    }
}
