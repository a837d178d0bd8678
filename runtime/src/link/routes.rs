//! Which link joins each pair of ranks. Every rank works out the same answer for every pair.

use std::collections::{BTreeMap, BTreeSet};

use wccl_core::{
    fences::FENCE_BYTES,
    placement::{Placement, Reach},
    tuning::Agreement,
};

use super::peer_access::Gap;
use crate::{
    Backend, Device, Error, ErrorKind, Result, Transport,
    bootstrap::{
        Control, random,
        wire::{Reader, Writer, malformed},
    },
    config::Settings,
    gpu::{Interconnect, Slot},
    log,
    values::Distance,
};

/// What a `p2p` link crosses, the fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PeerLink {
    SameGpu,
    /// NVLink or xGMI.
    Fabric,
    Pcie,
}

/// What a rank tells the others about itself.
#[derive(Clone, Debug)]
pub(super) struct Profile {
    pub backend: Backend,
    pub device_index: usize,
    pub bus_id: String,
    /// Partitions of one profile may share its bus id.
    pub uuid: [u8; 16],
    /// Random. That of rank 0 names the communicator.
    pub token: u64,
    /// The lowest rank on the same host.
    host: u32,
    forced: Option<Transport>,
    /// A bit for each transport that `auto` must not take.
    disabled: u8,
}

fn bit(transport: Transport) -> u8 {
    1 << transport as u8
}

impl Profile {
    pub fn new(control: &Control, device: &Device, settings: &Settings) -> Result<Self> {
        let switches = [
            (Transport::P2p, settings.p2p_disabled),
            (Transport::Shm, settings.shm_disabled),
            (Transport::Rdma, settings.ib_disabled),
        ];
        let first_here = (0..control.rank()).find(|&rank| control.same_host(rank));
        Ok(Self {
            token: u64::from_le_bytes(random()?),
            backend: device.backend(),
            device_index: device.index(),
            bus_id: device.info().map(|info| info.bus_id.clone()).unwrap_or_default(),
            uuid: device.info().map(|info| info.uuid).unwrap_or_default(),
            host: first_here.unwrap_or(control.rank()) as u32,
            forced: settings.transport,
            disabled: switches.iter().filter(|(_, off)| *off).map(|&(kind, _)| bit(kind)).sum(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut writer = Writer::default();
        writer.u8(self.backend as u8).u32(self.device_index as u32).text(&self.bus_id);
        writer
            .raw(&self.uuid)
            .u64(self.token)
            .u32(self.host)
            .u8(self.forced.map_or(u8::MAX, |forced| forced as u8));
        writer.u8(self.disabled).finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self {
            backend: *Backend::ALL.get(usize::from(reader.u8()?)).ok_or_else(malformed)?,
            device_index: reader.u32()? as usize,
            bus_id: reader.text()?.to_owned(),
            uuid: reader.array()?,
            token: reader.u64()?,
            host: reader.u32()?,
            forced: Transport::ALL.get(usize::from(reader.u8()?)).copied(),
            disabled: reader.u8()?,
        })
    }

    fn gpu(&self) -> (&str, [u8; 16]) {
        (&self.bus_id, self.uuid)
    }

    fn obstacle(&self, other: &Self, transport: Transport) -> Option<&'static str> {
        match transport {
            Transport::Tcp | Transport::Rdma => None,
            _ if self.host != other.host => Some("they are on different hosts"),
            Transport::P2p if self.backend == Backend::Cpu || self.backend != other.backend => {
                Some("it needs two GPUs of one vendor")
            }
            _ => None,
        }
    }
}

/// The profiles of all ranks, and the links that were tried and failed.
pub(super) struct Routes {
    pub profiles: Vec<Profile>,
    refused: BTreeMap<(usize, usize, Transport), Error>,
    /// For each pair of two GPUs that might take `p2p`, the farther of what its ends have found.
    distances: BTreeMap<(usize, usize), Distance>,
}

impl Routes {
    pub fn new(profiles: Vec<Profile>) -> Self {
        Self { profiles, refused: BTreeMap::new(), distances: BTreeMap::new() }
    }

    /// Collective.
    pub fn gather(control: &Control, device: &Device, settings: &Settings) -> Result<Self> {
        let profiles = control.all_gather(&Profile::new(control, device, settings)?.to_bytes())?;
        let profiles = profiles.iter().map(|profile| Profile::from_bytes(profile));
        let mut routes = Self::new(profiles.collect::<Result<_>>()?);
        if (0..control.size()).any(|rank| routes.other_gpus(rank).next().is_some()) {
            let surveys = control.all_gather(&routes.survey(control, device, settings))?;
            surveys.iter().enumerate().try_for_each(|(rank, survey)| routes.hear(rank, survey))?;
        }
        Ok(routes)
    }

