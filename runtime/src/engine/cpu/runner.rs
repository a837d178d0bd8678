//! One thread's way through an agenda.

use std::{slice, sync::atomic::AtomicU64, time::Instant};

use wccl_core::{
    descriptor::{MAX_PORTS, ROUTE_RECEIVE, ROUTE_SEND, Route},
    executor::{self, Machine, Stall, Transfers},
    host::Stage,
    plan::Collective,
    signature,
};

use super::{
    host::Host,
    quitting::Quitting,
    reports::{Board, Reports},
    tickets::{Lines, Ticket},
};
use crate::{
    Device, Result,
    bootstrap::Health,
    cpu,
    engine::{Agenda, Content, Descriptors, overlap::Spare},
    link::{Fabric, Traffic},
};

/// Data for a peer that has to leave this host before the call returns, since the process may end.
struct Parcel {
    peer: u32,
    traffic: Traffic,
    /// The track that counts its call, and the rest of that call's signature.
    track: u64,
    kind: u32,
    count: u64,
}

/// What all of a rank's threads use.
pub struct Shared {
    pub lines: Lines,
    pub board: Board,
}

pub struct Runner {
    descriptors: Descriptors,
    host: Host,
    reports: Reports,
    spare: Spare,
    _local_tracks: Box<[AtomicU64]>,
    /// The launch under way or due, and how many there are.
    launch: usize,
    launches: usize,
    /// Of the launch's plan, or of each of its routes. Empty until it is loaded.
    stages: Vec<Stage>,
    /// The call whose plan the descriptors hold, if that can run again as it is.
    planned: Option<Collective>,
    /// It serves up to the launch with this index.
    collectives: Option<(Ticket, usize)>,
    /// For each route of the agenda's sends and receives.
    routes: Vec<Option<Ticket>>,
    parcels: Vec<Parcel>,
    /// Since when only they are left.
    sending_since: Option<Instant>,
    quitting: Quitting,
}

impl Runner {
    pub fn new(mut descriptors: Descriptors) -> Self {
        let geometry = descriptors.agreed.geometry;
        let local_tracks: Box<[_]> =
            (0..geometry.track_bytes() / 8).map(|_| AtomicU64::new(0)).collect();
        descriptors.local_tracks = local_tracks.as_ptr() as u64;
        let routes = 2 * descriptors.agreed.ranks as usize;
        Self {
            descriptors,
            host: Host::new(),
            reports: Reports::new(routes * geometry.collectives.channels as usize),
            spare: Spare::default(),
            _local_tracks: local_tracks,
            launch: 0,
            launches: 0,
            stages: Vec::new(),
            planned: None,
            collectives: None,
            routes: Vec::new(),
            parcels: Vec::new(),
            sending_since: None,
            quitting: Quitting::default(),
        }
    }

    pub fn fabric(&self) -> &Fabric {
        &self.descriptors.fabric
    }

    pub fn launch(&self) -> usize {
        self.launch
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.launch == self.launches && self.parcels.is_empty()
    }

    #[inline]
    pub fn prepare(&mut self, agenda: &mut Agenda) -> Result<()> {
        agenda.place_detours(|bytes| self.spare.reserve(&Device::cpu(), bytes))
    }

    #[inline]
    pub fn begin(&mut self, Shared { lines, .. }: &Shared, agenda: &Agenda) {
        (self.launch, self.launches, self.sending_since) = (0, agenda.launches.len(), None);
        self.stages.clear();
        let last = agenda.launches.iter().rposition(|launch| launch.content.is_collective());
        self.collectives = last.map(|last| (lines.for_collectives(), last));
        self.routes.clear();
        let routes = agenda.routes_of_transfers();
        self.routes.extend(routes.map(|(peer, direction)| lines.for_route(peer, direction)));
    }

