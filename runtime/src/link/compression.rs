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
) -> Result<Option<Wire>> {
    let (wire, name) = match settings.compress {
        None | Some(Compression::Off) => return Ok(None),
        Some(name @ Compression::Int8) => (Wire::Int8, name),
        Some(name @ Compression::Int4) => (Wire::Int4, name),
    };
    let (rank, is_cpu) = (control.rank(), |rank: usize| routes.profiles[rank].backend == Backend::Cpu);
    let carrier = |peer| {
        Some(match transport(peer)? {
            Transport::Tcp => Carrier::Tcp,
            Transport::Rdma => Carrier::Rdma,
            Transport::Shm if is_cpu(rank) && is_cpu(peer) => Carrier::Memory,
            Transport::P2p if routes.peer_link(rank, peer) != Some(PeerLink::Pcie) => Carrier::Fabric,
            Transport::Shm | Transport::P2p => Carrier::Pcie,
        })
    };
    let has_cpu_ranks = (0..control.size()).any(is_cpu);
    let mut carriers = (0..control.size()).filter_map(carrier);
    let pays_here = carriers.any(|carrier| carrier.is_worth_packing(has_cpu_ranks));
    let pays = control.all_gather(&[pays_here.into()])?.iter().any(|vote| vote == &[1]);
    match pays {
        true => log::info!("rank {rank} sends long sums as {name}"),
        false => log::info!("rank {rank} keeps its sums exact: {name} gains nothing on these links"),
    }
    Ok(pays.then_some(wire))
}
