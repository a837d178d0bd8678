//! Whether a communicator's links are slow enough for the compression that was asked for.

use wccl_core::{cost::Carrier, descriptor::Wire};

use super::routes::{PeerLink, Routes};
use crate::{Backend, Compression, Result, Transport, bootstrap::Control, config::Settings, log};

/// Collective. `transport` tells how this rank reaches a peer.
pub(super) fn agree(
    control: &Control,
    routes: &Routes,
    settings: &Settings,
    transport: impl Fn(usize) -> Option<Transport>,
) -> Result<Option<(Wire, u64)>> {
    let (wire, name) = match settings.compress {
        None | Some(Compression::Off) => return Ok(None),
        Some(name @ Compression::Int8) => (Wire::Int8, name),
        Some(name @ Compression::Int4) => (Wire::Int4, name),
    };
    let (rank, is_cpu) =
        (control.rank(), |rank: usize| routes.profiles[rank].backend == Backend::Cpu);
    let carrier = |peer| {
        Some(match transport(peer)? {
            Transport::Tcp => Carrier::Tcp,
            Transport::Rdma => Carrier::Rdma,
            Transport::Shm if is_cpu(rank) && is_cpu(peer) => Carrier::Memory,
            Transport::P2p if routes.peer_link(rank, peer) != Some(PeerLink::Pcie) => {
                Carrier::Fabric
            }
            Transport::Shm | Transport::P2p => Carrier::Pcie,
        })
    };
    let has_cpu_ranks = (0..control.size()).any(is_cpu);
    let carriers = (0..control.size()).filter_map(carrier);
    let ours = carriers.filter_map(|carrier| carrier.packs_from(has_cpu_ranks)).min();
    let all = control.all_gather(ours.map(u64::to_le_bytes).as_slice().as_flattened())?;
    let least = all.iter().flat_map(|it| it.as_chunks().0).map(|&it| u64::from_le_bytes(it)).min();
    match least {
        Some(least) => log::info!("rank {rank} sends sums from {} KiB as {name}", least >> 10),
        None => log::info!("rank {rank} keeps its sums exact: {name} gains nothing on these links"),
    }
    Ok(least.map(|least| (wire, least)))
}
