//! What a buffer can hold, and what that is folded in.

use crate::DataType;

pub(super) mod sealed {
    pub trait Sealed {}
}

/// A type that buffers can hold. It has no padding, and every bit pattern is a value.
pub trait Element:
    Copy + Default + PartialEq + core::fmt::Debug + Send + Sync + 'static + sealed::Sealed
{
    /// The run-time name of this type.
    const DATA_TYPE: DataType;

    /// What values are folded in: `f32` for the floats narrower than it, else the type itself.
    type Accumulator: Accumulator;

    /// The same value, exactly.
    fn widen(self) -> Self::Accumulator;

    /// Rounds to nearest, ties to even. The fp8 types keep NaN and clamp everything else to their
    /// largest finite value.
    fn narrow(value: Self::Accumulator) -> Self;

    /// The element whose bits are the low bits of `word`.
    fn from_word(word: u64) -> Self;

    /// The element's bits, zero-extended.
    fn to_word(self) -> u64;

    /// Converts as `as` would to the accumulator, then narrows.
    fn from_f64(value: f64) -> Self;

    /// The value, rounded only if it is an integer beyond 2^53.
    fn to_f64(self) -> f64;
}

/// A type that values are folded in. Integers wrap; floats round at each step.
pub trait Accumulator: Element<Accumulator = Self> {
    /// Adding this changes nothing. For floats that is −0, since +0 would turn −0 into +0.
    const SUM_IDENTITY: Self;
    /// One.
    const PROD_IDENTITY: Self;
    /// The largest integer, or NaN.
    const MIN_IDENTITY: Self;
    /// The smallest integer, or NaN.
    const MAX_IDENTITY: Self;

    /// The sum.
    fn plus(self, other: Self) -> Self;
    /// The product.
    fn times(self, other: Self) -> Self;
    /// The minimum. −0 is below +0, and the result is NaN only if both are.
    fn least(self, other: Self) -> Self;
    /// The maximum. +0 is above −0, and the result is NaN only if both are.
    fn greatest(self, other: Self) -> Self;
    /// The quotient by a positive count. Integers truncate.
    fn divide(self, count: u32) -> Self;
}

macro_rules! native_elements {
    ($($type:ident $name:ident $bits:ident,)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DATA_TYPE: DataType = DataType::$name;
            type Accumulator = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }
            #[inline(always)]
            fn narrow(value: Self) -> Self {
                value
            }
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                Self::from_ne_bytes((word as $bits).to_ne_bytes())
            }
            #[inline(always)]
            fn to_word(self) -> u64 {
                $bits::from_ne_bytes(self.to_ne_bytes()).into()
            }
            #[inline]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

native_elements! {
    i8 I8 u8,
    u8 U8 u8,
    i32 I32 u32,
    u32 U32 u32,
    i64 I64 u64,
    u64 U64 u64,
    f32 F32 u32,
    f64 F64 u64,
}
