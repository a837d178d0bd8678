//! The one verb of every plan: fold these sources in this order, write the result to these places.

use crate::number::Accumulator;
use crate::{DataType, Element, Operator, descriptor::Wire, with_element};

impl Wire {
    /// How many times as long as in a buffer these elements are in a slot, at most.
    #[inline]
    pub const fn growth(self, data_type: DataType) -> u32 {
        match self {
            Self::Elements | Self::Int8 | Self::Int4 => 1,
            Self::Sums => (data_type.accumulator_size() / data_type.size()) as u32,
        }
    }

    /// What these bytes of a buffer take in a slot.
    #[inline]
    pub const fn bytes(self, data_type: DataType, bytes: u64) -> u64 {
        match self.is_packed() {
            true => self.packed_bytes(bytes / data_type.size() as u64),
            false => bytes * self.growth(data_type) as u64,
        }
    }
}

/// One input of a [`Fold`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    pub address: u64,
    /// The bits of an element by which this source is multiplied first, unless it is sums.
    pub scalar: Option<u64>,
}

/// A fold over `bytes` bytes of elements, named by element-aligned addresses.
///
/// `output` may equal any sources. Where there are several sources, each copy may equal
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
    /// Each of these gets the result.
    pub copies: &'a [u64],
    /// Gets the rounded result.
    pub output: Option<u64>,
    /// The place of the rank's own input among the sources.
    pub own_source: Option<usize>,
    /// The forms of what peers have sent, and of the copies.
    pub incoming: Wire,
    pub outgoing: Wire,
    pub bytes: usize,
}

/// Memory that is read and written one element at a time. A word holds the element in its low bits.
pub trait ElementMemory {
    fn load(&mut self, address: u64, size: usize) -> u64;
    fn store(&mut self, address: u64, size: usize, word: u64);

    fn read(&mut self, address: u64, bytes: &mut [u8]) {
        bytes.iter_mut().zip(address..).for_each(|(byte, at)| *byte = self.load(at, 1) as u8);
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        bytes.iter().zip(address..).for_each(|(&byte, at)| self.store(at, 1, byte.into()));
    }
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

impl<'a> Fold<'a> {
    /// Folds elements into the output alone.
    #[inline]
    pub fn new(
        data_type: DataType,
        operator: Operator,
        sources: &'a [Source],
        output: u64,
        bytes: usize,
    ) -> Self {
        let (divisor, copies, own_source, incoming, outgoing) = Default::default();
        let output = Some(output);
        Self {
            data_type,
            operator,
            sources,
            divisor,
            copies,
            output,
            own_source,
            incoming,
            outgoing,
            bytes,
        }
    }

    #[inline]
    pub fn has_plain_wires(&self) -> bool {
        (self.incoming, self.outgoing) == (Wire::Elements, Wire::Elements)
    }

    /// The form of the source in this place.
    #[inline]
    pub fn wire_of(&self, place: usize) -> Wire {
        let has_form =
            if self.incoming.is_packed() { self.own_source != Some(place) } else { place == 0 };
        if has_form { self.incoming } else { Wire::Elements }
    }

    /// Whether the folded value is the bits of the only source.
    #[inline]
    pub fn is_copy(&self) -> bool {
        matches!(self.sources, [Source { scalar: None, .. }])
            && self.divisor.is_none()
            && self.has_plain_wires()
    }

    /// Runs the fold element by element. This defines what the faster versions must compute.
    pub fn run_scalar(&self, memory: &mut (impl ElementMemory + ?Sized)) {
        if self.is_packed() {
            return self.run_packed(memory);
        }
        for index in 0..(self.bytes / self.data_type.size()) as u64 {
            with_element!(self.data_type, T => self.element::<T>(memory, index));
        }
    }

    fn element<T: Element>(&self, memory: &mut (impl ElementMemory + ?Sized), index: u64) {
        let size = |wire: Wire| size_of::<T>() * wire.growth(self.data_type) as usize;
        let at = |address: u64, wire: Wire| address + index * size(wire) as u64;
        let mut word = 0;
        let terms = self.sources.iter().enumerate().map(|(place, source)| {
            let wire = self.wire_of(place);
            word = memory.load(at(source.address, wire), size(wire));
            let widen = |word| T::from_word(word).widen();
            match (wire, source.scalar) {
                (Wire::Sums, _) => T::Accumulator::from_word(word),
                (_, None) => widen(word),
                (_, Some(scalar)) => widen(word).times(widen(scalar)),
            }
        });
        let folded = terms.reduce(|a, b| self.operator.combine(a, b)).unwrap_or_default();
        let folded = self.divisor.map_or(folded, |divisor| folded.divide(divisor));
        let rounded = if self.is_copy() { word } else { T::narrow(folded).to_word() };
        let sent = if self.outgoing == Wire::Sums { folded.to_word() } else { rounded };
        for &copy in self.copies {
            memory.store(at(copy, self.outgoing), size(self.outgoing), sent);
        }
        if let Some(output) = self.output {
            memory.store(at(output, Wire::Elements), size_of::<T>(), rounded);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bf16;

    fn word(value: f32) -> u64 {
        Bf16::from_f32(value).to_word()
    }

    /// Folds three bf16 values.
    fn run(values: [f32; 3], scalar: Option<f32>, divisor: Option<u32>) -> f32 {
        let mut memory = [0; 8];
        for (index, value) in values.into_iter().enumerate() {
            memory.store(2 * index as u64, 2, word(value));
        }
        let sources = [0, 2, 4].map(|address| Source { address, scalar: scalar.map(word) });
        let fold = Fold { divisor, ..Fold::new(DataType::Bf16, Operator::Sum, &sources, 6, 2) };
        fold.run_scalar(&mut memory[..]);
        Bf16::from_word(memory.load(6, 2)).to_f32()
    }

    #[test]
    fn sources_fold_in_order_and_round_once() {
        assert_eq!(run([256.0, 1.0, 1.0], None, None), 258.0);
        assert_eq!(run([1e30, -1e30, 1.0], None, None), 1.0);
        assert_eq!(run([1.0, 2.0, 3.0], Some(2.0), Some(3)), 4.0);
    }

    #[test]
    fn sums_come_and_go_unrounded() {
        let mut memory = [0; 12];
        memory.store(0, 4, 257.0f32.to_word());
        memory.store(4, 2, word(2.0));
        let sources = [0, 4].map(|address| Source { address, scalar: None });
        let fold = Fold::new(DataType::Bf16, Operator::Sum, &sources, 6, 2);
        Fold { copies: &[8], incoming: Wire::Sums, outgoing: Wire::Sums, ..fold }
            .run_scalar(&mut memory[..]);
        assert_eq!((memory.load(8, 4), memory.load(6, 2)), (259.0f32.to_word(), word(260.0)));
    }
}
