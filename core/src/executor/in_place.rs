//! A collective on registered buffers: meet the peers, move the rank's chunk, meet again.

use super::{Channel, Machine, Stall, join, load_flagged, ports, split, store_flagged};
use crate::descriptor::{
    MAX_PORTS, Offer, POSITION_DONE, POSITION_LEAVING, POSITION_VISITING, Task, Track, Work,
};

impl Work {
    #[inline]
    pub(super) fn partner_ports(&self) -> u16 {
        self.partners as u16
    }

    #[inline(never)]
    pub(super) fn offer(&self, machine: &mut impl Machine, channel: &Channel) {
        // Peers may touch the buffers as soon as they see this.
        machine.release();
        let [a, b, c, d] = channel.signature();
        for port in ports(self.partner_ports()) {
            let [e, f] = split(self.offers[port].input);
            let [g, h] = split(self.offers[port].output);
            let at = self.links[port].outbox + self.bank.offer(channel.index);
            store_flagged(machine, at, channel.sequence, [a, b, c, d, e, f, g, h]);
        }
        // A peer that quits either finds this offer and waits, or its own is found missing here.
        machine.fence();
    }

    /// After this, the job does not touch the peers' buffers.
    #[inline]
    pub(super) fn take_back_offer(&self, machine: &mut impl Machine, channel: &Channel) {
        for port in ports(if self.in_place.repeat > 0 { self.partner_ports() } else { 0 }) {
            machine.store(self.links[port].outbox + self.bank.offer(channel.index), 0);
        }
    }

    pub(super) fn post_done(&self, machine: &mut impl Machine, channel: &Channel, done: u32) {
        for port in ports(self.partner_ports()) {
            machine.store(self.links[port].outbox + self.bank.done(channel.index), done.into());
        }
    }

    /// How many calls the peer has finished in place.
    pub(super) fn done_by(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        port: usize,
    ) -> u32 {
        machine.load(self.links[port].inbox + self.bank.done(channel.index)) as u32
    }

    /// Every peer's offer, or `None` once some peer has sent data instead.
    pub(super) fn collect_offers(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
    ) -> Result<Option<[Offer; MAX_PORTS]>, Stall> {
        let mut offers = [Offer::default(); MAX_PORTS];
        let mut missing = None;
        for port in ports(self.partner_ports()) {
            let at = self.links[port].inbox + self.bank.offer(channel.index);
            if let Some(words) = load_flagged::<8>(machine, at, channel.sequence) {
                channel.check(port, &words)?;
                offers[port] =
                    Offer { input: join(words[4], words[5]), output: join(words[6], words[7]) };
            } else if channel.peek(machine, port).is_some() {
                return Ok(None);
            } else {
                missing = missing.or(Some(port));
            }
        }
        let Some(port) = missing else { return Ok(Some(offers)) };
        self.stop_if_a_peer_quit(machine, channel)?;
        Err(channel.stall(port, true))
    }

    fn task_in_place(&self) -> (Task, u64) {
        let task = Task { tile: self.in_place_tile, ..self.task };
        (task, task.chunk.div_ceil(task.tile.into()))
    }

    /// Moves one tile, if the offers still stand.
    #[inline(never)]
    pub(super) fn work_in_place(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        let Some(offers) = self.collect_offers(machine, channel)? else {
            self.take_back_offer(machine, channel);
            track.position = 0;
            return Ok(());
        };
        if self.visits() {
            track.position = POSITION_VISITING;
            return Ok(());
        }
        let ((task, tiles), tile) = (self.task_in_place(), self.tile(job, track.round));
        let channel = &Channel { task: &task, ..*channel };
        machine.acquire();
        channel.in_place(machine, self.in_place, tile, &offers);
        self.mind_quitters(machine, channel, tile, &offers)?;
        track.round += 1;
        if self.tile(job, track.round) >= tiles {
            self.begin_to_leave(machine, channel, track);
        }
        Ok(())
    }

    pub(super) fn begin_to_leave(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        track: &mut Track,
    ) {
        track.steps = track.steps.wrapping_add(1);
        self.post_done(machine, channel, track.steps);
        track.position = POSITION_LEAVING;
    }

    #[inline(never)]
    pub(super) fn leave(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        // What was read of a peer's buffer counts only if its word still stands afterwards.
        machine.acquire();
        let is_late = |&port: &usize| self.done_by(machine, channel, port) != track.steps;
        if let Some(late) = ports(self.partner_ports()).find(is_late) {
            return Err(channel.stall(self.quitter(machine, channel).unwrap_or(late), true));
        }
        machine.acquire();
        if self.afterwards.repeat > 0 {
            let (task, tiles) = self.task_in_place();
            for tile in (job.into()..tiles).step_by(self.channels.count() as usize) {
                Channel { task: &task, ..*channel }.afterwards(machine, self.afterwards, tile);
            }
        }
        track.position = POSITION_DONE;
        Ok(())
    }
}
