//! The floats narrower than `f32`. Conversions use selects only, so that loops of them vectorise,
//! and no arithmetic that rounds, so that the thread's rounding mode does not matter.

use super::element::{Element, sealed::Sealed};
use crate::DataType;

const F32_MANTISSA: u32 = 23;
const F32_BIAS: u32 = 127;
const F32_SIGN: u32 = 1 << 31;

/// A format whose subnormals are all normal in `f32`. A *code* is a value's bits without the sign.
#[derive(Clone, Copy)]
struct Format {
    width: u32,
    mantissa: u32,
    bias: u32,
    /// The code of the largest finite value.
    largest: u32,
    /// Whether the code after `largest` is infinity. Any others above it are NaN.
    has_infinity: bool,
    /// Whether the bits of −0 stand for NaN instead.
    unsigned_zero: bool,
}

impl Format {
    const HALF: Self = Self { width: 16, mantissa: 10, largest: 0x7bff, ..Self::E5M2 };
    const E4M3: Self =
        Self { mantissa: 3, bias: 7, largest: 0x7e, has_infinity: false, ..Self::E5M2 };
    const E5M2: Self = Self {
        width: 8,
        mantissa: 2,
        bias: 15,
        largest: 0x7b,
        has_infinity: true,
        unsigned_zero: false,
    };

    const fn fnuz(self) -> Self {
        Self {
            bias: self.bias + 1,
            largest: 0x7f,
            has_infinity: false,
            unsigned_zero: true,
            ..self
        }
    }

    /// The bits in `f32` of the normal value with this code.
    #[inline(always)]
    const fn normal(self, code: u32) -> u32 {
        (code << (F32_MANTISSA - self.mantissa)) + ((F32_BIAS - self.bias) << F32_MANTISSA)
    }

    /// The exponent field in `f32` of the smallest subnormal.
    #[inline(always)]
    const fn least_exponent(self) -> u32 {
        F32_BIAS + 1 - self.bias - self.mantissa
    }

    /// The code of a magnitude below the smallest normal value.
    #[inline(always)]
    const fn subnormal(self, magnitude: u32) -> u32 {
        let significand = magnitude & ((1 << F32_MANTISSA) - 1) | 1 << F32_MANTISSA;
        let shift = F32_MANTISSA + self.least_exponent() - (magnitude >> F32_MANTISSA);
        shift_to_nearest_even(significand, if shift < 31 { shift } else { 31 })
    }

    #[inline(always)]
    const fn widen(self, bits: u32) -> f32 {
        let sign = 1 << (self.width - 1);
        let code = bits & (sign - 1);
        let magnitude = if self.has_infinity & (code == self.largest + 1) {
            f32::INFINITY.to_bits()
        } else if (code > self.largest) | (self.unsigned_zero & (bits == sign)) {
            f32::NAN.to_bits()
        } else if code >> self.mantissa == 0 {
            (code as i32 as f32 * f32::from_bits(self.least_exponent() << F32_MANTISSA)).to_bits()
        } else {
            self.normal(code)
        };
        f32::from_bits(magnitude | (bits & sign) << (32 - self.width))
    }

    #[inline(always)]
    const fn narrow(self, value: f32) -> u32 {
        let sign = 1 << (self.width - 1);
        let saturates = self.width == 8;
        let limit = self.normal(if saturates { self.largest } else { self.largest + 1 });
        let magnitude = value.to_bits() & !F32_SIGN;
        let magnitude = if magnitude < limit { magnitude } else { limit };
        let code = if magnitude < self.normal(1 << self.mantissa) {
            self.subnormal(magnitude)
        } else {
            shift_to_nearest_even(magnitude - self.normal(0), F32_MANTISSA - self.mantissa)
        };
        if value.is_nan() {
            if self.unsigned_zero { sign } else { sign - 1 }
        } else if self.unsigned_zero & (code == 0) {
            0
        } else {
            code | (value.to_bits() & F32_SIGN) >> (32 - self.width)
        }
    }
}

#[inline(always)]
const fn shift_to_nearest_even(bits: u32, shift: u32) -> u32 {
    (bits + ((1 << (shift - 1)) - 1) + ((bits >> shift) & 1)) >> shift
}

/// The upper half of an `f32`.
struct Brain;

impl Brain {
    #[inline(always)]
    const fn widen(self, bits: u32) -> f32 {
        f32::from_bits(bits << 16)
    }

    #[inline(always)]
    const fn narrow(self, value: f32) -> u32 {
        if value.is_nan() { 0x7fff } else { shift_to_nearest_even(value.to_bits(), 16) }
    }
}

macro_rules! small_floats {
    ($($(#[$doc:meta])* $name:ident($bits:ident) = $format:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(transparent)]
        pub struct $name($bits);

        impl $name {
            /// The value with these bits.
            #[inline(always)]
            pub const fn from_bits(bits: $bits) -> Self {
                Self(bits)
            }
            /// The value's bits.
            #[inline(always)]
            pub const fn to_bits(self) -> $bits {
                self.0
            }
            /// Rounds as [`Element::narrow`] does.
            #[inline(always)]
            pub const fn from_f32(value: f32) -> Self {
                Self(const { $format }.narrow(value) as $bits)
            }
            /// The same value, exactly.
            #[inline(always)]
            pub const fn to_f32(self) -> f32 {
                const { $format }.widen(self.0 as u32)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.to_f32() == other.to_f32()
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                self.to_f32().fmt(f)
            }
        }

        impl Sealed for $name {}

        impl Element for $name {
            const DATA_TYPE: DataType = DataType::$name;
            type Accumulator = f32;

            #[inline(always)]
            fn widen(self) -> f32 {
                self.to_f32()
            }
            #[inline(always)]
            fn narrow(value: f32) -> Self {
                Self::from_f32(value)
            }
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                Self(word as $bits)
            }
            #[inline(always)]
            fn to_word(self) -> u64 {
                self.0.into()
            }
            #[inline]
            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
            #[inline]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }
        }
    )*};
}

small_floats! {
    /// IEEE 754 half precision.
    F16(u16) = Format::HALF;
    /// bfloat16: the range of `f32` with 8 bits of precision.
    Bf16(u16) = Brain;
    /// OCP fp8 with 4 exponent bits: up to 448, no infinity.
    F8E4M3(u8) = Format::E4M3;
    /// OCP fp8 with 5 exponent bits: up to 57,344.
    F8E5M2(u8) = Format::E5M2;
    /// FNUZ fp8 with 4 exponent bits: up to 240, no infinity, no −0.
    F8E4M3Fnuz(u8) = Format::E4M3.fnuz();
    /// FNUZ fp8 with 5 exponent bits: up to 57,344, no infinity, no −0.
    F8E5M2Fnuz(u8) = Format::E5M2.fnuz();
}
