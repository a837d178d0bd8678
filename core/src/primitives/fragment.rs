//! Where the elements of a 16×16×16 matrix product lie in the lanes of a wave.
//!
//! A lane's *items* are numbered as they are packed into its registers, from the lowest bits up.

/// A matrix of `C += A × B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The left factor.
    A,
    /// The right factor.
    B,
    /// The sums.
    C,
}

/// An element of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// From 0 to 15.
    pub row: usize,
    /// From 0 to 15.
    pub column: usize,
}

/// How a generation of GPUs spreads a matrix over a wave. One with no matrix instructions takes
/// [`Self::Mma`] or [`Self::Mfma`], whichever has its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneMap {
    /// gfx11's WMMA: each half of the wave holds all of both factors.
    RepeatedWmma,
    /// gfx12's WMMA: the halves share the factors out.
    SplitWmma,
    /// CDNA's MFMA, over 64 lanes.
    Mfma,
    /// NVIDIA's `mma`, once for each 8 columns of B and C.
    Mma,
}

impl LaneMap {
    /// The width of the wave.
    pub const fn lanes(self) -> usize {
        if matches!(self, Self::Mfma) { 64 } else { 32 }
    }

    /// How many elements of the operand each lane holds.
    pub const fn items(self, operand: Operand) -> usize {
        match (self, operand) {
            (Self::RepeatedWmma, Operand::A | Operand::B) => 16,
            _ => 256 / self.lanes(),
        }
    }

    /// The element that a lane holds as this item.
    ///
    /// # Panics
    /// If there is no such lane or item.
    pub const fn cell(self, operand: Operand, lane: usize, item: usize) -> Cell {
        assert!(lane < self.lanes() && item < self.items(operand));
        let (line, part) = (lane % 16, lane / 16);
        let (row, column) = match (self, operand) {
            (_, Operand::B) => {
                let Cell { row, column } = self.cell(Operand::A, lane, item);
                (column, row)
            }
            (Self::RepeatedWmma, Operand::A) => (line, item),
            (Self::RepeatedWmma, Operand::C) => (2 * item + part, line),
            (Self::SplitWmma, Operand::A) => (line, item / 4 * 8 + 4 * part + item % 4),
            (Self::SplitWmma, Operand::C) => (8 * part + item, line),
            (Self::Mfma, Operand::A) => (line, 4 * part + item),
            (Self::Mfma, Operand::C) => (4 * part + item, line),
            (Self::Mma, _) => (lane / 4 + item / 2 % 2 * 8, item / 4 * 8 + lane % 4 * 2 + item % 2),
        };
        Cell { row, column }
    }
}
