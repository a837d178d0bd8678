use wccl_core::descriptor::Wire;
use wccl_core::fold::{ElementMemory, Source};
use wccl_core::{DataType, Element, Operator};

use super::*;

/// Bytes from one buffer to the next: 3 sources, 2 copies and an output.
const PITCH: usize = 10 << 10;

struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        self.0 ^ self.0 >> 29
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.next() >> 33) as usize % bound
    }

    /// Mostly values whose sums round, and now and then any bits or a zero.
    fn element(&mut self, data_type: DataType) -> u64 {
        with_element!(data_type, T => match self.below(8) {
            0 => T::from_word(self.next()),
            1 => T::from_f64([0.0, -0.0][self.below(2)]),
            _ => T::from_f64(self.below(2000) as f64 / 97.0 - 10.0),
        }.to_word())
    }
}

fn check_random_fold(simd: Simd, data_type: DataType, operator: Operator, random: &mut Random) {
    let can_widen = Wire::Sums.growth(data_type) > 1;
    let [incoming, outgoing] = [(); 2]
        .map(|()| if can_widen && random.below(4) == 0 { Wire::Sums } else { Wire::Elements });
    let type_of = |buffer: usize| match (buffer, incoming, outgoing) {
        (0, Wire::Sums, _) | (3 | 4, _, Wire::Sums) => DataType::F32,
        _ => data_type,
    };
    let is_plain = (incoming, outgoing) == (Wire::Elements, Wire::Elements);
    let most = 9000 / if is_plain { data_type.size() } else { size_of::<f32>() };
    let count = [random.below(12), random.below(150), random.below(most)][random.below(3)];
    let offsets: [u64; 6] =
        std::array::from_fn(|i| (i * PITCH + random.below(16) * type_of(i).size()) as u64);
    let mut expected = vec![0x5a; 6 * PITCH];
    for (buffer, offset) in offsets[..3].iter().enumerate() {
        let size = type_of(buffer).size();
        for index in 0..count {
            expected.store(offset + (index * size) as u64, size, random.element(type_of(buffer)));
        }
    }
    let mut words: Vec<u64> =
        expected.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
    let scalars =
        [(); 3].map(|()| (operator == Operator::PreMulSum).then(|| random.element(data_type)));
    let (sources, copies) = (random.below(4), random.below(3));
    let output = [None, Some(1), Some(5), Some(0)][random.below(if is_plain { 4 } else { 3 })];
    let first_copy = if sources == 3 && is_plain { [1, 3][random.below(2)] } else { 3 };
    let streams = random.below(2) == 0;
    let mut run = |base: u64, native: bool| {
        let addresses = offsets.map(|offset| base + offset);
        let all = [0, 1, 2].map(|i| Source { address: addresses[i], scalar: scalars[i] });
        let fold = Fold {
            own_source: None,
            data_type,
            operator,
            sources: &all[..sources],
            divisor: (operator == Operator::Avg).then_some(3),
            copies: &addresses[first_copy..][..copies],
            output: output.map(|index| addresses[index]),
            incoming,
            outgoing,
            bytes: count * data_type.size(),
        };
        match native {
            // SAFETY: every buffer is an aligned part of `words`.
            true => unsafe { fold_with(simd, &fold, streams) },
            false => fold.run_scalar(&mut expected[..]),
        }
    };
    run(0, false);
    run(words.as_mut_ptr() as u64, true);
    let mut actual: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    if actual == expected {
        return;
    }
    let starts = |buffer| (buffer * PITCH..(buffer + 1) * PITCH).step_by(type_of(buffer).size());
    for offset in (0..offsets.len()).flat_map(starts) {
        let (stored, offset) = (type_of(offset / PITCH), offset as u64);
        let is_nan = |word| with_element!(stored, T => T::from_word(word).to_f64().is_nan());
        let size = stored.size();
        let (actual, expected) = (actual.load(offset, size), expected.load(offset, size));
        assert!(
            actual == expected || (is_nan(actual) && is_nan(expected)),
            "{simd:?} {data_type} {operator} of {sources} × {count}: \
             {actual:#x} for {expected:#x} at byte {offset}"
        );
    }
}

#[test]
fn every_vector_width_matches_the_scalar_fold() {
    let mut random = Random(1);
    for simd in Simd::available() {
        for &data_type in DataType::ALL {
            for &operator in Operator::ALL {
                (0..16).for_each(|_| check_random_fold(simd, data_type, operator, &mut random));
            }
        }
    }
}
