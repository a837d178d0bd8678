//! Random data whose every reduction can be worked out again from a seed.
//!
//! A value is a hash of the seed, the rank it comes from and its index. Integers, and anything that
//! is only moved, use all their bits. Floats that are reduced are random whole numbers, as large as
//! keeps every partial result exact, so any order of folding must give the same answer.
//! kernels/src/perf.hip does the same for GPU memory.

use super::program::Span;
use anyhow::Result;
use wccl::{
    Buffer, DataType, Element, Operator, Slice, Stream,
    gpu::{Grid, Kernel},
};
use wccl_core::{number::Accumulator, with_element};

const NO_BIAS: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Action {
    /// Writes the values of the span's first source.
    Fill,
    /// Writes something other than the result.
    Spoil,
    /// Counts the elements that are not the result.
    Check,
}

/// The argument of `wccl_perf_pattern`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pattern {
    address: u64,
    count: u64,
    source_offset: u64,
    seed: u64,
    wrong: u64,
    action: Action,
    data_type: u32,
    operator: u32,
    ranks: u32,
    first_source: u32,
    sources: u32,
    bias_source: u32,
    /// Floats lie between minus this and this.
    limit: u32,
    /// Where even ones would add up to too much, only each `stride`th rank has a value.
    stride: u32,
    tolerance: f32,
}
const _: () = assert!(size_of::<Pattern>() == 80);

/// A rank's factor in a premultiplied sum.
pub fn scalar_of(rank: usize) -> f64 {
    (1 + rank % 2) as f64
}

impl Pattern {
    /// `operator` is `None` for data that is only moved.
    pub fn new(data_type: DataType, operator: Option<Operator>, ranks: usize, seed: u64) -> Self {
        let data_type = if operator.is_some() { data_type } else { unsigned_like(data_type) };
        let (operator, ranks) = (operator.unwrap_or(Operator::Sum), ranks as u32);
        let exact_up_to = largest_exact_integer(data_type);
        let weight = if operator == Operator::PreMulSum { 2 } else { 1 };
        // The one more is the bias.
        let (limit, stride) = match exact_up_to / (weight * ranks + 1) {
            _ if matches!(operator, Operator::Prod | Operator::Min | Operator::Max) => {
                (exact_up_to, 1)
            }
            0 => (1, ranks.div_ceil((exact_up_to - 1) / weight)),
            limit => (limit, 1),
        };
        Self {
            address: 0,
            count: 0,
            source_offset: 0,
            seed: seed.wrapping_mul(0xa076_1d64_78bd_642f),
            wrong: 0,
            action: Action::Fill,
            data_type: data_type as u32,
            operator: operator as u32,
            ranks,
            first_source: 0,
            sources: 1,
            bias_source: NO_BIAS,
            limit,
            stride,
            tolerance: 0.0,
        }
    }

    /// Allows for an average that scales each input by a rounded 1/N, as NCCL's does.
    pub fn with_rounded_average(self) -> Self {
        if self.operator != Operator::Avg as u32 || self.ranks.is_power_of_two() {
            return self;
        }
        let roundings = (self.ranks + 2) as f32;
        let tolerance =
            roundings * self.limit as f32 / largest_exact_integer(self.data_type()) as f32;
        Self { tolerance, ..self }
    }

    /// Allows for an error of this share of the largest sum.
    pub fn with_error(self, share: f32) -> Self {
        Self { tolerance: share * (self.ranks * self.limit) as f32, ..self }
    }

    fn of_span(&self, action: Action, base: u64, span: &Span) -> Self {
        let size = self.data_type().size();
        Self {
            address: base + span.offset as u64,
            count: (span.bytes / size) as u64,
            source_offset: (span.source_offset / size) as u64,
            action,
            first_source: span.sources.start as u32,
            sources: span.sources.len() as u32,
            bias_source: span.bias_source.map_or(NO_BIAS, |source| source as u32),
            ..*self
        }
    }

