//! The Rust API's enumerations. uniffi refuses to compile a list that differs from the original.

use wccl::{Axis, DataType, Element, ErrorKind, Operator};
use wccl_core::with_element;

#[uniffi::remote(Enum)]
#[non_exhaustive]
enum ErrorKind {
    InvalidArgument,
    InvalidUsage,
    Unsupported,
    Gpu,
    System,
    Remote,
    Mismatch,
    Timeout,
    Aborted,
    Internal,
}

#[uniffi::remote(Enum)]
#[non_exhaustive]
enum DataType {
    I8,
    U8,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
    Bf16,
    F8E4M3,
    F8E5M2,
    F8E4M3Fnuz,
    F8E5M2Fnuz,
}

#[uniffi::remote(Enum)]
#[non_exhaustive]
enum Operator {
    Sum,
    Prod,
    Max,
    Min,
    Avg,
    PreMulSum,
}

#[uniffi::remote(Enum)]
enum Axis {
    Rows,
    Columns,
}

#[uniffi::export]
fn version() -> String {
    env!("CARGO_PKG_VERSION").into()
}

/// The bits of the element that is nearest to a float64 with these bits.
#[uniffi::export]
fn narrow(data_type: DataType, bits: u64) -> u64 {
    with_element!(data_type, T => T::from_f64(f64::from_bits(bits)).to_word())
}

/// The bits of the float64 that equals the element with these bits.
#[uniffi::export]
fn widen(data_type: DataType, bits: u64) -> u64 {
    with_element!(data_type, T => T::from_word(bits).to_f64().to_bits())
}
