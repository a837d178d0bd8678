//! Sums whose values travel as small integers. `kernels/src/collectives/packing.h` gives the same
//! bits.
//!
//! A block's *top* is its largest finite magnitude, cut to 9 significant bits. A code counts 127ths
//! or 7ths of that. The one code below those stands for whatever is not finite.

use core::array;

use crate::{
    Bf16, DataType, Element, F16,
    descriptor::{GROUP_SCALE_BYTES, PACKED_BLOCK, PACKED_GROUP, Wire},
    fold::{ElementMemory, Fold},
};

/// No call with a shorter input is packed.
pub const LEAST_BYTES: u64 = 64 << 10;

const BLOCK: usize = PACKED_BLOCK as usize;
const INFINITE: u32 = f32::INFINITY.to_bits();
/// A top has no sign and 8 bits of fraction, so its scale is this much shorter than an f32.
const SCALE_SHIFT: u32 = 15;
/// Scales below this are of subnormal tops, and name a power of two.
const NORMAL_SCALE: u32 = f32::MIN_POSITIVE.to_bits() >> SCALE_SHIFT;
/// Two to the 64th. Without it, the inverse of a tiny top would overflow.
const BOOST: f32 = f32::from_bits((127 + 64) << 23);
/// Adding it leaves the nearest integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

impl Wire {
    #[inline]
    pub const fn is_packed(self) -> bool {
        matches!(self, Self::Int8 | Self::Int4)
    }

    /// Of a packed form.
    #[inline]
    pub const fn packed_bytes(self, elements: u64) -> u64 {
        let block_bytes = if matches!(self, Self::Int8) { 32 } else { 16 };
        elements.div_ceil(PACKED_GROUP as u64) * GROUP_SCALE_BYTES as u64
            + elements.div_ceil(PACKED_BLOCK as u64) * block_bytes
    }
}

/// The codes have `BITS` bits, in two's complement.
struct Block<const BITS: u32> {
    scale: u16,
    codes: [i32; BLOCK],
}

impl<const BITS: u32> Block<BITS> {
    const LARGEST: i32 = (1 << (BITS - 1)) - 1;
    const NOT_FINITE: i32 = -Self::LARGEST - 1;
    const WIRE: Wire = if BITS == 8 { Wire::Int8 } else { Wire::Int4 };

    #[inline(always)]
    fn top(scale: u16) -> f32 {
        let scale = u32::from(scale);
        f32::from_bits(if scale < NORMAL_SCALE { 1 << (scale % 32) } else { scale << SCALE_SHIFT })
    }

    #[inline(always)]
    fn encode(values: &[f32; BLOCK]) -> Self {
        let magnitude = |value: f32| value.abs().to_bits();
        let mut largest = 0;
        for &value in values {
            largest = largest.max(if magnitude(value) < INFINITE { magnitude(value) } else { 0 });
        }
        let scale = match largest >> SCALE_SHIFT {
            ..NORMAL_SCALE => u32::BITS - largest.leading_zeros(),
            scale => scale,
        } as u16;
        let top = Self::top(scale);
        let boost = if top < 1.0 / BOOST { BOOST } else { 1.0 };
        let inverse = Self::LARGEST as f32 / (top * boost);
        let mut codes = [0; BLOCK];
        for (code, &value) in codes.iter_mut().zip(values) {
            let rounded = (value * boost * inverse + ROUNDER).to_bits();
            let rounded = rounded.wrapping_sub(ROUNDER.to_bits()) as i32;
            *code = if magnitude(value) < INFINITE { rounded } else { Self::NOT_FINITE };
        }
        Self { scale, codes }
    }

    #[inline(always)]
    fn decode(&self) -> [f32; BLOCK] {
        let (top, mut values) = (Self::top(self.scale), [0.0; BLOCK]);
        for (value, &code) in values.iter_mut().zip(&self.codes) {
            let finite = code as f32 * (1.0 / Self::LARGEST as f32) * top;
            *value = if code == Self::NOT_FINITE { f32::NAN } else { finite };
        }
        values
    }

    /// The addresses of the scale and of the codes of the block that starts at this element.
    #[inline(always)]
    fn places(slot: u64, first: u64) -> [u64; 2] {
        let within = first % u64::from(PACKED_GROUP);
        let group = slot + Self::WIRE.packed_bytes(first - within);
        let codes = u64::from(GROUP_SCALE_BYTES) + within * u64::from(BITS) / 8;
        [group + within / u64::from(PACKED_BLOCK) * 2, group + codes]
    }

    /// Four-bit codes lie in runs of 16: the first 8 in low halves of bytes, the rest in high ones.
    #[inline(always)]
    fn load(memory: &mut (impl ElementMemory + ?Sized), slot: u64, first: u64) -> Self {
        let ([scale_at, codes_at], mut codes) = (Self::places(slot, first), [0; BLOCK]);
        for (run, codes) in codes.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let mut word = |at: usize| memory.load(codes_at + 8 * at as u64, 8);
            let words = match BITS {
                8 => [word(2 * run), word(2 * run + 1)],
                _ => [word(run) << 4, word(run)],
            };
            for (code, &byte) in codes.iter_mut().zip(words.map(u64::to_le_bytes).as_flattened()) {
                *code = i32::from(byte as i8) >> (8 - BITS);
            }
        }
        Self { scale: memory.load(scale_at, 2) as u16, codes }
    }

    #[inline(always)]
    fn store(&self, memory: &mut (impl ElementMemory + ?Sized), slot: u64, first: u64) {
        const LOW_HALVES: u64 = 0x0F0F_0F0F_0F0F_0F0F;
        let ([scale_at, codes_at], mut bytes) = (Self::places(slot, first), [0; BLOCK]);
        for (byte, &code) in bytes.iter_mut().zip(&self.codes) {
            *byte = code as u8;
        }
        let word = |at: usize| u64::from_le_bytes(bytes.as_chunks().0[at]);
        for at in 0..BITS as usize / 2 {
            let packed = match BITS {
                8 => word(at),
                _ => word(2 * at) & LOW_HALVES | (word(2 * at + 1) & LOW_HALVES) << 4,
            };
            memory.store(codes_at + 8 * at as u64, 8, packed);
        }
        memory.store(scale_at, 2, self.scale.into());
    }
}

