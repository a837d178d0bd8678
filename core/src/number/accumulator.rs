//! Arithmetic on accumulators, and the four ways to combine two of them.

use super::Accumulator;
use crate::Operator;

macro_rules! integers {
    ($($type:ident $wide:ident,)*) => {$(
        impl Accumulator for $type {
            const SUM_IDENTITY: Self = 0;
            const PROD_IDENTITY: Self = 1;
            const MIN_IDENTITY: Self = Self::MAX;
            const MAX_IDENTITY: Self = Self::MIN;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                self.min(other)
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                self.max(other)
            }
            #[inline(always)]
            fn divide(self, count: u32) -> Self {
                ($wide::from(self) / $wide::from(count)) as Self
            }
        }
    )*};
}

integers! { i8 i64, u8 u32, i32 i64, u32 u32, i64 i64, u64 u64, }

macro_rules! floats {
    ($($type:ident)*) => {$(
        impl Accumulator for $type {
            const SUM_IDENTITY: Self = -0.0;
            const PROD_IDENTITY: Self = 1.0;
            const MIN_IDENTITY: Self = Self::NAN;
            const MAX_IDENTITY: Self = Self::NAN;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
            // Equal values differ at most in the sign of zero, which `|` and `&` settle.
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                let unequal = if (self < other) | other.is_nan() { self } else { other };
                if self == other { Self::from_bits(self.to_bits() | other.to_bits()) } else { unequal }
            }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                let unequal = if (self > other) | other.is_nan() { self } else { other };
                if self == other { Self::from_bits(self.to_bits() & other.to_bits()) } else { unequal }
            }
            #[inline(always)]
            fn divide(self, count: u32) -> Self {
                self / count as Self
            }
        }
    )*};
}

floats! { f32 f64 }

/// An operator known at compile time.
pub trait Combine {
    /// The value that leaves any other unchanged.
    fn identity<A: Accumulator>() -> A;
    /// Combines an earlier value with a later one.
    fn combine<A: Accumulator>(earlier: A, later: A) -> A;
}

macro_rules! combiners {
    ($($name:ident $method:ident $identity:ident,)*) => {$(
        #[doc = concat!("Combines by [`Accumulator::", stringify!($method), "`].")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Combine for $name {
            #[inline(always)]
            fn identity<A: Accumulator>() -> A {
                A::$identity
            }
            #[inline(always)]
            fn combine<A: Accumulator>(earlier: A, later: A) -> A {
                earlier.$method(later)
            }
        }
    )*};
}

combiners! {
    Sum plus SUM_IDENTITY,
    Prod times PROD_IDENTITY,
    Min least MIN_IDENTITY,
    Max greatest MAX_IDENTITY,
}

impl Operator {
    /// Combines two values. `Avg` and `PreMulSum` combine as `Sum`.
    #[inline]
    pub fn combine<A: Accumulator>(self, earlier: A, later: A) -> A {
        crate::with_combine!(self, C => C::combine(earlier, later))
    }
}
