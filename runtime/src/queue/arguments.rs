//! The buffers and the reduction of a typed call.

use super::Request;
use crate::{Element, Operator, Role, Slice, SliceMut};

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
pub struct Buffers<'a, T> {
    input: Option<Slice<'a, T>>,
    output: SliceMut<'a, T>,
}

impl<'a, T, I: Into<Slice<'a, T>>, O: Into<SliceMut<'a, T>>> From<(I, O)> for Buffers<'a, T> {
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

impl Request<'_> {
    #[inline]
    pub(super) fn buffers<T: Element>(
        &mut self,
        Buffers { input, output }: Buffers<T>,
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
