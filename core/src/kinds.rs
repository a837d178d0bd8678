//! The enumerations that name a call. Their values are part of the wire format and the C ABI.

pub use crate::operations::Operation;

/// Declares an enum with its list of values and their names, so that the three cannot drift.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum $name { $($(#[$doc])* $variant = $code,)* }

        impl $name {
            /// Every value, in the order of their codes.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The value with this code, if there is one.
            #[inline]
            pub const fn from_code(code: u32) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }

            /// The name used in messages and on the command line.
            #[inline]
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// The type of a buffer's elements. Codes 0 to 11 are NCCL's.
    DataType {
        I8 = 0 "i8",
        U8 = 1 "u8",
        I32 = 2 "i32",
        U32 = 3 "u32",
        I64 = 4 "i64",
        U64 = 5 "u64",
        F16 = 6 "f16",
        F32 = 7 "f32",
        F64 = 8 "f64",
        Bf16 = 9 "bf16",
        /// OCP fp8 with 4 exponent bits.
        F8E4M3 = 10 "f8e4m3",
        /// OCP fp8 with 5 exponent bits.
        F8E5M2 = 11 "f8e5m2",
        /// The gfx942 form of e4m3: no negative zero, one NaN.
        F8E4M3Fnuz = 12 "f8e4m3fnuz",
        /// The gfx942 form of e5m2: no negative zero, no infinity, one NaN.
        F8E5M2Fnuz = 13 "f8e5m2fnuz",
    }
}

impl DataType {
    /// Bytes per element.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            _ => 1,
        }
    }

    /// Bytes per element before a fold rounds: f16, bf16 and fp8 accumulate in f32.
    #[inline]
    pub(crate) const fn accumulator_size(self) -> usize {
        if self.is_float() && self.size() < 4 { 4 } else { self.size() }
    }

    /// Whether the type is a floating-point one.
    pub const fn is_float(self) -> bool {
        self as u8 >= Self::F16 as u8
    }
}

named_enum! {
    /// How a reduction combines values. Codes 0 to 4 are NCCL's.
    Operator {
        Sum = 0 "sum",
        Prod = 1 "prod",
        Max = 2 "max",
        Min = 3 "min",
        /// The sum divided by the number of ranks.
        Avg = 4 "avg",
        /// The sum of each rank's values times that rank's scalar.
        PreMulSum = 5 "premulsum",
    }
}
