//! Steps that use FIFOs to reach other nodes, and registered buffers within the rank's own.

use super::{
    Channel, Machine, Stall,
    step::{Slots, Ways},
    transform::{Offered, Places},
};
use crate::descriptor::{POSITION_DONE, POSITION_VISITING, StepFlags, Track, Work};

/// One step on the tile with this index.
struct Visit<'a> {
    work: &'a Work,
    index: u64,
    slots: Slots<'a>,
    buffers: Offered<'a>,
}

impl Places for Visit<'_> {
    fn source(&self, machine: &mut impl Machine, port: usize) -> u64 {
        match self.bypassed() >> port & 1 {
            0 => self.slots.source(machine, port),
            _ => self.buffers.source(machine, port),
        }
    }

    fn dest(&self, machine: &mut impl Machine, port: usize) -> u64 {
        match self.bypassed() >> port & 1 {
            0 => self.slots.dest(machine, port),
            _ => self.buffers.dest(machine, port),
        }
    }
}

impl Ways for Visit<'_> {
    fn bypassed(&self) -> u16 {
        self.work.partner_ports()
    }

    /// Another node would succeed with what was read of a partner that has quit.
    fn confirm(&self, machine: &mut impl Machine) -> Result<(), Stall> {
        self.work.mind_quitters(machine, self.slots.channel, self.index, self.buffers.offers)
    }
}

impl Work {
    /// Runs one step, if the offers still stand.
    #[inline(never)]
    pub(super) fn visit(
        &self,
        machine: &mut impl Machine,
        channel: &Channel,
        job: u32,
        track: &mut Track,
    ) -> Result<(), Stall> {
        let offers =
            &self.collect_offers(machine, channel)?.expect("partners that offer send none");
        track.position -= POSITION_VISITING;
        self.run_step(channel, job, track, |channel, step, index| {
            if step.flags.contains(StepFlags::EACH) {
                return Ok(());
            }
            let tile = channel.tile(machine, step, channel.own, index);
            let buffers = Offered { offers, input: tile.input, output: tile.output };
            let slots = Slots { channel, flags: step.flags };
            channel.exchange(machine, step, index, &Visit { work: self, index, slots, buffers })
        })?;
        match track.position {
            POSITION_DONE => self.begin_to_leave(machine, channel, track),
            _ => track.position += POSITION_VISITING,
        }
        Ok(())
    }
}