    /// The ranks on the host of `rank`, which is among them.
    pub fn host_of(&self, rank: usize) -> Vec<usize> {
        let is_there = |&other: &usize| self.profiles[other].host == self.profiles[rank].host;
        (0..self.profiles.len()).filter(is_there).collect()
    }

    pub fn share_gpu(&self, one: usize, other: usize) -> bool {
        let [one, other] = [one, other].map(|rank| &self.profiles[rank]);
        one.backend != Backend::Cpu && one.gpu() == other.gpu()
    }

    /// The peers that `rank` would reach by `p2p`, apart from those on its own GPU.
    fn other_gpus(&self, rank: usize) -> impl Iterator<Item = usize> {
        self.host_of(rank).into_iter().filter(move |&peer| {
            self.profiles[peer].gpu() != self.profiles[rank].gpu()
                && matches!(self.between(rank, peer), Ok(Transport::P2p))
        })
    }

    /// How far this rank finds each other GPU to be, and whether that is too far.
    fn survey(&self, control: &Control, device: &Device, settings: &Settings) -> Vec<u8> {
        let (rank, mut writer) = (control.rank(), Writer::default());
        let ours = &self.profiles[rank];
        let here = self.host_of(rank).into_iter().map(|other| &self.profiles[other]);
        let gpus =
            BTreeSet::from_iter(here.filter(|p| p.backend == ours.backend).map(Profile::gpu));
        for peer in self.other_gpus(rank) {
            let gap = Gap::between(device, &ours.bus_id, &self.profiles[peer].bus_id);
            writer.u32(peer as u32).u8(gap.distance as u8);
            match gap.check(gpus.len(), settings.p2p_level) {
                Err(why) if !self.is_forced(rank, peer) => {
                    log::info!("p2p does not reach {}: {why}", control.name(peer));
                    writer.u8(1).error(&why)
                }
                _ => writer.u8(0),
            };
        }
        writer.0
    }

    fn hear(&mut self, rank: usize, survey: &[u8]) -> Result<()> {
        let mut reader = Reader(survey);
        while !reader.0.is_empty() {
            let peer = reader.rank(self.profiles.len())?;
            let found = *Distance::ALL.get(usize::from(reader.u8()?)).ok_or_else(malformed)?;
            let agreed = self.distances.entry((rank.min(peer), rank.max(peer))).or_insert(found);
            *agreed = found.max(*agreed);
            if reader.u8()? != 0 {
                self.refuse(rank, peer, Transport::P2p, reader.error()?);
            }
        }
        Ok(())
    }

    pub fn refuse(&mut self, one: usize, other: usize, transport: Transport, why: Error) {
        self.refused.entry((one.min(other), one.max(other), transport)).or_insert(why);
    }

    /// Whether the pair may take no other link. One rank's setting binds both.
    pub fn is_forced(&self, one: usize, other: usize) -> bool {
        self.profiles[one].forced.or(self.profiles[other].forced).is_some()
    }

