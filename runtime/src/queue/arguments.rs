//! The buffers, the reduction and the norm of a typed call.

use super::{Request, Span};
use crate::{DataType, Element, Operator, Role, Slice, SliceMut};

/// How a reduction combines values: an [`Operator`], or a premultiplied sum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Reduction<'a, T> {
    /// Any but [`Operator::PreMulSum`].
    Plain(Operator),
    /// The sum of each rank's values times its scalar.
    Premultiplied(T),
    /// The same, with a scalar on the device that is read when the call runs.
    PremultipliedBy(Slice<'a, T>),
}

impl<T> From<Operator> for Reduction<'_, T> {
    fn from(operator: Operator) -> Self {
        Self::Plain(operator)
    }
}

/// The buffers of a call. Make it from `(input, output)`, or from one mutable slice for a call in
/// place: where input and output differ in length, the shorter is this rank's part of that slice.
#[derive(Debug)]
pub struct Buffers<'a, T, U = T> {
    input: Option<Slice<'a, T>>,
    output: SliceMut<'a, U>,
}

impl<'a, T, U, I: Into<Slice<'a, T>>, O: Into<SliceMut<'a, U>>> From<(I, O)> for Buffers<'a, T, U> {
    fn from((input, output): (I, O)) -> Self {
        Self { input: Some(input.into()), output: output.into() }
    }
}

impl<'a, T> From<SliceMut<'a, T>> for Buffers<'a, T> {
    fn from(output: SliceMut<'a, T>) -> Self {
        Self { input: None, output }
    }
}

impl<'a, T, B: ?Sized> From<&'a mut B> for Buffers<'a, T>
where
    &'a mut B: Into<SliceMut<'a, T>>,
{
    fn from(buffer: &'a mut B) -> Self {
        Self { input: None, output: buffer.into() }
    }
}

/// How [`Queue::all_reduce_norm`](super::Queue::all_reduce_norm) norms each row.
#[derive(Debug)]
#[must_use]
pub struct Norm<'a, T> {
    weight: Slice<'a, T>,
    epsilon: f32,
    weight_offset: f32,
    scales: Option<SliceMut<'a, f32>>,
}

impl<'a, T> Norm<'a, T> {
    /// A row is as long as the weight.
    pub fn new(weight: impl Into<Slice<'a, T>>, epsilon: f32) -> Self {
        Self { weight: weight.into(), epsilon, weight_offset: 0.0, scales: None }
    }

    /// What is added to each weight: 1 for Gemma.
    pub fn weight_offset(self, weight_offset: f32) -> Self {
        Self { weight_offset, ..self }
    }

    /// Quantises, with a scale for each row. The output then holds [`crate::Device::fp8`], or
    /// its bytes.
    pub fn scales(self, scales: impl Into<SliceMut<'a, f32>>) -> Self {
        Self { scales: Some(scales.into()), ..self }
    }
}

impl Request<'_> {
    #[inline]
    pub(super) fn norm<T: Element>(&mut self, norm: Norm<T>, output: DataType) -> &mut Self {
        self.buffer(Role::Weight, norm.weight).optional(Role::Scales, norm.scales);
        self.norming(norm.epsilon, norm.weight_offset, output)
    }

    #[inline]
    pub(super) fn optional(&mut self, role: Role, span: Option<impl Into<Span>>) -> &mut Self {
        match span {
            Some(span) => self.buffer(role, span),
            None => self,
        }
    }

    #[inline]
    pub(super) fn buffers<T: Element, U: Element>(
        &mut self,
        Buffers { input, output }: Buffers<T, U>,
    ) -> &mut Self {
        match input {
            Some(input) => self.buffer(Role::Input, input).buffer(Role::Output, output),
            None => self.in_place(output),
        }
    }

    #[inline]
    pub(super) fn reduction<T: Element>(&mut self, reduction: Reduction<T>) -> &mut Self {
        match reduction {
            Reduction::Plain(operator) => self.call = self.call.operator(operator),
            Reduction::Premultiplied(scalar) => self.call = self.call.scalar(scalar.to_word()),
            Reduction::PremultipliedBy(scalar) => self.scalar_at(scalar.into()),
        }
        self
    }
}
