//! The rules for numbers: what each type accumulates in, how it rounds, and how values combine.
//!
//! `<wccl/number.h>` states the same rules for the device.

mod accumulator;
mod element;
mod small_float;

pub use accumulator::{Combine, Max, Min, Prod, Sum};
pub use element::{Accumulator, Element};
pub use small_float::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16};

/// Evaluates an expression with a name bound to the [`Element`] type of a
/// [`DataType`](crate::DataType).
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
