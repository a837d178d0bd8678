//! One step on one tile: check that it can run, move the data, tell the peers.

use super::{
    Channel, Machine, Stall, join, load_flagged, ports, scalar_at, split, staging, store_flagged,
    transform::Places,
};
use crate::{
    descriptor::{KIND_LINES, MAX_PORTS, Step, StepFlags, Track, Wire},
    layout::step_after,
    signature,
};

/// The slots of a step with these flags, or for lines the scratch memory that they pass through.
pub(super) struct Slots<'a> {
    pub channel: &'a Channel<'a>,
    pub flags: StepFlags,
}

/// Where a step over the FIFOs finds its peers' data.
pub(super) trait Ways: Places {
    /// The ports that it reaches without a FIFO.
    #[inline]
    fn bypassed(&self) -> u16 {
        0
    }

    /// Whether the peers may hear of what was just moved.
    #[inline]
    fn confirm(&self, _: &mut impl Machine) -> Result<(), Stall> {
        Ok(())
    }
}

impl Ways for Slots<'_> {}

impl Places for Slots<'_> {
    #[inline]
    fn source(&self, machine: &mut impl Machine, port: usize) -> u64 {
        let Channel { bank, index, links, .. } = *self.channel;
        if self.channel.uses_lines() {
            staging(machine, port)
        } else if self.flags.contains(StepFlags::ANSWERED) {
            let asked = self.channel.sending(machine, port).wrapping_sub(2);
            links[port].outbox + bank.bulk(index, asked)
        } else {
            self.channel.bulk_from(machine, port)
        }
    }

    #[inline]
    fn dest(&self, machine: &mut impl Machine, port: usize) -> u64 {
        if self.channel.uses_lines() {
            staging(machine, if self.flags.contains(StepFlags::EACH) { port } else { MAX_PORTS })
        } else if self.flags.contains(StepFlags::ANSWER) {
            self.source(machine, port)
        } else {
            self.channel.bulk_to(machine, port)
        }
    }
}