    /// The best link left. `Rdma` that is not forced may still become `Tcp` when it is tried.
    pub fn between(&self, one: usize, other: usize) -> Result<Transport> {
        let (low, high) = (one.min(other), one.max(other));
        let (first, second) = (&self.profiles[low], &self.profiles[high]);
        let refusal = |transport| self.refused.get(&(low, high, transport));
        let Some(forced) = first.forced.or(second.forced) else {
            let usable = |&transport: &Transport| {
                (first.disabled | second.disabled) & bit(transport) == 0
                    && first.obstacle(second, transport).is_none()
                    && refusal(transport).is_none()
            };
            let preferred = [Transport::P2p, Transport::Shm, Transport::Rdma];
            return Ok(preferred.into_iter().find(usable).unwrap_or(Transport::Tcp));
        };
        if let Some(theirs) = second.forced.filter(|&theirs| theirs != forced) {
            let message = format_args!(
                "WCCL_TRANSPORT is {forced} on rank {low} and {theirs} on rank {high}"
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let obstacle = first.obstacle(second, forced);
        let obstacle = obstacle.map(|why| Error::new(ErrorKind::Unsupported, why));
        match obstacle.as_ref().or(refusal(forced)) {
            Some(why) => Err(cannot_use(forced, low, high, why)),
            None => Ok(forced),
        }
    }

    /// `None` unless the pair takes `p2p`. What either end cannot tell from PCIe counts as PCIe.
    pub fn peer_link(&self, one: usize, other: usize) -> Option<PeerLink> {
        let link = match self.distances.get(&(one.min(other), one.max(other))) {
            None => PeerLink::SameGpu,
            Some(Distance::Fabric) => PeerLink::Fabric,
            Some(_) => PeerLink::Pcie,
        };
        matches!(self.between(one, other), Ok(Transport::P2p)).then_some(link)
    }

    /// What the data of `rank` crosses on its way to `peer`. `None` for a network link, which says
    /// that itself once it is connected.
    pub fn describe(&self, rank: usize, peer: usize) -> Option<String> {
        let Profile { backend, bus_id, .. } = &self.profiles[rank];
        let bus = || Slot::of_gpu(bus_id).describe();
        Some(match self.peer_link(rank, peer) {
            Some(PeerLink::SameGpu) => "their GPU's memory".into(),
            Some(PeerLink::Fabric) if *backend == Backend::Hip => Interconnect::Xgmi.to_string(),
            Some(PeerLink::Fabric) => Interconnect::NvLink.to_string(),
            Some(PeerLink::Pcie) => {
                format!("{} ({})", bus(), self.distances[&(rank.min(peer), rank.max(peer))])
            }
            None if self.between(rank, peer).ok()? != Transport::Shm => return None,
            None if *backend == Backend::Cpu => "host memory".into(),
            None => format!("{} and host memory", bus()),
        })
    }

    /// Allows for the ranks' GPUs.
    pub fn suit(&self, agreed: Agreement) -> Agreement {
        let fences_cost = self.profiles.iter().any(|profile| profile.backend == Backend::Hip);
        if fences_cost { agreed.amortising_fences(FENCE_BYTES) } else { agreed }
    }

    /// What the slowest link is like. Fails if some pair has none.
    pub fn reach(&self) -> Result<Reach> {
        let mut reach = if self.is_cpu(0) { Reach::Cpu } else { Reach::Device };
        for high in 0..self.profiles.len() {
            for low in 0..high {
                reach = reach.max(self.reach_between(low, high)?);
            }
        }
        let cpus_only = (0..self.profiles.len()).all(|rank| self.is_cpu(rank));
        Ok(if reach == Reach::Network && cpus_only { Reach::CpuNetwork } else { reach })
    }

    pub fn placement(&self) -> Result<Placement> {
        let reach = self.reach()?;
        let between = |low, high| self.reach_between(low as usize, high as usize).unwrap_or(reach);
        Ok(Placement::new(self.profiles.len() as u32, reach, between))
    }

    fn reach_between(&self, one: usize, other: usize) -> Result<Reach> {
        Ok(match self.between(one, other)? {
            Transport::P2p => Reach::Device,
            Transport::Shm if self.is_cpu(one) && self.is_cpu(other) => Reach::Cpu,
            Transport::Shm => Reach::Host,
            Transport::Tcp | Transport::Rdma => Reach::Network,
        })
    }

    fn is_cpu(&self, rank: usize) -> bool {
        self.profiles[rank].backend == Backend::Cpu
    }
}

pub(super) fn cannot_use(forced: Transport, one: usize, other: usize, why: &Error) -> Error {
    let message = format_args!(
        "WCCL_TRANSPORT is {forced}, which rank {one} and rank {other} cannot use: {why}"
    );
    Error::new(why.kind(), message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Transport::*;

    fn profile(backend: Backend, host: u32) -> Profile {
        Profile {
            backend,
            device_index: 0,
            bus_id: String::new(),
            uuid: [0; 16],
            token: 0,
            host,
            forced: None,
            disabled: 0,
        }
    }

    #[test]
    fn each_pair_takes_the_best_link_that_has_not_failed() {
        let (gpu, cpu) = (profile(Backend::Hip, 0), profile(Backend::Cpu, 0));
        let mut routes = Routes::new(vec![gpu.clone(), gpu, cpu]);
        assert_eq!([routes.between(1, 0).unwrap(), routes.between(1, 2).unwrap()], [P2p, Shm]);
        assert_eq!(routes.reach().unwrap(), Reach::Host);
        routes.refuse(1, 0, P2p, Error::invalid("no IPC"));
        assert_eq!(routes.between(0, 1).unwrap(), Shm);
        routes.profiles[0].disabled = bit(Shm) | bit(Rdma);
        assert_eq!(routes.between(0, 1).unwrap(), Tcp);
        assert_eq!(routes.reach().unwrap(), Reach::Network);
    }

    #[test]
    fn a_forced_link_binds_both_ends_or_is_an_error() {
        let mut routes = Routes::new(vec![profile(Backend::Cpu, 0), profile(Backend::Cpu, 1)]);
        routes.profiles[1].forced = Some(Tcp);
        assert_eq!(routes.between(0, 1).unwrap(), Tcp);
        routes.profiles[0].forced = Some(Shm);
        assert_eq!(routes.reach().unwrap_err().kind(), ErrorKind::Mismatch);
        routes.profiles[1].forced = None;
        assert!(routes.reach().unwrap_err().to_string().contains("different hosts"));
    }
}
