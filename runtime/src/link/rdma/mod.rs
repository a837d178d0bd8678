//! The `rdma` link, for RoCE and InfiniBand. Two ranks set it up over their data socket, and take
//! each step together, so that both fall back to that socket or neither does.

mod abi;
mod pairing;
mod ports;
mod queue_pair;
mod verbs;
mod wire;

use std::{
    cmp::Reverse,
    io::{self, Write},
    sync::OnceLock,
    time::{Duration, Instant},
};

use wccl_core::layout::ARENA_BYTES;

use self::{
    pairing::{Choices, Standing},
    ports::Port,
    queue_pair::{Endpoint, MESSAGE_BYTES, QueuePair},
    verbs::Card,
    wire::Rdma,
};
use super::{
    mapping::Mapping,
    network::Greeting,
    proof::{PROOF_BYTES, sample},
    proxy::{Mailboxes, Part, Wire},
    routes::Routes,
};
use crate::{
    Config, Error, ErrorKind, Result, config::Settings, error::system_error, gpu::Slot, log,
};

/// How many pairs of ports are tried, and how long a test transfer may take on each.
const ATTEMPTS: usize = 4;
const PROOF_TIME: Duration = Duration::from_secs(3);

/// A rank's ports, which it looks for once for all its peers.
pub(super) struct Cards {
    standing: Standing,
    choices: OnceLock<Result<Choices>>,
}

impl Cards {
    pub fn new(routes: &Routes, rank: usize) -> Self {
        let ranks = routes.host_of(rank);
        let gpus = ranks.iter().map(|&rank| routes.profiles[rank].bus_id.clone()).collect();
        let index = ranks.partition_point(|&other| other < rank);
        Self { standing: Standing { gpus, index, first_rank: ranks[0] }, choices: OnceLock::new() }
    }
}

/// The error is the same on both ranks, unless the socket itself has failed.
pub(super) fn connect(
    greeting: &Greeting<'_>,
    mailboxes: &Mailboxes,
    cards: &Cards,
) -> Result<Box<dyn Wire>> {
    let (rank, peer) = (greeting.control.rank(), greeting.peer);
    let ours = cards.choices.get_or_init(|| Choices::new(greeting.settings, &cards.standing));
    let (ours, theirs) =
        greeting.together(ours.as_ref().map_err(Error::clone), |c| c.to_bytes())?;
    let (theirs, mut first_failure) = (Choices::from_bytes(&theirs)?, None);
    for ports in ours.pairings(&theirs, rank < peer).into_iter().take(ATTEMPTS) {
        match attempt(greeting, mailboxes, ports) {
            Ok(wire) => {
                log::info!("rank {rank} reaches rank {peer} through {}", ports[0]);
                return Ok(Box::new(wire));
            }
            Err(error) => {
                log::info!("{} does not reach rank {peer}: {error}", ports[0]);
                first_failure.get_or_insert(error);
            }
        }
    }
    let unlike = || Error::new(ErrorKind::System, "their RDMA ports are of different kinds");
    Err(first_failure.unwrap_or_else(unlike))
}

fn attempt(greeting: &Greeting<'_>, mailboxes: &Mailboxes, ports: [&Port; 2]) -> Result<Rdma> {
    let made = QueuePair::new(ports[0], mailboxes);
    let (mut pair, remote) = greeting.together(made, |pair| pair.local.to_bytes())?;
    let connected = pair.connect(ports, Endpoint::from_bytes(&remote)?, greeting.settings);
    greeting.together(connected, |()| Vec::new())?;
    let wire = Rdma::new(pair);
    let slot = mailboxes.geometry.transfers.bulk(0, 0);
    let proven = prove(greeting, &wire, slot).map_err(|error| {
        system_error(format_args!("a test transfer through {} failed", ports[0]), error)
    });
    greeting.together(proven, |()| Vec::new())?;
    Ok(wire)
}

/// Each end writes into a bulk slot of the other. Then it sends a short message, the longest that
/// goes inline, one that does not, and one of the largest size.
fn prove(greeting: &Greeting<'_>, wire: &Rdma, slot: u64) -> io::Result<()> {
    const SHORT: usize = 8;
    let (rank, peer, bytes) = (greeting.control.rank(), greeting.peer, 2 * MESSAGE_BYTES);
    let (ours, theirs) = (sample(rank, peer, bytes), sample(peer, rank, bytes));
    let inline_end = SHORT + wire.pair.inline_bytes.clamp(SHORT, MESSAGE_BYTES / 2);
    let messages = [0..SHORT, SHORT..inline_end, inline_end..MESSAGE_BYTES, MESSAGE_BYTES..bytes];
    // SAFETY: no call uses this link yet.
    unsafe { wire.pair.outbox.at(slot, PROOF_BYTES).copy_from(ours.as_ptr(), PROOF_BYTES) };
    let write = Part::Bulk(slot as usize..slot as usize + PROOF_BYTES);
    wire.post(&ours, [write].iter().chain(&messages.map(Part::Frames)))?;
    let (start, mut arrived) = (Instant::now(), Vec::<u8>::new());
    while arrived.len() < bytes {
        wire.take_messages(|message| arrived.write_all(message))?;
        wire.check_sends()?;
        if start.elapsed() > PROOF_TIME || greeting.check().is_err() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        std::thread::sleep(Duration::from_micros(100));
    }
    // SAFETY: the write has landed, since the messages after it have.
    let written =
        unsafe { std::slice::from_raw_parts(wire.pair.inbox.at(slot, PROOF_BYTES), PROOF_BYTES) };
    match arrived == theirs && theirs.starts_with(written) {
        true => Ok(()),
        false => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// For `wccl doctor`: the ports that the `rdma` link may use, the fastest first, with their
/// distances to the GPUs at these bus ids. Or why it would fall back to TCP.
pub fn describe_rdma(config: &Config, gpus: &[String]) -> Result<Vec<String>> {
    let settings = Settings::resolve(config)?;
    if settings.ib_disabled {
        return Err(Error::new(ErrorKind::Unsupported, "NCCL_IB_DISABLE is set"));
    }
    let mut ports = Port::all(&settings)?;
    ports.sort_by_key(|port| Reverse(port.speed));
    let memory = Mapping::private(ARENA_BYTES)?;
    let mut card = Card::open(&ports[0].card)?;
    let domain = card.protection_domain()?;
    // SAFETY: the card is dropped before the memory.
    unsafe { card.register(domain, (memory.start(), memory.bytes()), abi::ACCESS_LOCAL_WRITE) }?;
    let describe = |port: &Port| {
        let card = Slot::of_rdma_card(&port.card);
        let distance = |(index, gpu): (usize, &String)| {
            format!(", {} from GPU {index}", card.distance(&Slot::of_gpu(gpu)))
        };
        format!("{port}{}", String::from_iter(gpus.iter().enumerate().map(distance)))
    };
    Ok(ports.iter().map(describe).collect())
}