impl Channel<'_> {
    #[inline]
    pub fn signature(&self) -> [u32; 4] {
        signature::words(self.sequence, self.task.kind, self.task.count)
    }

    #[inline]
    pub fn stall(&self, port: usize, reading: bool) -> Stall {
        Stall { peer: self.links[port].rank, reading, ours: self.signature(), theirs: None }
    }

    /// Fails if a peer's words name another call.
    #[inline]
    pub fn check(&self, port: usize, words: &[u32]) -> Result<(), Stall> {
        let theirs = [words[0], words[1], words[2], words[3] & 0xFFFF];
        match theirs == self.signature() {
            true => Ok(()),
            false => Err(Stall { theirs: Some(theirs), ..self.stall(port, true) }),
        }
    }

    #[inline]
    pub fn sent_at(&self, port: usize) -> u64 {
        self.links[port].tracks + self.bank.track(self.index)
    }

    #[inline]
    fn received_at(&self, port: usize) -> u64 {
        self.sent_at(port) + size_of::<Track>() as u64
    }

    #[inline]
    pub fn uses_lines(&self) -> bool {
        self.task.kind & KIND_LINES != 0
    }

    /// The number of the next step to this port.
    #[inline]
    fn sending(&self, machine: &mut impl Machine, port: usize) -> u32 {
        step_after(machine.load(self.sent_at(port)) as u32)
    }

    /// The number of the next step from this port.
    #[inline]
    fn receiving(&self, machine: &mut impl Machine, port: usize) -> u32 {
        step_after(machine.load(self.received_at(port)) as u32)
    }

    /// The bulk slots of those steps.
    #[inline]
    pub fn bulk_to(&self, machine: &mut impl Machine, port: usize) -> u64 {
        self.links[port].outbox + self.bank.bulk(self.index, self.sending(machine, port))
    }

    #[inline]
    pub fn bulk_from(&self, machine: &mut impl Machine, port: usize) -> u64 {
        self.links[port].inbox + self.bank.bulk(self.index, self.receiving(machine, port))
    }

    /// The header of the next step from this port, if that has come.
    #[inline]
    pub fn peek(&self, machine: &mut impl Machine, port: usize) -> Option<[u32; 6]> {
        let number = self.receiving(machine, port);
        load_flagged(machine, self.links[port].inbox + self.bank.header(self.index, number), number)
    }

    /// Runs the step over the FIFOs, or changes nothing.
    #[inline(always)]
    pub fn exchange(
        &self,
        machine: &mut impl Machine,
        step: Step,
        tile: u64,
        slots: &impl Ways,
    ) -> Result<(), Stall> {
        let peers = !(1 << self.own | slots.bypassed());
        let (reads, writes) = (step.sources & peers, step.dests & peers);
        for port in ports(reads) {
            self.receive(machine, step, port, tile)?;
        }
        if let Some(port) = ports(writes).find(|&port| !self.has_room(machine, port)) {
            return Err(self.stall(port, false));
        }

        machine.acquire();
        let scalar = self.fetch_scalar(machine);
        self.transform(machine, step, tile, slots);
        slots.confirm(machine)?;
        for port in ports(writes) {
            self.scrub_if_due(machine, port);
            if self.uses_lines() {
                let staged = slots.dest(machine, port);
                let bytes = self.tile(machine, step, port, tile).bytes;
                self.put_lines(machine, port, staged, bytes);
            }
        }
        machine.release();

        for port in ports(writes) {
            let mut bytes = self.tile(machine, step, port, tile).bytes;
            if step.outgoing != Wire::Elements {
                bytes = step.outgoing.bytes(self.data_type(), bytes);
            }
            self.post(machine, port, bytes, scalar);
        }
        for port in ports(if step.flags.contains(StepFlags::KEEP) { 0 } else { reads }) {
            self.free(machine, port);
        }
        Ok(())
    }

    /// Comes before the lines and the release of each step to this port.
    #[inline(always)]
    pub fn scrub_if_due(&self, machine: &mut impl Machine, port: usize) {
        let (bank, number) = (self.bank, self.sending(machine, port));
        if bank.scrubs(number) {
            scrub(
                machine,
                self.links[port].outbox + bank.lines(self.index, number),
                2 * bank.line_bytes,
            );
        }
    }

    /// Ends a step to this port with its header. A release has come after its payload.
    #[inline(always)]
    pub fn post(&self, machine: &mut impl Machine, port: usize, bytes: u64, scalar: u64) {
        let ([sequence, kind, count_low, count_high], [scalar_low, scalar_high]) =
            (self.signature(), split(scalar));
        let (bank, outbox, number) =
            (self.bank, self.links[port].outbox, self.sending(machine, port));
        let length = count_high | (bytes.div_ceil(8) as u32) << 16;
        let header = [sequence, kind, count_low, length, scalar_low, scalar_high];
        store_flagged(machine, outbox + bank.header(self.index, number), number, header);
        // The peer's cache holds the next slot. A step like this one should find it here.
        let next = step_after(count_step(machine, self.sent_at(port)));
        machine.prefetch(outbox + bank.header(self.index, next), true);
        prefetch_short(machine, outbox + bank.bulk(self.index, next), bytes, true);
    }

    /// Ends a step from this port with its credit.
    #[inline(always)]
    pub fn free(&self, machine: &mut impl Machine, port: usize) {
        let received = count_step(machine, self.received_at(port));
        machine.store(self.links[port].outbox + self.bank.credit(self.index), received.into());
    }

    /// Checks that the port's next step has come, and puts its premultiplier and lines in scratch.
    #[inline(always)]
    fn receive(
        &self,
        machine: &mut impl Machine,
        step: Step,
        port: usize,
        tile: u64,
    ) -> Result<(), Stall> {
        let (inbox, number) = (self.links[port].inbox, self.receiving(machine, port));
        let bytes = self.tile(machine, step, port, tile).bytes;
        prefetch_short(machine, inbox + self.bank.bulk(self.index, number), bytes, false);
        let header = self.peek(machine, port).ok_or_else(|| self.stall(port, true))?;
        self.check(port, &header)?;
        machine.store(scalar_at(machine, port), join(header[4], header[5]));
        if self.uses_lines() {
            self.take_lines(machine, port, staging(machine, port), bytes)?;
        }
        Ok(())
    }

    /// The payload of the next step to this port.
    #[inline(always)]
    pub fn put_lines(&self, machine: &mut impl Machine, port: usize, from: u64, bytes: u64) {
        let number = self.sending(machine, port);
        let lines = self.links[port].outbox + self.bank.lines(self.index, number);
        pack(machine, from, lines, bytes, number);
    }

    /// The payload of the next step from this port.
    #[inline(always)]
    pub fn take_lines(
        &self,
        machine: &mut impl Machine,
        port: usize,
        to: u64,
        bytes: u64,
    ) -> Result<(), Stall> {
        let number = self.receiving(machine, port);
        let lines = self.links[port].inbox + self.bank.lines(self.index, number);
        unpack(machine, lines, to, bytes, number).ok_or_else(|| self.stall(port, true))
    }

    /// The peer's cache holds the credit, so it is fetched once for half of the slots.
    #[inline]
    pub fn has_room(&self, machine: &mut impl Machine, port: usize) -> bool {
        let (sent, half) = (machine.load(self.sent_at(port)) as u32, self.bank.slots / 2);
        sent & (half - 1) != 0 || {
            let credit = machine.load(self.links[port].inbox + self.bank.credit(self.index));
            sent.wrapping_sub(credit as u32) <= half
        }
    }

    /// Puts this rank's premultiplier in scratch, and returns it.
    #[inline]
    fn fetch_scalar(&self, machine: &mut impl Machine) -> u64 {
        let at = scalar_at(machine, self.own);
        machine.store(at, self.task.scalar);
        if self.task.scalar_address != 0 {
            machine.copy(self.task.scalar_address, at, self.data_type().size());
        }
        machine.load(at)
    }
}

/// A short payload then travels along with its header, and not after it.
#[inline]
fn prefetch_short(machine: &mut impl Machine, slot: u64, bytes: u64, writing: bool) {
    const SHORT: u64 = 512;
    for line in 0..if bytes <= SHORT { bytes.div_ceil(64) } else { 0 } {
        machine.prefetch(slot + 64 * line, writing);
    }
}

#[cold]
#[inline(never)]
fn scrub(machine: &mut impl Machine, lines: u64, bytes: u32) {
    (0..bytes).step_by(8).for_each(|at| machine.store(lines + u64::from(at), 0));
}

#[inline(never)]
fn pack(machine: &mut impl Machine, from: u64, lines: u64, bytes: u64, step: u32) {
    for at in (0..bytes).step_by(8) {
        let values = split(machine.load(from + at));
        store_flagged(machine, lines + 2 * at, step, values);
    }
}

#[inline(never)]
fn unpack(machine: &mut impl Machine, lines: u64, to: u64, bytes: u64, step: u32) -> Option<()> {
    for at in (0..bytes).step_by(8) {
        let [low, high] = load_flagged(machine, lines + 2 * at, step)?;
        machine.store(to + at, join(low, high));
    }
    Some(())
}

/// Adds one to the steps of the track at this address, and returns them.
#[inline]
fn count_step(machine: &mut impl Machine, track: u64) -> u32 {
    let [steps, calls] = split(machine.load(track));
    let steps = steps.wrapping_add(1);
    machine.store(track, join(steps, calls));
    steps
}
