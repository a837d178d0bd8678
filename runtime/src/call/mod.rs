//! One call, described with raw pointers. Bindings build these; Rust programs use a [`Queue`].
//!
//! [`Queue`]: crate::Queue

mod check;
mod experts;
mod norm;
mod routing;

use std::ffi::c_void;

pub use experts::Experts;

use crate::{DataType, Operation, Operator, Role};

/// Where each rank's part lies in a buffer of `all_to_all_v` or the like, in elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts<'a> {
    pub(crate) counts: &'a [usize],
    pub(crate) offsets: &'a [usize],
}

impl<'a> Parts<'a> {
    /// Both hold one number for each rank.
    pub fn new(counts: &'a [usize], offsets: &'a [usize]) -> Self {
        Self { counts, offsets }
    }
}

#[derive(Clone, Copy, Debug)]
enum Scalar {
    Bits(u64),
    At(u64),
}

/// An operation with its arguments. Those that it does not have are ignored.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Call<'a> {
    pub(crate) operation: Operation,
    pub(crate) data_type: DataType,
    operator: Operator,
    pub(crate) count: usize,
    /// The root, or the peer.
    pub(crate) rank: usize,
    pub(crate) addresses: [u64; Role::ALL.len()],
    scalar: Option<Scalar>,
    pub(crate) width: usize,
    epsilon: f32,
    weight_offset: f32,
    pub(crate) experts: Experts,
    /// For each token.
    pub(crate) scales: usize,
    pub(crate) sent: Parts<'a>,
    pub(crate) received: Parts<'a>,
    pub(crate) may_overlap: bool,
}

impl<'a> Call<'a> {
    /// As in NCCL, `count` is the elements of one rank's part where a buffer holds a part for each
    /// rank. The operator starts as the sum, the root as 0 and the buffers as null.
    #[inline]
    pub fn new(operation: Operation, data_type: DataType, count: usize) -> Self {
        Self {
            operation,
            data_type,
            operator: Operator::Sum,
            count,
            rank: 0,
            addresses: [0; _],
            scalar: None,
            width: 0,
            epsilon: 0.0,
            weight_offset: 0.0,
            experts: Experts::default(),
            scales: 0,
            sent: Parts::default(),
            received: Parts::default(),
            may_overlap: false,
        }
    }

    /// What this rank reduces or sends.
    #[inline]
    pub fn input(self, input: *const c_void) -> Self {
        self.at(Role::Input, input as u64)
    }

    /// Where this rank's result goes.
    #[inline]
    pub fn output(self, output: *mut c_void) -> Self {
        self.at(Role::Output, output as u64)
    }

    /// How a reduction combines values.
    #[inline]
    pub fn operator(self, operator: Operator) -> Self {
        Self { operator, ..self }
    }

    /// The root of a broadcast, reduce, gather or scatter.
    #[inline]
    pub fn root(self, root: usize) -> Self {
        Self { rank: root, ..self }
    }

    /// The other end of a send or receive.
    #[inline]
    pub fn peer(self, peer: usize) -> Self {
        self.root(peer)
    }

    /// The bias of [`Operation::AllReduceBias`], as long as the output.
    #[inline]
    pub fn bias(self, bias: *const c_void) -> Self {
        self.at(Role::Bias, bias as u64)
    }

    /// The rows of [`Operation::AllReduceNorm`], whose `count` is their elements together. Each is
    /// `width` long, as the weight is.
    #[inline]
    pub fn norm(
        self,
        weight: *const c_void,
        width: usize,
        epsilon: f32,
        weight_offset: f32,
    ) -> Self {
        Self { width, epsilon, weight_offset, ..self.at(Role::Weight, weight as u64) }
    }

    /// What a norm's sums are added to, as long as the input.
    #[inline]
    pub fn residual(self, residual: *mut c_void) -> Self {
        self.at(Role::Residual, residual as u64)
    }

    /// Unless null, a scale for each row of a norm, whose output is then [`crate::Device::fp8`].
    #[inline]
    pub fn scales(self, scales: *mut f32) -> Self {
        self.at(Role::Scales, scales as u64)
    }

    /// The rows of [`Operation::Dispatch`] or [`Operation::Combine`], whose `count` is the elements
    /// of the rank's own tokens. Each row is `width` long, and has so many `scales`.
    #[inline]
    pub fn routing(self, experts: Experts, width: usize, scales: usize) -> Self {
        Self { experts, width, scales, ..self }
    }

    /// Any of its buffers, such as those of a routing.
    #[inline]
    pub fn buffer_at(self, role: Role, start: *const c_void) -> Self {
        self.at(role, start as u64)
    }

    /// Makes it a premultiplied sum. The low bits are an element of the call's type.
    pub fn scalar(self, bits: u64) -> Self {
        Self { scalar: Some(Scalar::Bits(bits)), ..self.operator(Operator::PreMulSum) }
    }

    /// Makes it a premultiplied sum by an element on the device, which is read when the call runs.
    pub fn scalar_at(self, element: *const c_void) -> Self {
        Self { scalar: Some(Scalar::At(element as u64)), ..self.operator(Operator::PreMulSum) }
    }

    /// The parts of [`Operation::AllToAllV`], which has no `count`. [`Operation::AllGatherV`] takes
    /// only those that are received, and [`Operation::ReduceScatterV`] those that are sent.
    pub fn parts(self, sent: Parts<'a>, received: Parts<'a>) -> Self {
        Self { sent, received, ..self }
    }

    /// The parts of one buffer.
    #[doc(hidden)]
    #[inline]
    pub fn parts_of(mut self, role: Role, parts: Parts<'a>) -> Self {
        *if role.is_written() { &mut self.received } else { &mut self.sent } = parts;
        self
    }

    /// Lets what it sends overlap a receive in part, as NCCL does. It is sent as it was before.
    #[doc(hidden)]
    pub fn overlapping(self) -> Self {
        Self { may_overlap: true, ..self }
    }

    #[inline(always)]
    fn at(mut self, role: Role, address: u64) -> Self {
        self.addresses[role as usize] = address;
        self
    }

    #[inline(always)]
    pub(crate) fn address(&self, role: Role) -> u64 {
        self.addresses[role as usize]
    }
}
