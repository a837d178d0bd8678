//! Which calls suit the kernels' shorter paths.

use crate::{
    DataType, Operator,
    descriptor::{
        Executor, Form, KIND_LINES, PIECE_BYTES, QUICK_NORM, QUICK_SUM_BYTES, RUN_BYTES,
        SMALL_PORTS, Transfer, Wire, Work,
    },
    signature::{data_type_of, operator_of},
};

impl Executor {
    /// Starts with this quick attempt, if it is not 0, unless tracing: an attempt writes none.
    pub fn try_quick(&mut self, attempt: u8) {
        self.quick = if self.trace == 0 { attempt } else { 0 };
    }
}

impl Work {
    pub fn data_type(&self) -> DataType {
        data_type_of(self.task.kind).expect("planned from a type")
    }

    /// Whether the buffers and all their chunks and tiles start and end at multiples of this.
    pub fn is_aligned_to(&self, bytes: u64) -> bool {
        let task = &self.task;
        let lengths = task.bytes(task.chunk | task.total | u64::from(task.tile));
        task.extents == 0
            && (task.input | task.output | task.epilogue.bias | lengths).is_multiple_of(bytes)
    }

    /// Whether it offers to run its steps in its partners' buffers.
    #[inline]
    pub fn visits(&self) -> bool {
        self.in_place.repeat > 0 && self.form == Form::Steps
    }

    /// Whether all that travels is elements, which any kernel can move.
    pub fn has_plain_wires(&self) -> bool {
        let steps = &self.steps[..self.step_count.into()];
        steps.iter().all(|step| (step.incoming, step.outgoing) == (Wire::Elements, Wire::Elements))
    }

    pub fn is_packed(&self) -> bool {
        self.steps[0].incoming.is_packed() || self.steps[0].outgoing.is_packed()
    }

    /// Whether the plan suits the small kernel: it has phases, over lines, with one tile for each
    /// channel, aligned to 4 bytes and not premultiplied.
    pub fn is_small(&self) -> bool {
        self.form != Form::Steps
            && self.task.kind & KIND_LINES != 0
            && (2..=SMALL_PORTS).contains(&self.ports)
            && self.in_place.repeat == 0
            && self.tiles == self.channels.count().into()
            && self.has_first_channels()
            && operator_of(self.task.kind) != Some(Operator::PreMulSum)
            && self.is_aligned_to(4)
    }

    /// If a small plan suits a quick attempt on waves of these lanes, its [`Executor::quick`].
    pub fn quick_attempt(&self, lanes: u32) -> Option<u8> {
        let bytes = self.task.tile << self.task.element_shift;
        let norms = self.norm.width != 0 && self.norm.scales == 0 && self.crews.own_tiles != 0;
        (self.form == Form::Swap && bytes <= QUICK_SUM_BYTES)
            .then(|| if norms { QUICK_NORM } else { bytes.div_ceil(8 * lanes) as u8 })
    }

    /// Whether it offers to read its peer's whole input.
    pub fn pulls(&self) -> bool {
        self.in_place.repeat > 0 && self.form == Form::Swap
    }

    /// Whether a sum that has made its offers suits the quick attempt in place.
    pub fn is_quick_in_place(&self) -> bool {
        self.in_place.repeat > 0
            && self.afterwards.repeat == 0
            && !self.visits()
            && matches!(self.ports, 2 | 4 | 8)
            && self.is_aligned_to(16)
            && self.task.bytes(self.task.chunk) <= PIECE_BYTES.into()
            && self.has_first_channels()
    }

    fn has_first_channels(&self) -> bool {
        self.channels.nth(self.channels.count() - 1) < self.channels.count()
    }
}

impl Transfer {
    /// Whether each channel has one tile of lines, which a wave can hold and is aligned to 4
    /// bytes. That suits the quick attempt.
    pub fn is_quick(&self) -> bool {
        self.kind & KIND_LINES != 0
            && self.tile_bytes <= RUN_BYTES
            && self.bytes <= u64::from(self.channels * self.tile_bytes)
            && (self.input | self.output | self.bytes).is_multiple_of(4)
    }
}