impl Fold<'_> {
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.incoming.is_packed() || self.outgoing.is_packed()
    }

    /// Runs a sum that [`Self::is_packed`]. It is inlined, to get its caller's vector instructions.
    #[inline(always)]
    pub fn run_packed(&self, memory: &mut (impl ElementMemory + ?Sized)) {
        match (self.data_type, self.incoming == Wire::Int8 || self.outgoing == Wire::Int8) {
            (DataType::F16, true) => self.blocks::<F16, 8>(memory),
            (DataType::F16, false) => self.blocks::<F16, 4>(memory),
            (DataType::Bf16, true) => self.blocks::<Bf16, 8>(memory),
            (DataType::Bf16, false) => self.blocks::<Bf16, 4>(memory),
            (_, true) => self.blocks::<f32, 8>(memory),
            (_, false) => self.blocks::<f32, 4>(memory),
        }
    }

    /// Each rank must get the same bits. So the rank's own input is packed as its peers get it, and
    /// its output is what they will unpack.
    #[inline(always)]
    fn blocks<T: Element<Accumulator = f32>, const BITS: u32>(
        &self,
        memory: &mut (impl ElementMemory + ?Sized),
    ) {
        let (size, count) = (size_of::<T>(), (self.bytes / size_of::<T>()) as u64);
        for first in (0..count).step_by(BLOCK) {
            let length = (count - first).min(BLOCK as u64) as usize;
            let at = |buffer: u64, index: usize| buffer + (first + index as u64) * size as u64;
            let mut block = Block::<BITS> { scale: 0, codes: [0; BLOCK] };
            let mut sums = [-0.0; BLOCK];
            for (place, source) in self.sources.iter().enumerate() {
                block = if self.own_source == Some(place) {
                    let mut word = |index| memory.load(at(source.address, index), size);
                    let mut elements = [T::default(); BLOCK];
                    each_of(length, |index| elements[index] = T::from_word(word(index)));
                    Block::encode(&array::from_fn(|index| elements[index].widen()))
                } else {
                    Block::load(memory, source.address, first)
                };
                if self.sources.len() > 1 || self.output.is_some() {
                    sums.iter_mut().zip(block.decode()).for_each(|(sum, term)| *sum += term);
                }
            }
            // A lone source keeps its codes.
            if self.sources.len() > 1 && !self.copies.is_empty() {
                block = Block::encode(&sums);
                sums = block.decode();
            }
            self.copies.iter().for_each(|&slot| block.store(memory, slot, first));
            if let Some(output) = self.output {
                let mut rounded = [T::default(); BLOCK];
                rounded.iter_mut().zip(sums).for_each(|(rounded, sum)| *rounded = T::narrow(sum));
                each_of(length, |index| memory.store(at(output, index), size, rounded[index].to_word()));
            }
        }
    }
}

/// A whole block's loop has a length that the compiler knows.
#[inline(always)]
fn each_of(length: usize, body: impl FnMut(usize)) {
    if length == BLOCK { (0..BLOCK).for_each(body) } else { (0..length).for_each(body) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn there_and_back<const BITS: u32>(given: &[f32]) -> [f32; BLOCK] {
        let values = array::from_fn(|index| given.get(index).copied().unwrap_or(0.0));
        let mut slot = [0; 128];
        Block::<BITS>::encode(&values).store(&mut slot[..], 0, 0);
        Block::<BITS>::load(&mut slot[..], 0, 0).decode()
    }

    #[test]
    fn codes_count_parts_of_the_largest_finite_value() {
        let found = there_and_back::<4>(&[-7.0, 2.5, 3.5, 0.4, f32::INFINITY, f32::NAN]);
        assert_eq!(found.map(f32::round)[..4], [-7.0, 2.0, 4.0, 0.0]);
        assert!(found[4].is_nan() && found[5].is_nan() && found[6..] == [0.0; 26]);
    }

    #[test]
    fn the_largest_value_of_a_block_neither_vanishes_nor_grows() {
        let least = f32::from_bits(1);
        for value in [least, 3.0 * least, 1e-42, 1e-38, 1e-30, 65504.0, 1.0039, f32::MAX] {
            let [fine, coarse] = [there_and_back::<8>, there_and_back::<4>].map(|it| it(&[-value])[0]);
            let near = |found: f32, part: f32| (found + value).abs() <= value * part;
            assert!(near(fine, 1.0 / 127.0) && near(coarse, 1.0 / 7.0), "{value}");
            assert!(value.is_subnormal() || fine.min(coarse) >= -value, "{value}");
        }
    }
}
