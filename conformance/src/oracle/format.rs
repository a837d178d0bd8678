//! Floating-point formats, decoded and encoded from their definitions.

use wccl::DataType;

/// How a format spends its special codes.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// Infinities and NaNs in the top binade. Overflow gives an infinity.
    Ieee,
    /// The same codes, but results are clamped to the largest finite value.
    IeeeClamped,
    /// No infinity; the top code of each sign is NaN.
    TopIsNan,
    /// No infinity; the code of negative zero is NaN.
    NegativeZeroIsNan,
}

/// A binary floating-point format. Codes are held in the low bits of a `u64`.
#[derive(Clone, Copy)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    bias: i32,
    specials: Specials,
}

/// 2 to a power in the normal range of `f64`.
fn two_to(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    /// The format of a type, or `None` for an integer.
    pub fn of(data_type: DataType) -> Option<Self> {
        let (exponent_bits, fraction_bits, bias, specials) = match data_type {
            DataType::F64 => (11, 52, 1023, Specials::Ieee),
            DataType::F32 => (8, 23, 127, Specials::Ieee),
            DataType::Bf16 => (8, 7, 127, Specials::Ieee),
            DataType::F16 => (5, 10, 15, Specials::Ieee),
            DataType::F8E5M2 => (5, 2, 15, Specials::IeeeClamped),
            DataType::F8E4M3 => (4, 3, 7, Specials::TopIsNan),
            DataType::F8E5M2Fnuz => (5, 2, 16, Specials::NegativeZeroIsNan),
            DataType::F8E4M3Fnuz => (4, 3, 8, Specials::NegativeZeroIsNan),
            _ => return None,
        };
        Some(Self { exponent_bits, fraction_bits, bias, specials })
    }

    /// Whether this is `f64`, the one format that does not accumulate in `f32`.
    pub fn is_double(self) -> bool {
        self.fraction_bits == 52
    }

    /// Whether overflow gives the largest finite value.
    pub fn clamps(self) -> bool {
        self.specials != Specials::Ieee
    }

    /// The sign bit.
    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The code of the smallest normal number.
    pub fn smallest_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    /// The code of the largest finite number.
    pub fn largest(self) -> u64 {
        match self.specials {
            Specials::Ieee | Specials::IeeeClamped => self.sign() - self.smallest_normal() - 1,
            Specials::TopIsNan => self.sign() - 2,
            Specials::NegativeZeroIsNan => self.sign() - 1,
        }
    }

    /// The largest relative error of one rounding.
    pub fn unit_roundoff(self) -> f64 {
        two_to(-1 - self.fraction_bits as i32)
    }

    /// The value of a code.
    pub fn decode(self, code: u64) -> f64 {
        if self.is_double() {
            return f64::from_bits(code);
        }
        let rest = code & (self.sign() - 1);
        let magnitude = match self.specials {
            Specials::NegativeZeroIsNan if code == self.sign() => f64::NAN,
            Specials::Ieee | Specials::IeeeClamped if rest == self.largest() + 1 => f64::INFINITY,
            _ if rest > self.largest() => f64::NAN,
            _ => {
                let binade = (rest >> self.fraction_bits).max(1);
                let steps = rest - ((binade - 1) << self.fraction_bits);
                steps as f64 * two_to(binade as i32 - self.bias - self.fraction_bits as i32)
            }
        };
        if code & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// The code nearest to a value, with ties to even.
    pub fn encode(self, value: f64) -> u64 {
        let unsigned_zero = self.specials == Specials::NegativeZeroIsNan;
        if self.is_double() {
            return value.to_bits();
        } else if value.is_nan() {
            return if unsigned_zero { self.sign() } else { self.sign() - 1 };
        }
        let magnitude = value.abs().min(two_to(200));
        let binade = ((magnitude.to_bits() >> 52) as i32 - 1023 + self.bias).max(1);
        let steps = magnitude * two_to(self.bias + self.fraction_bits as i32 - binade);
        let rest = ((binade as u64 - 1) << self.fraction_bits) + steps.round_ties_even() as u64;
        let rest = rest.min(self.largest() + u64::from(!self.clamps()));
        let negative = value.is_sign_negative() && !(unsigned_zero && rest == 0);
        if negative { rest | self.sign() } else { rest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::mix;

    fn format(data_type: DataType) -> Format {
        Format::of(data_type).unwrap()
    }

    #[test]
    fn published_extremes_decode() {
        for (data_type, largest, smallest) in [
            (DataType::F16, 65504.0, -24),
            (DataType::F8E4M3, 448.0, -9),
            (DataType::F8E5M2, 57344.0, -16),
            (DataType::F8E4M3Fnuz, 240.0, -10),
            (DataType::F8E5M2Fnuz, 57344.0, -17),
        ] {
            let format = format(data_type);
            assert_eq!(format.decode(format.largest()), largest, "{data_type}");
            assert_eq!(format.decode(1), two_to(smallest), "{data_type}");
            assert!(format.decode(format.encode(f64::NAN)).is_nan(), "{data_type}");
            let overflow = if data_type == DataType::F16 { f64::INFINITY } else { largest };
            assert_eq!(format.decode(format.encode(-1e9)), -overflow, "{data_type}");
        }
    }

    #[test]
    fn every_narrow_code_round_trips_and_ties_go_to_even() {
        for &data_type in DataType::ALL.iter().filter(|t| t.is_float() && t.size() <= 2) {
            let format = format(data_type);
            for code in 0..format.largest() {
                let (low, high) = (format.decode(code), format.decode(code + 1));
                assert_eq!(format.encode(low), code);
                assert_eq!(format.encode((low + high) / 2.0), code + code % 2);
            }
        }
    }

    #[test]
    fn single_precision_agrees_with_the_processor() {
        let single = format(DataType::F32);
        for index in 0..100_000 {
            let value = f32::from_bits(mix(1, index) as u32);
            if !value.is_nan() {
                assert_eq!(single.decode(value.to_bits().into()), f64::from(value));
                let between = f64::from(value) * 1.37;
                assert_eq!(single.encode(between), u64::from((between as f32).to_bits()));
            }
        }
    }
}
