//! The numbers that go into a case.

use crate::oracle::Format;
use crate::random::mix;
use wccl::{DataType, Operator};

/// A kind of input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Values {
    /// Small whole numbers or powers of two, which fold exactly in any order.
    Exact,
    /// Full-width significands of both signs; any bits for integers.
    Random,
    /// NaN, infinities, signed zeros, denormals and extremes, among ordinary values.
    Special,
    /// Any bits at all, for operations that only move data.
    Bits,
}

impl Values {
    /// The kinds that a reduction is given.
    pub const ALL: [Self; 3] = [Self::Exact, Self::Random, Self::Special];

    /// The word in a case's name.
    pub fn name(self) -> &'static str {
        ["exact", "random", "special", "bits"][self as usize]
    }

    /// The bits of one element, as a pure function of `key`.
    pub fn draw(self, data_type: DataType, operator: Operator, key: u64) -> u64 {
        let random = mix(key, 0);
        let mask = u64::MAX >> (64 - 8 * data_type.size());
        match (self, Format::of(data_type)) {
            (Self::Bits, _) | (Self::Random, None) => random & mask,
            (Self::Exact, None) => (random % 11).wrapping_sub(5) & mask,
            (Self::Special, None) => {
                pick(random, &[0, 1, 2, mask / 2 - 1, mask / 2, mask / 2 + 1, mask - 1, mask])
            }
            (Self::Exact, Some(format)) => format.encode(exact(format, operator, random)),
            (Self::Special, Some(format)) if random >> 62 != 0 => special(format, random),
            (_, Some(format)) => format.encode(ordinary(mix(key, 1))),
        }
    }

    /// A rank's factor in a premultiplied sum. It is finite and not zero.
    pub fn scalar(self, data_type: DataType, key: u64) -> u64 {
        match Format::of(data_type) {
            Some(format) if self == Self::Exact => {
                format.encode(pick(mix(key, 0), &[1.0, -1.0, 2.0]))
            }
            _ => Self::Random.draw(data_type, Operator::Sum, key),
        }
    }
}

fn pick<T: Copy>(random: u64, choices: &[T]) -> T {
    choices[random as usize % choices.len()]
}

fn exact(format: Format, operator: Operator, random: u64) -> f64 {
    if operator == Operator::Prod {
        return pick(random, &[1.0, -1.0, 2.0, -2.0, 0.5, -0.5]);
    }
    // Eight ranks, doubled by their scalars, and a bias must fit the significand.
    let limit = ((1.0 / format.unit_roundoff()) as u64 / 24).clamp(1, 1 << 20);
    (random % (2 * limit + 1)) as f64 - limit as f64
}

/// A number of either sign with a magnitude from 1/4 to 2.
fn ordinary(random: u64) -> f64 {
    let exponent = 1021 + (random >> 52 & 0x7ff) % 3;
    f64::from_bits(random & !(0x7ff << 52) | exponent << 52)
}

fn special(format: Format, random: u64) -> u64 {
    let (normal, largest) = (format.smallest_normal(), format.largest());
    // The code after the largest is an infinity, or NaN where there is none.
    let codes = [0, 0, 1, 3, normal - 1, normal, largest, largest + 1, format.encode(f64::NAN)];
    pick(random >> 1, &codes) | ((random & 1) * format.sign())
}
