//! How a rank gives up a call in place, so that no result lands among the ones in its output.
//!
//! It calls [`Work::withdraw`], waits while [`Work::has_guests`], calls [`Work::abandon`], and only
//! then fills its output. It may cut the wait short, since a peer may be dead or stopped. A stopped
//! peer that goes on finishes one tile at most, and then overwrites that with ones itself.

use super::{Channel, Machine, Stall, load_flagged, ports};
use crate::descriptor::{
    DONE_OFFSET, Offer, POSITION_DONE, POSITION_LEAVING, POSITION_VISITING, QUIT_LEFT, QUIT_OFFSET,
    QUIT_WAITING, Track, Work,
};

impl Work {
    fn quit_offset(&self, channel: &Channel) -> u64 {
        self.bank.done(channel.index) + u64::from(QUIT_OFFSET - DONE_OFFSET)
    }

    fn quit_word(&self, machine: &mut impl Machine, channel: &Channel, port: usize) -> u32 {
        machine.load(self.links[port].inbox + self.quit_offset(channel)) as u32
    }

    fn post_quit(&self, machine: &mut impl Machine, channel: &Channel, to: u16, word: u32) {
        for port in ports(to) {
            machine.store(self.links[port].outbox + self.quit_offset(channel), word.into());
        }
    }

    /// Calls `body` for each job that has offered the buffers and has not ended.
    fn each_offering<M: Machine>(
        &self,
        machine: &mut M,
        mut body: impl FnMut(&mut M, &Channel, Track),
    ) {
        for job in 0..if self.in_place.repeat > 0 { self.channels.count() } else { 0 } {
            let (channel, track, _) = self.job(machine, job);
            if (POSITION_VISITING..POSITION_DONE).contains(&track.position) {
                body(machine, &channel, track);
            }
        }
    }

    /// The peers that have offered too, and are not done.
    fn guests(&self, machine: &mut impl Machine, channel: &Channel, track: Track) -> u16 {
        let done = track.steps.wrapping_add((track.position != POSITION_LEAVING).into());
        let is_inside = |&port: &usize| {
            let offer = self.links[port].inbox + self.bank.offer(channel.index);
            load_flagged::<1>(machine, offer, channel.sequence).is_some()
                && self.done_by(machine, channel, port) != done
        };
        ports(self.partner_ports()).filter(is_inside).map(|port| 1 << port).sum()
    }

    /// Gives up a call that has started. No peer begins another tile in the buffers, and none
    /// succeeds with what it finds there later.
    pub fn withdraw(&self, machine: &mut impl Machine) {
        self.each_offering(machine, |machine, channel, track| {
            self.take_back_offer(machine, channel);
            if track.position == POSITION_LEAVING {
                self.post_done(machine, channel, track.steps.wrapping_sub(1));
            }
            machine.release();
            self.post_quit(machine, channel, self.partner_ports(), QUIT_WAITING);
        });
        machine.fence();
    }

    /// Whether a peer may still be at work in the buffers of a call that was withdrawn.
    pub fn has_guests(&self, machine: &mut impl Machine) -> bool {
        let mut all = 0;
        self.each_offering(machine, |machine, channel, track| {
            all |= self.guests(machine, channel, track)
        });
        all != 0
    }

    /// Ends the wait for guests.
    pub fn abandon(&self, machine: &mut impl Machine) {
        self.each_offering(machine, |machine, channel, track| {
            let guests = self.guests(machine, channel, track);
            self.post_quit(machine, channel, guests, QUIT_LEFT);
        });
        machine.fence();
    }

    pub(super) fn quitter(&self, machine: &mut impl Machine, channel: &Channel) -> Option<usize> {
        ports(self.partner_ports()).find(|&port| self.quit_word(machine, channel, port) != 0)
    }

    /// The job can then never end, and lets that peer go.
    pub(super) fn stop_if_a_peer_quit(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
    ) -> Result<(), Stall> {
        let Some(port) = self.quitter(machine, channel) else { return Ok(()) };
        machine.fence();
        self.take_back_offer(machine, channel);
        Err(channel.stall(port, true))
    }

    /// Follows each tile.
    pub(super) fn mind_quitters(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        tile: u64,
        offers: &[Offer],
    ) -> Result<(), Stall> {
        // A peer that has not left by the end of this fence fills its output after the tile.
        machine.fence();
        for port in ports(self.in_place.dests & self.partner_ports()) {
            if self.quit_word(machine, channel, port) == QUIT_LEFT {
                channel.spoil(machine, self.in_place, tile, offers[port]);
            }
        }
        self.stop_if_a_peer_quit(machine, channel)
    }
}