    /// Gives every job a turn, and returns whether anything moved. After a failure it fills the
    /// outputs that are still due with ones, and is done.
    ///
    /// # Safety
    /// The agenda is the one that was begun, and its buffers are valid.
    #[inline]
    pub unsafe fn poll(
        &mut self,
        shared: &Shared,
        agenda: &Agenda,
        health: &Health,
    ) -> Result<bool> {
        if self.is_done() {
            return Ok(false);
        }
        // SAFETY: the caller's promise.
        let turn = health.check().and_then(|()| unsafe { self.turn(&shared.lines, agenda) });
        if turn.is_err() {
            let content = agenda.launches.get(self.launch).map(|launch| &launch.content);
            if self.stages == [Stage::Running] && matches!(content, Some(Content::Plan(_))) {
                // SAFETY: the descriptors are those of that call.
                let mut access = unsafe { self.host.access() };
                if !self.quitting.poll(&self.descriptors.work, &mut access) {
                    return Ok(false);
                }
            }
            // SAFETY: the caller's promise.
            unsafe { self.poison(agenda) };
        }
        let (fabric, status) = (&self.descriptors.fabric, self.descriptors.work.executor.status);
        // SAFETY: reports go to the status block.
        let mut access = unsafe { self.host.access() };
        let moved = *turn.as_ref().unwrap_or(&true);
        self.reports.end_round(moved, &shared.board, &mut access, status);
        turn.map(|moved| moved | fabric.pump()).map_err(|error| health.fail(error))
    }

    /// # Safety
    /// As for [`Self::poll`].
    #[inline]
    unsafe fn turn(&mut self, lines: &Lines, agenda: &Agenda) -> Result<bool> {
        let Some(launch) = agenda.launches.get(self.launch) else { return Ok(self.see_off()) };
        let ticket = self.collectives.filter(|_| launch.content.is_collective());
        if self.stages.is_empty() {
            if ticket.is_some_and(|(ticket, _)| !lines.is_up(ticket)) {
                return Ok(false);
            }
            self.load(&launch.content, agenda)?;
        }
        // SAFETY: the caller's promise.
        let moved = unsafe { self.advance(lines, &launch.content) };
        if self.stages.iter().any(|&stage| stage != Stage::Done) {
            return Ok(moved);
        }
        let is_plan = matches!(launch.content, Content::Plan(_));
        if is_plan && self.descriptors.work.norm.width != 0 {
            // SAFETY: the caller's promise, and the peers are done with the buffers.
            unsafe { cpu::norm(&self.descriptors.work) };
        }
        if is_plan && self.descriptors.may_offer {
            self.descriptors.fabric.note_plan_queued();
        }
        if let Some((ticket, _)) = ticket.filter(|&(_, last)| last == self.launch) {
            lines.leave(ticket);
        }
        self.stages.clear();
        self.launch += 1;
        if self.launch == self.launches && self.descriptors.fabric.has_network() {
            self.descriptors.fabric.kick();
            self.see_off();
        }
        Ok(true)
    }

    #[inline]
    fn load(&mut self, content: &Content, agenda: &Agenda) -> Result<()> {
        let to = &mut self.descriptors;
        if !matches!(content, Content::Plan(call) if self.planned.as_ref() == Some(call)) {
            self.planned = None;
            to.load(content, agenda, None)?;
            self.host.prepare(&to.fabric, matches!(content, Content::Plan(_)).then_some(&to.work));
        }
        match content {
            Content::Plan(call) => {
                // Loading tells the proxy of traffic on the links that it does not always watch.
                let is_watched = to.work.bank == to.agreed.geometry.collectives;
                self.planned = (is_watched && !to.may_offer && call.extents == 0).then_some(*call);
                self.stages.push(Stage::Due);
            }
            Content::Routed(_) => self.stages.push(Stage::Due),
            Content::Messages(_, call) => {
                if let Some(call) = call {
                    let (status, track) = (to.work.executor.status, to.collectives_track());
                    // SAFETY: both are the rank's own.
                    let mut access = unsafe { self.host.access() };
                    executor::announce(&mut access, status, track, call.kind(), call.count);
                }
                self.stages.resize(to.routes.len(), Stage::Due);
            }
        }
        if to.fabric.has_network() {
            self.list_parcels(content);
        }
        Ok(())
    }

    fn list_parcels(&mut self, content: &Content) {
        let loaded = &self.descriptors;
        let of_collective = |peer: u32, call: &signature::Signature| Parcel {
            peer,
            traffic: Traffic::Collectives,
            track: loaded.collectives_track(),
            kind: call.kind(),
            count: call.count,
        };
        match content {
            Content::Plan(call) => {
                let ports = (0..MAX_PORTS).filter(|port| loaded.work.writes >> port & 1 != 0);
                let peers = ports.map(|port| loaded.work.links[port].rank);
                self.parcels.extend(peers.map(|peer| of_collective(peer, call.name())));
            }
            Content::Routed(call) => {
                let peers = (0..loaded.agreed.ranks).filter(|&peer| peer != loaded.rank);
                self.parcels.extend(peers.map(|peer| of_collective(peer, &call.signature)));
            }
            Content::Messages(_, call) => {
                let sends = loaded.routes.iter().filter(|route| route.direction == ROUTE_SEND);
                self.parcels.extend(sends.map(|route @ Route { link, end, .. }| match call {
                    Some(call) => of_collective(link.rank, call),
                    None => {
                        let last = &loaded.transfers[*end as usize - 1];
                        let (peer, track) = (link.rank, link.tracks + loaded.bank(route).track(0));
                        Parcel {
                            peer,
                            traffic: Traffic::Sends,
                            track,
                            kind: last.kind,
                            count: last.count,
                        }
                    }
                }));
            }
        }
    }

