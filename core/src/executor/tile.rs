//! Where a step's tile lies in the rank's own buffers.

use super::{Channel, Machine};
use crate::descriptor::{Extents, Step, StepFlags};

/// One tile of one chunk.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// Bytes from the start of each buffer.
    pub input: u64,
    pub output: u64,
    pub bytes: u64,
}

impl Channel<'_> {
    /// The tile with this index that the step moves for a port.
    #[inline(always)]
    pub fn tile(&self, machine: &mut impl Machine, step: Step, port: usize, index: u64) -> Tile {
        let each = step.flags.contains(StepFlags::EACH);
        let (chunk, reads_input) = match each {
            true => (self.links[port].chunk, port == self.own || step.dests >> port & 1 != 0),
            false => (step.chunk, step.sources >> self.own & 1 != 0),
        };
        let Some([moved, kept]) = self.lap else {
            return self.tile_of(machine, chunk, reads_input, index);
        };
        let tile = self.tile_of(machine, chunk + moved, reads_input, index);
        let is_dropped = each && !reads_input && chunk + moved != kept;
        Tile { bytes: if is_dropped { 0 } else { tile.bytes }, ..tile }
    }

    #[inline(always)]
    pub fn tile_of(
        &self,
        machine: &mut impl Machine,
        chunk: u32,
        reads_input: bool,
        index: u64,
    ) -> Tile {
        let (task, chunk) = (self.task, u64::from(chunk));
        let (input, output, count) = if task.extents == 0 {
            let count = task.total.saturating_sub(chunk * task.chunk);
            (chunk * task.input_stride, chunk * task.output_stride, count)
        } else {
            let at = task.extents + chunk * size_of::<Extents>() as u64;
            let [input, inputs, output, outputs] = [0, 8, 16, 24].map(|to| machine.load(at + to));
            (input, output, if reads_input { inputs } else { outputs })
        };
        let offset = index * u64::from(task.tile);
        Tile {
            input: task.bytes(input + offset),
            output: task.bytes(output + offset),
            bytes: task.bytes(count.min(task.chunk).saturating_sub(offset).min(task.tile.into())),
        }
    }
}
