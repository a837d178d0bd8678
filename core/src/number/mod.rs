//! The rules for numbers: what each type accumulates in, how it rounds, and how values combine.
//!
//! `<wccl/number.h>` states the same rules for the device.

mod accumulator;
mod small_float;

pub use accumulator::{Accumulator, Combine, Max, Min, Prod, Sum};
pub use small_float::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

use crate::DataType;

mod sealed {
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

/// Evaluates an expression with a name bound to the [`Element`] type of a [`DataType`].
///
/// `with_element!(data_type, T => size_of::<T>())`
#[macro_export]
macro_rules! with_element {
    ($data_type:expr, $alias:ident => $body:expr) => {
        $crate::with_element!(@arms $data_type, $alias, $body,
            I8 i8, U8 u8, I32 i32, U32 u32, I64 i64, U64 u64, F32 f32, F64 f64,
            F16 $crate::F16, Bf16 $crate::Bf16, F8E4M3 $crate::F8E4M3, F8E5M2 $crate::F8E5M2,
            F8E4M3Fnuz $crate::F8E4M3Fnuz, F8E5M2Fnuz $crate::F8E5M2Fnuz)
    };
    (@arms $data_type:expr, $alias:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $data_type {
            $($crate::DataType::$name => {
                type $alias = $type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("{other} is missing from this macro"),
        }
    };
}

/// Evaluates an expression with a name bound to the [`Combine`] type of an
/// [`Operator`](crate::Operator). `Avg` and `PreMulSum` combine as `Sum`.
#[macro_export]
macro_rules! with_combine {
    ($operator:expr, $alias:ident => $body:expr) => {
        $crate::with_combine!(@arms $operator, $alias, $body,
            Sum: Sum | Avg | PreMulSum, Prod: Prod, Min: Min, Max: Max)
    };
    (@arms $operator:expr, $alias:ident, $body:expr, $($type:ident: $($name:ident)|*),*) => {
        match $operator {
            $($($crate::Operator::$name)|* => {
                type $alias = $crate::number::$type;
                $body
            })*
            #[allow(unreachable_patterns)]
            other => unreachable!("{other} is missing from this macro"),
        }
    };
}

#[cfg(test)]
mod tests;