    /// The root mean square of the errors in the start of a span, over that of its right values.
    ///
    /// # Safety
    /// As for [`Painter::apply`], and the stream has drained.
    pub unsafe fn relative_error(
        &self,
        device: &wccl::Device,
        base: u64,
        span: &Span,
    ) -> Result<f64> {
        let (pattern, mut errors, mut sizes) = (self.of_span(Action::Check, base, span), 0.0, 0.0);
        with_element!(self.data_type(), T => {
            let mut found = vec![T::default(); pattern.count.min(1 << 18) as usize];
            // SAFETY: the caller's promise.
            unsafe { Slice::from_raw_parts(device, pattern.address as *const T, found.len()) }.copy_to(&mut found)?;
            for (found, index) in found.into_iter().zip(pattern.source_offset..) {
                let wanted = pattern.expected::<T>(Operator::Sum, index).to_f64();
                (errors, sizes) = (errors + (found.to_f64() - wanted).powi(2), sizes + wanted * wanted);
            }
        });
        Ok(f64::sqrt(errors / sizes))
    }

    fn data_type(&self) -> DataType {
        DataType::ALL[self.data_type as usize]
    }

    fn value<T: Element>(&self, source: u32, index: u64) -> T::Accumulator {
        let key = self.seed.wrapping_add((u64::from(source) << 44) + index);
        let bits = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let bits = bits ^ bits >> 32;
        let product = self.operator == Operator::Prod as u32;
        if !T::DATA_TYPE.is_float() {
            return Element::from_word(bits | u64::from(product));
        }
        let whole = if product && index as u32 % self.ranks != source {
            1 - 2 * (bits & 1) as i64
        } else if self.stride > 1
            && !(index as u32).wrapping_add(source).is_multiple_of(self.stride)
        {
            0
        } else {
            (((bits >> 32) * u64::from(2 * self.limit + 1)) >> 32) as i64 - i64::from(self.limit)
        };
        Element::from_f64(whole as f64)
    }

    fn expected<T: Element>(&self, operator: Operator, index: u64) -> T {
        let term = |source: u32| match (operator, self.value::<T>(source, index)) {
            (Operator::PreMulSum, value) => {
                value.times(Element::from_f64(scalar_of(source as usize)))
            }
            (_, value) => value,
        };
        let later = self.first_source + 1..self.first_source + self.sources;
        let result =
            later.fold(term(self.first_source), |so_far, s| operator.combine(so_far, term(s)));
        let reduced =
            T::narrow(if operator == Operator::Avg { result.divide(self.sources) } else { result });
        match self.bias_source {
            NO_BIAS => reduced,
            bias => T::narrow(operator.combine(reduced.widen(), self.value::<T>(bias, index))),
        }
    }

    /// Returns the number of wrong elements.
    fn apply<T: Element>(&self, elements: &mut [T]) -> u64 {
        let (operator, mut wrong) = (Operator::ALL[self.operator as usize], 0);
        for (element, index) in elements.iter_mut().zip(self.source_offset..) {
            match self.action {
                Action::Fill => *element = T::narrow(self.value::<T>(self.first_source, index)),
                Action::Spoil => {
                    *element = T::from_word(!self.expected::<T>(operator, index).to_word())
                }
                Action::Check => {
                    wrong += u64::from(!self.matches(*element, self.expected(operator, index)))
                }
            }
        }
        wrong
    }

    fn matches<T: Element>(&self, found: T, wanted: T) -> bool {
        let is_close = || (found.to_f64() - wanted.to_f64()).abs() <= f64::from(self.tolerance);
        found.to_word() == wanted.to_word() || T::DATA_TYPE.is_float() && is_close()
    }
}

/// A type of the same size whose values are only ever compared by their bits.
fn unsigned_like(data_type: DataType) -> DataType {
    match data_type.size() {
        8 => DataType::U64,
        4 => DataType::U32,
        _ => DataType::U8,
    }
}

fn largest_exact_integer(data_type: DataType) -> u32 {
    match data_type {
        DataType::F8E5M2 | DataType::F8E5M2Fnuz => 1 << 3,
        DataType::F8E4M3 | DataType::F8E4M3Fnuz => 1 << 4,
        DataType::Bf16 => 1 << 8,
        DataType::F16 => 1 << 11,
        DataType::F32 => 1 << 24,
        _ => 1 << 30,
    }
}

