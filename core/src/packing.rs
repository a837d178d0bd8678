//! Sums whose values travel as small integers. `kernels/src/collectives/packing.h` gives the same
//! bits.
//!
//! A block's *top* is its largest finite magnitude, cut to 9 significant bits. A code counts 127ths
//! or 7ths of that. The one code below those stands for whatever is not finite.

use crate::{
    Bf16, DataType, Element, F16,
    descriptor::{GROUP_SCALE_BYTES, PACKED_BLOCK, PACKED_GROUP, Wire},
    fold::{ElementMemory, Fold},
};

/// No call with a shorter input is packed.
pub const LEAST_BYTES: u64 = 64 << 10;

const BLOCK: usize = PACKED_BLOCK as usize;
const GROUP: usize = PACKED_GROUP as usize;
const NOT_FINITE: u8 = 0x80;
const HIGH_HALVES: u64 = 0xF0F0_F0F0_F0F0_F0F0;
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

/// The values of a group. Loops over so many are what the compiler turns into vectors.
type Values = [[f32; BLOCK]; GROUP / BLOCK];

/// The blocks of one group. A code is in two's complement, and four bits are the high ones of a byte.
struct Group {
    wire: Wire,
    blocks: usize,
    scales: [[u8; 2]; GROUP / BLOCK],
    codes: [[u8; BLOCK]; GROUP / BLOCK],
}

#[inline(always)]
fn top_of(scale: [u8; 2]) -> f32 {
    // Or a vector would take a value from each of several blocks, which is four times as slow.
    let scale = u32::from(core::hint::black_box(u16::from_le_bytes(scale)));
    f32::from_bits(if scale < NORMAL_SCALE { 1 << (scale % 32) } else { scale << SCALE_SHIFT })
}

impl Group {
    #[inline(always)]
    fn new(wire: Wire) -> Self {
        Self { wire, blocks: 0, scales: [[0; _]; _], codes: [[0; _]; _] }
    }

    /// The largest code, and how far codes are shifted in their bytes.
    #[inline(always)]
    fn form(&self) -> (f32, u32) {
        if self.wire == Wire::Int8 { (127.0, 0) } else { (7.0, 4) }
    }

    #[inline(always)]
    fn encode(&mut self, values: &Values) {
        let ((most, shift), mut rounded) = (self.form(), [[0.0; BLOCK]; GROUP / BLOCK]);
        for ((values, rounded), scale) in
            values[..self.blocks].iter().zip(&mut rounded).zip(&mut self.scales)
        {
            // The sign is gone, and what is not finite wraps around to the least.
            let lifted = |value: &f32| (value.to_bits() << 1).wrapping_add(1 << 24);
            let largest = (values.iter().map(lifted).fold(1 << 24, u32::max) - (1 << 24)) >> 1;
            *scale = (match largest >> SCALE_SHIFT {
                ..NORMAL_SCALE => u32::BITS - largest.leading_zeros(),
                scale => scale,
            } as u16)
                .to_le_bytes();
            let top = top_of(*scale);
            let boost = if top < 1.0 / BOOST { BOOST } else { 1.0 };
            let inverse = most / (top * boost);
            for (rounded, value) in rounded.iter_mut().zip(values) {
                *rounded = value * boost * inverse + ROUNDER;
            }
        }
        let rounded = rounded[..self.blocks].as_flattened();
        for (code, rounded) in self.codes.as_flattened_mut().iter_mut().zip(rounded) {
            *code =
                if rounded.is_finite() { (rounded.to_bits() << shift) as u8 } else { NOT_FINITE };
        }
    }

    /// Adds the values to `sums`, or else replaces those. `spare` is overwritten.
    #[inline(always)]
    fn decode(&self, sums: &mut Values, adds: bool, spare: &mut Values) {
        let (most, shift) = self.form();
        let part = 1.0 / most / (1 << shift) as f32;
        let codes = self.codes[..self.blocks].as_flattened();
        for (share, &code) in spare.as_flattened_mut().iter_mut().zip(codes) {
            *share = if code == NOT_FINITE { f32::NAN } else { f32::from(code as i8) * part };
        }
        for ((sums, shares), &scale) in
            sums[..self.blocks].iter_mut().zip(&*spare).zip(&self.scales)
        {
            let (top, before) = (top_of(scale), if adds { *sums } else { [-0.0; BLOCK] });
            for ((sum, share), before) in sums.iter_mut().zip(shares).zip(before) {
                *sum = before + share * top;
            }
        }
    }

    /// Four-bit codes lie in runs of 16: the first 8 in low halves of bytes, the rest in high ones.
    #[inline(always)]
    fn load(&mut self, memory: &mut (impl ElementMemory + ?Sized), group: u64) {
        memory.read(group, self.scales[..self.blocks].as_flattened_mut());
        let (start, codes) =
            (group + u64::from(GROUP_SCALE_BYTES), self.codes[..self.blocks].as_flattened_mut());
        if self.wire == Wire::Int8 {
            return memory.read(start, codes);
        }
        let mut halves = [[0; 8]; GROUP / 16];
        memory.read(start, halves[..2 * self.blocks].as_flattened_mut());
        for (run, &halves) in codes.as_chunks_mut().0.as_chunks_mut().0.iter_mut().zip(&halves) {
            let halves = u64::from_le_bytes(halves);
            *run =
                [(halves << 4 & HIGH_HALVES).to_le_bytes(), (halves & HIGH_HALVES).to_le_bytes()];
        }
    }

