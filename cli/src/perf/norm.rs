//! Checks a norm's output on the host, against the residual that it has left.

use super::program::{Addresses, Case};
use anyhow::Result;
use wccl::{DataType, Device, Element, Slice};
use wccl_core::with_element;

pub const EPSILON: f32 = 1e-6;

/// # Safety
/// The buffers hold the case's size on this device, and nothing writes them.
pub unsafe fn count_wrong(case: &Case, buffers: Addresses, device: &Device) -> Result<u64> {
    let (count, data_type) = (case.count(), case.series.data_type);
    let width = case.series.width_for(count);
    let read = |address: u64, count: usize| {
        with_element!(data_type, T => {
            let mut values = vec![T::default(); count];
            // SAFETY: the caller's promise.
            let buffer = unsafe { Slice::from_raw_parts(device, address as *const T, count) };
            let copied = buffer.copy_to(&mut values);
            copied.map(|()| Vec::from_iter(values.into_iter().map(|value| value.to_f64() as f32)))
        })
    };
    let (residual, output) = (read(buffers.bias, count)?, read(buffers.output, count)?);
    let weight = read(buffers.weight, width.min(count))?;
    // A step of the type, or for f32 the roundings on the way.
    let tolerance = match data_type {
        DataType::Bf16 => 1.0 / 128.0,
        DataType::F16 => 1.0 / 1024.0,
        _ => 1e-5,
    };
    let mut wrong = 0;
    for (row, found) in residual.chunks(width).zip(output.chunks(width)) {
        let squares: f64 = row.iter().map(|&value| f64::from(value).powi(2)).sum();
        let root = (squares / width as f64 + f64::from(EPSILON)).sqrt() as f32;
        let wanted = row.iter().zip(&weight).map(|(value, weight)| value / root * weight);
        let is_close =
            |(wanted, found): &(f32, &f32)| (wanted - *found).abs() <= tolerance * wanted.abs();
        wrong += wanted.zip(found).filter(|pair| !is_close(pair)).count() as u64;
    }
    Ok(wrong)
}
