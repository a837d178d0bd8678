//! The one verb of every plan: fold these sources in this order, write the result to these places.

use crate::number::Accumulator;
use crate::{DataType, Element, Operator, with_element};

/// One input of a [`Fold`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub address: u64,
    /// The bits of an element by which this source is multiplied first.
    pub scalar: Option<u64>,
}

/// A fold over `bytes` bytes of memory, named by element-aligned addresses.
///
/// `output` may equal one source or the bias. Where there are several sources, each copy may equal
/// one of them. Nothing else overlaps.
#[derive(Clone, Copy, Debug)]
pub struct Fold<'a> {
    pub data_type: DataType,
    /// `Avg` and `PreMulSum` combine as `Sum`: `divisor` and the scalars do the rest.
    pub operator: Operator,
    /// With no source the result is zeros. One source with no scalar and no divisor is copied
    /// bit for bit.
    pub sources: &'a [Source],
    /// The folded value is divided by this before it is rounded.
    pub divisor: Option<u32>,
    /// Each of these gets the rounded result.
    pub copies: &'a [u64],
    /// Gets the rounded result, combined with `bias` by the operator if there is one.
    pub output: Option<u64>,
    pub bias: Option<u64>,
    pub bytes: usize,
}

/// Memory that is read and written one element at a time. A word holds the element in its low bits.
pub trait ElementMemory {
    fn load(&mut self, address: u64, size: usize) -> u64;
    fn store(&mut self, address: u64, size: usize, word: u64);
}

/// Addresses are offsets into the slice.
impl ElementMemory for [u8] {
    fn load(&mut self, address: u64, size: usize) -> u64 {
        let mut word = [0; 8];
        word[..size].copy_from_slice(&self[address as usize..][..size]);
        u64::from_le_bytes(word)
    }

    fn store(&mut self, address: u64, size: usize, word: u64) {
        self[address as usize..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
    }
}

impl Fold<'_> {
    /// Whether the folded value is the bits of the only source.
    #[inline]
    pub fn is_copy(&self) -> bool {
        matches!(self.sources, [Source { scalar: None, .. }]) && self.divisor.is_none()
    }

    /// Runs the fold element by element. This defines what the faster versions must compute.
    pub fn run_scalar(&self, memory: &mut (impl ElementMemory + ?Sized)) {
        let size = self.data_type.size();
        for offset in (0..self.bytes as u64).step_by(size) {
            let mut load = |address| memory.load(address + offset, size);
            let (rounded, biased) =
                with_element!(self.data_type, T => self.element::<T>(&mut load));
            for copy in self.copies {
                memory.store(copy + offset, size, rounded);
            }
            if let Some(output) = self.output {
                memory.store(output + offset, size, biased);
            }
        }
    }

    /// One element of the copies and of the output.
    fn element<T: Element>(&self, load: &mut dyn FnMut(u64) -> u64) -> (u64, u64) {
        let widen = |word| T::from_word(word).widen();
        let rounded = if self.is_copy() {
            load(self.sources[0].address)
        } else {
            let terms = self.sources.iter().map(|source| {
                let value = widen(load(source.address));
                source.scalar.map_or(value, |scalar| value.times(widen(scalar)))
            });
            let folded = terms.reduce(|a, b| self.operator.combine(a, b)).unwrap_or_default();
            T::narrow(self.divisor.map_or(folded, |divisor| folded.divide(divisor))).to_word()
        };
        let biased = self.bias.map_or(rounded, |bias| {
            T::narrow(self.operator.combine(widen(rounded), widen(load(bias)))).to_word()
        });
        (rounded, biased)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bf16;

    /// Folds three bf16 values, with a fourth as the bias. Returns the copy and the output.
    fn run(values: [f32; 4], scalar: Option<f32>, divisor: Option<u32>) -> [f32; 2] {
        let word = |value| Bf16::from_f32(value).to_word();
        let mut memory = [0; 12];
        for (index, value) in values.into_iter().enumerate() {
            memory.store(2 * index as u64, 2, word(value));
        }
        let fold = Fold {
            data_type: DataType::Bf16,
            operator: Operator::Sum,
            sources: &[0, 2, 4].map(|address| Source { address, scalar: scalar.map(word) }),
            divisor,
            copies: &[8],
            output: Some(10),
            bias: Some(6),
            bytes: 2,
        };
        fold.run_scalar(&mut memory[..]);
        [8, 10].map(|address| Bf16::from_word(memory.load(address, 2)).to_f32())
    }

    #[test]
    fn sources_fold_in_order_and_round_once() {
        assert_eq!(run([256.0, 1.0, 1.0, 0.0], None, None), [258.0; 2]);
        assert_eq!(run([1e30, -1e30, 1.0, 0.0], None, None), [1.0; 2]);
        assert_eq!(run([1.0, 2.0, 3.0, 0.0], Some(2.0), Some(3)), [4.0; 2]);
    }

    #[test]
    fn the_bias_joins_the_rounded_value_in_the_output_alone() {
        assert_eq!(run([256.0, 1.0, 0.0, 1.0], None, None), [256.0; 2]);
        assert_eq!(run([1.0, 2.0, 3.0, 4.0], None, None), [6.0, 10.0]);
    }
}