/// Applies patterns to one device's memory, in stream order.
pub struct Painter {
    /// The kernel and its counter. The host needs neither.
    gpu: Option<(Kernel, Buffer<u32>)>,
    wrong_on_host: u64,
}

impl Painter {
    pub fn new(device: &wccl::Device) -> Result<Self> {
        let gpu = match device.is_cpu() {
            true => None,
            false => {
                Some((device.kernel("perf", "wccl_perf_pattern")?, Buffer::zeroed(device, 1)?))
            }
        };
        Ok(Self { gpu, wrong_on_host: 0 })
    }

    /// # Safety
    /// `span` lies within a buffer at `base` on the stream's device, which nothing else is using.
    pub unsafe fn apply(
        &mut self,
        stream: &Stream,
        action: Action,
        pattern: &Pattern,
        base: u64,
        span: &Span,
    ) -> Result<()> {
        let mut pattern = pattern.of_span(action, base, span);
        match &self.gpu {
            _ if pattern.count == 0 => {}
            None => with_element!(pattern.data_type(), T => {
                let (start, count) = (pattern.address as *mut T, pattern.count as usize);
                // SAFETY: the caller's promise.
                let elements = unsafe { std::slice::from_raw_parts_mut(start, count) };
                self.wrong_on_host += pattern.apply(elements);
            }),
            Some((kernel, counter)) => {
                pattern.wrong = counter.as_ptr() as u64;
                let units = stream.device().info().map_or(1, |info| info.compute_units);
                let blocks = pattern.count.div_ceil(1024).min(4 * u64::from(units));
                // SAFETY: the kernel's own argument, and the caller's promise.
                unsafe { kernel.launch(stream, Grid::new(blocks as u32, 256), &pattern) }?;
            }
        }
        Ok(())
    }

    /// The wrong elements that checks have found since the last call.
    pub fn take_wrong(&mut self, stream: &Stream) -> Result<u64> {
        let Some((_, counter)) = &mut self.gpu else {
            return Ok(std::mem::take(&mut self.wrong_on_host));
        };
        stream.synchronize()?;
        let wrong = counter.to_vec()?[0];
        if wrong != 0 {
            counter.slice_mut(..).copy_from(&[0])?;
        }
        Ok(wrong.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cases() -> impl Iterator<Item = (DataType, Operator, u32)> {
        DataType::ALL.iter().flat_map(|&data_type| {
            Operator::ALL.iter().flat_map(move |&op| [2, 7, 32].map(|ranks| (data_type, op, ranks)))
        })
    }

    #[test]
    fn every_spoiled_element_is_found_wrong() {
        for (data_type, operator, ranks) in cases() {
            let pattern = Pattern::new(data_type, Some(operator), ranks as usize, 1);
            let pattern = Pattern { sources: ranks, bias_source: ranks, ..pattern };
            with_element!(data_type, T => {
                let mut elements = [T::default(); 100];
                Pattern { action: Action::Spoil, ..pattern }.apply(&mut elements);
                let wrong = Pattern { action: Action::Check, ..pattern }.apply(&mut elements);
                assert_eq!(wrong, 100, "{data_type} {operator} {ranks}");
            });
        }
    }

    #[test]
    fn rounding_at_every_hop_in_another_order_gives_the_same_result() {
        for (data_type, operator, ranks) in cases().filter(|case| case.1 != Operator::Avg) {
            let pattern = Pattern::new(data_type, Some(operator), ranks as usize, 2);
            with_element!(data_type, T => for index in 0..100 {
                let term = |first_source| Pattern { first_source, ..pattern }.expected::<T>(operator, index);
                let hop = |a: T, b: T| T::narrow(operator.combine(a.widen(), b.widen()));
                let by_ring = (0..ranks).rev().map(term).reduce(hop).unwrap();
                let in_order = Pattern { sources: ranks, ..pattern }.expected(operator, index);
                assert!(pattern.matches(by_ring, in_order), "{data_type} {operator} {ranks}");
            });
        }
    }
}
