//! How a GPU's waves share the rows of a norm. Each rank chooses for itself.

use crate::descriptor::{Crews, Form, MAX_CREW, MAX_WORKERS, Work};

/// A wave norms this much as soon as it norms less.
const LEAST_SPAN: u32 = 2 << 10;

impl Work {
    fn row_bytes(&self) -> u32 {
        self.norm.width << self.task.element_shift
    }

    /// Whether every row of every buffer is made of aligned vectors. So it is, if there is no norm.
    pub fn has_aligned_rows(&self) -> bool {
        let (task, norm) = (&self.task, &self.norm);
        let addresses = task.input | task.output | norm.residual | norm.weight | norm.quantised;
        norm.width == 0 || (addresses | u64::from(self.row_bytes())).is_multiple_of(16)
    }

    /// For a small plan whose waves can each norm the tile that they have summed.
    pub fn crews_of_tiles(&self) -> Option<Crews> {
        let (span, bytes) = (self.task.tile << self.task.element_shift, self.row_bytes());
        let suits = self.form == Form::Swap
            && self.norm.rows > 0
            && span.is_power_of_two()
            && bytes.is_multiple_of(span)
            && bytes / span <= MAX_CREW
            // A row's fp8 would land on input that another wave has yet to read.
            && self.norm.quantised != self.task.input;
        suits.then_some(Crews { size: bytes / span, span, own_tiles: 1, reserved: 0 })
    }

    /// The largest crews that these waves can form.
    pub fn crews(&self, waves: u32) -> Crews {
        let most = u64::from(waves.min(MAX_WORKERS as u32)) / self.norm.rows.max(1);
        let share = self.row_bytes().div_ceil(most.clamp(1, MAX_CREW.into()) as u32);
        let span = share.next_power_of_two().max(LEAST_SPAN);
        Crews { size: self.row_bytes().div_ceil(span), span, own_tiles: 0, reserved: 0 }
    }

    /// How many waves the norm can keep busy.
    pub fn norming_waves(&self) -> u32 {
        let waves = self.norm.rows.saturating_mul(self.crews(u32::MAX).size.into());
        waves.min(MAX_WORKERS as u64) as u32
    }
}