    /// Forgets the parcels that have left, and returns whether any had.
    fn see_off(&mut self) -> bool {
        let (since, had) =
            (*self.sending_since.get_or_insert_with(Instant::now), self.parcels.len());
        self.parcels.retain(|parcel| {
            !self.descriptors.fabric.has_left(parcel.peer as usize, parcel.traffic, since)
        });
        // SAFETY: only the rank's tracks are read.
        let mut access = unsafe { self.host.access() };
        for &Parcel { peer, track, kind, count, .. } in &self.parcels {
            let calls = (access.load(track) >> 32) as u32;
            let ours = signature::words(calls.wrapping_sub(1), kind, count);
            self.reports.stalls.push(Stall { peer, reading: false, ours, theirs: None });
        }
        self.parcels.len() < had
    }

    /// # Safety
    /// The descriptors are those of `content`, whose buffers are valid.
    #[inline]
    unsafe fn advance(&mut self, lines: &Lines, content: &Content) -> bool {
        let (loaded, mut stalled) = (&self.descriptors, |stall| self.reports.stalls.push(stall));
        // SAFETY: the caller's promise.
        let access = &mut unsafe { self.host.access() };
        // Over a network nothing arrives until the caller has pumped.
        let spins = !loaded.fabric.has_network() && self.stages.len() == 1;
        let call = match content {
            Content::Plan(_) => {
                return self.stages[0].advance(&loaded.work, access, spins, stalled);
            }
            Content::Routed(_) => {
                return self.stages[0].advance(&loaded.routed, access, spins, stalled);
            }
            Content::Messages(_, call) => call,
        };
        let mut moved = false;
        for (index, (route, stage)) in loaded.routes.iter().zip(&mut self.stages).enumerate() {
            let is_ordered =
                call.is_none() && matches!(route.direction, ROUTE_SEND | ROUTE_RECEIVE);
            let ticket = if is_ordered { self.routes[index] } else { None };
            if *stage == Stage::Done || ticket.is_some_and(|ticket| !lines.is_up(ticket)) {
                continue;
            }
            let (routes, channels) = (slice::from_ref(route), route.channels);
            let jobs = Transfers {
                bank: loaded.bank(route),
                routes,
                transfers: &loaded.transfers,
                channels,
            };
            moved |= stage.advance(&jobs, access, spins, &mut stalled);
            if let Some(ticket) = ticket.filter(|_| *stage == Stage::Done) {
                lines.leave(ticket);
            }
        }
        moved
    }

    /// # Safety
    /// The agenda's buffers are valid.
    #[cold]
    unsafe fn poison(&mut self, agenda: &Agenda) {
        let loaded = &self.descriptors;
        // A call whose last data cannot leave has failed too.
        let due = &agenda.launches[self.launch.min(self.launches - 1)..];
        let fill = |output: u64, bytes: u64| {
            if output != 0 {
                // SAFETY: an output of a checked call.
                unsafe { (output as *mut u8).write_bytes(0xFF, bytes as usize) }
            }
        };
        for launch in due {
            match &launch.content {
                Content::Plan(call) => {
                    let bytes = call.output_bytes(loaded.rank, loaded.agreed.ranks);
                    fill(call.output, bytes);
                    call.norm.results(bytes).for_each(|(start, bytes)| fill(start, bytes));
                }
                Content::Routed(call) => {
                    call.results(loaded.agreed.ranks).for_each(|(start, bytes)| fill(start, bytes))
                }
                Content::Messages(range, _) => agenda.messages[range.clone()]
                    .iter()
                    .for_each(|message| fill(message.transfer.output, message.transfer.bytes)),
            }
        }
        self.launch = self.launches;
        self.parcels.clear();
    }
}
