// Code generated from core/src/operations by `make generate`. DO NOT EDIT.

use super::{Buffers, Norm, Queue, Reduction, Routing};
use crate::{Call, DataType, Element, Operation, Parts, Request, Result, Role, Slice, SliceMut};

impl<'a> Queue<'_, 'a> {
    /// Every rank gets the reduction of all inputs.
    pub fn all_reduce<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call = Call::new(Operation::AllReduce, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call).buffers(buffers.into()).reduction(reduction.into()).submit(self)
        }
    }

    /// Like [`Self::all_reduce`], and each rank combines the rounded result with its own bias.
    pub fn all_reduce_bias<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        bias: impl Into<Slice<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call = Call::new(Operation::AllReduceBias, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffers(buffers.into())
                .buffer(Role::Bias, bias.into())
                .reduction(reduction.into())
                .submit(self)
        }
    }

    /// Every rank gets all inputs, in rank order.
    pub fn all_gather<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        let call = Call::new(Operation::AllGather, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Each rank gets its part of the reduction of all inputs.
    pub fn reduce_scatter<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call = Call::new(Operation::ReduceScatter, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call).buffers(buffers.into()).reduction(reduction.into()).submit(self)
        }
    }

    /// Every rank gets the root's input. The others' inputs are not looked at.
    pub fn broadcast<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let call = Call::new(Operation::Broadcast, T::DATA_TYPE, 0).root(root);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// The root gets the reduction of all inputs. The others' outputs are not touched.
    pub fn reduce<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let call = Call::new(Operation::Reduce, T::DATA_TYPE, 0).root(root);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call).buffers(buffers.into()).reduction(reduction.into()).submit(self)
        }
    }

    /// Part `p` of rank `r`'s input becomes part `r` of rank `p`'s output.
    pub fn all_to_all<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        let call = Call::new(Operation::AllToAll, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Like [`Self::all_to_all`], with parts of any length and place.
    pub fn all_to_all_v<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        sent: Parts,
        output: impl Into<SliceMut<'a, T>>,
        received: Parts,
    ) -> Result<()> {
        let call = Call::new(Operation::AllToAllV, T::DATA_TYPE, 0)
            .parts_of(Role::Input, sent)
            .parts_of(Role::Output, received);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffer(Role::Input, input.into())
                .buffer(Role::Output, output.into())
                .submit(self)
        }
    }

    /// The root gets all inputs, in rank order. The others' outputs are not touched.
    pub fn gather<T: Element>(self, buffers: impl Into<Buffers<'a, T>>, root: usize) -> Result<()> {
        let call = Call::new(Operation::Gather, T::DATA_TYPE, 0).root(root);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Each rank gets its part of the root's input. The others' inputs are not looked at.
    pub fn scatter<T: Element>(
        self,
        buffers: impl Into<Buffers<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let call = Call::new(Operation::Scatter, T::DATA_TYPE, 0).root(root);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Pairs with the peer's next receive from this rank, and may wait for it.
    pub fn send<T: Element>(self, input: impl Into<Slice<'a, T>>, peer: usize) -> Result<()> {
        let call = Call::new(Operation::Send, T::DATA_TYPE, 0).peer(peer);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffer(Role::Input, input.into()).submit(self) }
    }

    /// Pairs with the peer's next send to this rank, which has the same type and length.
    pub fn recv<T: Element>(self, output: impl Into<SliceMut<'a, T>>, peer: usize) -> Result<()> {
        let call = Call::new(Operation::Recv, T::DATA_TYPE, 0).peer(peer);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffer(Role::Output, output.into()).submit(self) }
    }

    /// No rank's stream gets past this before every rank's has reached it.
    pub fn barrier(self) -> Result<()> {
        let call = Call::new(Operation::Barrier, DataType::U8, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).submit(self) }
    }

    /// Each rank gets the sum of the inputs of the ranks up to and including itself.
    pub fn scan<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        let call = Call::new(Operation::Scan, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros.
    pub fn exclusive_scan<T: Element>(self, buffers: impl Into<Buffers<'a, T>>) -> Result<()> {
        let call = Call::new(Operation::ExclusiveScan, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe { Request::new(call).buffers(buffers.into()).submit(self) }
    }

    /// Sums the inputs, adds that to the residual, and gives each rank the RMS norm of every row.
    pub fn all_reduce_norm<T: Element, U: Element>(
        self,
        buffers: impl Into<Buffers<'a, T, U>>,
        residual: Option<SliceMut<'a, T>>,
        norm: Norm<'a, T>,
    ) -> Result<()> {
        let call = Call::new(Operation::AllReduceNorm, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffers(buffers.into())
                .optional(Role::Residual, residual)
                .norm(norm, U::DATA_TYPE)
                .submit(self)
        }
    }

    /// Like [`Self::all_gather`], with parts of any length and place.
    pub fn all_gather_v<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
        received: Parts,
    ) -> Result<()> {
        let call =
            Call::new(Operation::AllGatherV, T::DATA_TYPE, 0).parts_of(Role::Output, received);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffer(Role::Input, input.into())
                .buffer(Role::Output, output.into())
                .submit(self)
        }
    }

    /// Like [`Self::reduce_scatter`], with parts of any length and place.
    pub fn reduce_scatter_v<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        sent: Parts,
        output: impl Into<SliceMut<'a, T>>,
        reduction: impl Into<Reduction<'a, T>>,
    ) -> Result<()> {
        let call =
            Call::new(Operation::ReduceScatterV, T::DATA_TYPE, 0).parts_of(Role::Input, sent);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffer(Role::Input, input.into())
                .buffer(Role::Output, output.into())
                .reduction(reduction.into())
                .submit(self)
        }
    }

    /// Sends each token's row once to every rank that has any of its experts. The output has room
    /// for the capacity of all ranks, and gets the rows in the order of rank and token.
    pub fn dispatch<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
        routing: Routing<'a>,
    ) -> Result<()> {
        let call = Call::new(Operation::Dispatch, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffer(Role::Input, input.into())
                .buffer(Role::Output, output.into())
                .routing(routing)
                .submit(self)
        }
    }

    /// Sends the rows of a [`Self::dispatch`] back, and gives each token the sum of its own in rank
    /// order.
    pub fn combine<T: Element>(
        self,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
        routing: Routing<'a>,
    ) -> Result<()> {
        let call = Call::new(Operation::Combine, T::DATA_TYPE, 0);
        // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
        unsafe {
            Request::new(call)
                .buffer(Role::Input, input.into())
                .buffer(Role::Output, output.into())
                .routing(routing)
                .submit(self)
        }
    }
}