    #[inline(always)]
    fn store(&self, memory: &mut (impl ElementMemory + ?Sized), group: u64) {
        memory.write(group, self.scales[..self.blocks].as_flattened());
        let (start, codes) =
            (group + u64::from(GROUP_SCALE_BYTES), self.codes[..self.blocks].as_flattened());
        if self.wire == Wire::Int8 {
            return memory.write(start, codes);
        }
        let mut halves = [[0; 8]; GROUP / 16];
        for (halves, &[low, high]) in halves.iter_mut().zip(codes.as_chunks().0.as_chunks().0) {
            *halves = (u64::from_le_bytes(low) >> 4 | u64::from_le_bytes(high)).to_le_bytes();
        }
        memory.write(start, halves[..2 * self.blocks].as_flattened());
    }
}

impl Fold<'_> {
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.incoming.is_packed() || self.outgoing.is_packed()
    }

    /// Runs a sum that [`Self::is_packed`]. It is inlined, to get its caller's vector instructions.
    ///
    /// Each rank must get the same bits. So the rank's own input is packed as its peers get it, and
    /// its output is what they will unpack.
    #[inline(always)]
    pub fn run_packed(&self, memory: &mut (impl ElementMemory + ?Sized)) {
        let wire = if self.incoming.is_packed() { self.incoming } else { self.outgoing };
        let (size, mut group) = (self.data_type.size(), Group::new(wire));
        let [mut sums, mut values]: [Values; 2] = [[[0.0; _]; _]; _];
        let mut bytes = [0; size_of::<Values>()];
        for first in (0..self.bytes / size).step_by(GROUP) {
            let length = GROUP.min(self.bytes / size - first);
            let (in_buffer, in_slot) = ((first * size) as u64, wire.packed_bytes(first as u64));
            let elements = &mut bytes[..length * size];
            group.blocks = length.div_ceil(BLOCK);
            for (place, source) in self.sources.iter().enumerate() {
                if self.own_source == Some(place) {
                    memory.read(source.address + in_buffer, elements);
                    let (given, padding) = values.as_flattened_mut().split_at_mut(length);
                    match self.data_type {
                        DataType::F16 => widen::<F16>(elements, given),
                        DataType::Bf16 => widen::<Bf16>(elements, given),
                        _ => widen::<f32>(elements, given),
                    }
                    padding.fill(0.0);
                    group.encode(&values);
                } else {
                    group.load(memory, source.address + in_slot);
                }
                if self.sources.len() > 1 || self.output.is_some() {
                    group.decode(&mut sums, place > 0, &mut values);
                }
            }
            // A lone source keeps its codes.
            if self.sources.len() > 1 && !self.copies.is_empty() {
                group.encode(&sums);
                group.decode(&mut sums, false, &mut values);
            }
            for slot in self.copies {
                group.store(memory, slot + in_slot);
            }
            let (Some(output), sums) = (self.output, &sums.as_flattened()[..length]) else {
                continue;
            };
            match self.data_type {
                DataType::F16 => narrow::<F16>(sums, elements),
                DataType::Bf16 => narrow::<Bf16>(sums, elements),
                _ => narrow::<f32>(sums, elements),
            }
            memory.write(output + in_buffer, elements);
        }
    }
}

#[inline(always)]
fn widen<T: Element<Accumulator = f32>>(bytes: &[u8], values: &mut [f32]) {
    for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(size_of::<T>())) {
        let mut word = [0; 8];
        word[..size_of::<T>()].copy_from_slice(bytes);
        *value = T::from_word(u64::from_le_bytes(word)).widen();
    }
}

#[inline(always)]
fn narrow<T: Element<Accumulator = f32>>(values: &[f32], bytes: &mut [u8]) {
    for (&value, bytes) in values.iter().zip(bytes.chunks_exact_mut(size_of::<T>())) {
        bytes.copy_from_slice(&T::narrow(value).to_word().to_le_bytes()[..size_of::<T>()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn there_and_back(wire: Wire, given: &[f32]) -> [f32; BLOCK] {
        let (mut values, mut slot): (Values, _) = ([[0.0; _]; _], [0; 128]);
        values[0][..given.len()].copy_from_slice(given);
        let [mut sent, mut received] = [(); 2].map(|()| Group { blocks: 1, ..Group::new(wire) });
        sent.encode(&values);
        sent.store(&mut slot[..], 0);
        received.load(&mut slot[..], 0);
        received.decode(&mut values, false, &mut [[0.0; _]; _]);
        values[0]
    }

    #[test]
    fn codes_count_parts_of_the_largest_finite_value() {
        let found = there_and_back(Wire::Int4, &[-7.0, 2.5, 3.5, 0.4, f32::INFINITY, f32::NAN]);
        assert_eq!(found.map(f32::round)[..4], [-7.0, 2.0, 4.0, 0.0]);
        assert!(found[4].is_nan() && found[5].is_nan() && found[6..] == [0.0; 26]);
    }

    #[test]
    fn the_largest_value_of_a_block_neither_vanishes_nor_grows() {
        let least = f32::from_bits(1);
        for value in [least, 3.0 * least, 1e-42, 1e-38, 1e-30, 65504.0, 1.0039, f32::MAX] {
            let [fine, coarse] =
                [Wire::Int8, Wire::Int4].map(|it| there_and_back(it, &[-value])[0]);
            let near = |found: f32, part: f32| (found + value).abs() <= value * part;
            assert!(near(fine, 1.0 / 127.0) && near(coarse, 1.0 / 7.0), "{value}");
            assert!(value.is_subnormal() || fine.min(coarse) >= -value, "{value}");
        }
    }
}
