//! The routing of a typed dispatch or combine.

use super::Request;
use crate::{Experts, Role, Slice, SliceMut};

/// Where [`Queue::dispatch`](super::Queue::dispatch) sends each token, and what goes with it.
/// [`Queue::combine`](super::Queue::combine) needs only what [`Self::new`] takes.
#[derive(Debug)]
#[must_use]
pub struct Routing<'a> {
    experts: Experts,
    ids: Slice<'a, i32>,
    handle: SliceMut<'a, i32>,
    received: Option<[SliceMut<'a, i32>; 2]>,
    weights: Option<(Slice<'a, f32>, SliceMut<'a, f32>)>,
    scales: Option<(Slice<'a, f32>, SliceMut<'a, f32>)>,
}

impl<'a> Routing<'a> {
    /// `ids` has `top_k` experts for each token, with −1 for none. A dispatch writes the `handle`,
    /// of [`Experts::handle_len`] elements, and its combine reads it.
    pub fn new(
        experts: Experts,
        ids: impl Into<Slice<'a, i32>>,
        handle: impl Into<SliceMut<'a, i32>>,
    ) -> Self {
        let (received, weights, scales) = Default::default();
        Self { experts, ids: ids.into(), handle: handle.into(), received, weights, scales }
    }

    /// Where a dispatch puts each row's ids, and the rows from each rank followed by their sum.
    pub fn received(
        self,
        ids: impl Into<SliceMut<'a, i32>>,
        counts: impl Into<SliceMut<'a, i32>>,
    ) -> Self {
        Self { received: Some([ids.into(), counts.into()]), ..self }
    }

    /// A weight for each id, and where they arrive.
    pub fn weights(
        self,
        sent: impl Into<Slice<'a, f32>>,
        received: impl Into<SliceMut<'a, f32>>,
    ) -> Self {
        Self { weights: Some((sent.into(), received.into())), ..self }
    }

    /// As many scales for each token, and where they arrive.
    pub fn scales(
        self,
        sent: impl Into<Slice<'a, f32>>,
        received: impl Into<SliceMut<'a, f32>>,
    ) -> Self {
        Self { scales: Some((sent.into(), received.into())), ..self }
    }
}

impl Request<'_> {
    pub(super) fn routing(&mut self, routing: Routing) -> &mut Self {
        self.buffer(Role::Ids, routing.ids).buffer(Role::Handle, routing.handle);
        if let Some([ids, counts]) = routing.received {
            self.buffer(Role::ReceivedIds, ids).buffer(Role::Counts, counts);
        }
        if let Some((sent, received)) = routing.weights {
            self.buffer(Role::TokenWeights, sent).buffer(Role::ReceivedWeights, received);
        }
        if let Some((sent, received)) = routing.scales {
            self.buffer(Role::TokenScales, sent).buffer(Role::ReceivedScales, received);
        }
        self.among(routing.experts)
    }
}
