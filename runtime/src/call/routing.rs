//! What makes a dispatch or a combine valid. Its ids are checked when it runs.

use wccl_core::{
    descriptor::{Field, MAX_ROUTED_RANKS, MAX_WIDTH},
    routing::{Layout, Routing},
    signature::{HOT_TYPES, Signature},
};

use super::{Call, Experts};
use crate::{Error, ErrorKind, Operation, Result, Role};

impl Call<'_> {
    /// Whatever depends on neither the rows nor the buffers.
    pub(crate) fn check_experts(&self, size: usize) -> Result<()> {
        let (Self { operation, data_type, .. }, Experts { count, top_k, capacity }) =
            (*self, self.experts);
        let unsupported = |why: std::fmt::Arguments| {
            Err(Error::new(ErrorKind::Unsupported, format_args!("{operation}: {why}")))
        };
        if size > MAX_ROUTED_RANKS {
            return unsupported(format_args!(
                "it takes up to {MAX_ROUTED_RANKS} ranks, not {size}"
            ));
        }
        if operation == Operation::Combine && !HOT_TYPES.contains(&data_type) {
            return unsupported(format_args!("it sums f16, bf16 or f32, not {data_type}"));
        }
        self.check_range("the number of experts", count, 1, Layout::MAX_EXPERTS)?;
        self.check_range("top_k", top_k, 1, Layout::MAX_TOP_K)?;
        self.check_range("the capacity", capacity, 1, Layout::MAX_CAPACITY)?;
        match count.is_multiple_of(size) {
            true => Ok(()),
            false => {
                Err(self.refuse(format_args!("{size} ranks cannot share {count} experts equally")))
            }
        }
    }

    fn check_range(&self, name: &str, value: usize, least: usize, most: u32) -> Result<()> {
        match (least..=most as usize).contains(&value) {
            true => Ok(()),
            false => Err(self.refuse(format_args!("{name} is {value}, not {least} to {most}"))),
        }
    }

    /// Returns the number of tokens.
    pub(crate) fn check_tokens(&self, rank: usize) -> Result<usize> {
        let capacity = self.experts.capacity;
        self.check_range("the width", self.width, 1, MAX_WIDTH)?;
        self.check_range("the number of a token's scales", self.scales, 0, Layout::MAX_SCALES)?;
        match self.whole_rows()? {
            tokens if tokens > capacity => Err(self.refuse(format_args!(
                "rank {rank} has {tokens} tokens, so token {capacity} is past the capacity of {capacity}"
            ))),
            tokens => Ok(tokens),
        }
    }

    /// How many elements of a buffer that is `Length::Routed` the call touches.
    pub(super) fn routed_extent(&self, role: Role, size: usize) -> usize {
        let Experts { top_k, capacity, .. } = self.experts;
        let (tokens, rows) = (self.count / self.width.max(1), capacity.saturating_mul(size));
        let weights = if self.address(Role::ReceivedWeights) != 0 { top_k } else { 0 };
        let (rows, each) = match role {
            Role::Ids => (tokens, top_k),
            Role::TokenWeights => (tokens, weights),
            Role::TokenScales => (tokens, self.scales),
            Role::ReceivedIds => (rows, top_k),
            Role::ReceivedWeights => (rows, weights),
            Role::ReceivedScales => (rows, self.scales),
            Role::Counts => (size + 1, 1),
            Role::Handle => (self.experts.handle_len(size), 1),
            _ => (rows, self.width),
        };
        rows.saturating_mul(each)
    }

    pub(crate) fn check_routing(&self, rank: usize, size: usize) -> Result<Routing> {
        use Role::*;
        self.check_experts(size)?;
        let (tokens, dispatches) =
            (self.check_tokens(rank)?, self.operation == Operation::Dispatch);
        let has_weights = dispatches && self.address(ReceivedWeights) != 0;
        let scales = if dispatches { self.scales } else { 0 };
        for (given, is_taken) in [(TokenWeights, has_weights), (TokenScales, scales > 0)] {
            if dispatches && tokens > 0 && self.address(given) != 0 && !is_taken {
                return Err(self.refuse(format_args!("{given} have nowhere to go")));
            }
        }
        self.check_apart(rank, size)?;
        let Experts { count, top_k, capacity } = self.experts;
        let field = |input, output, bytes: usize| match bytes {
            0 => Field::default(),
            _ => Field {
                input: self.address(input),
                output: self.address(output),
                bytes: bytes as u32,
                start: 0,
            },
        };
        let fields = [
            field(Input, Output, self.width * self.data_type.size()),
            field(Ids, ReceivedIds, 4 * top_k * usize::from(dispatches)),
            field(TokenWeights, ReceivedWeights, 4 * top_k * usize::from(has_weights)),
            field(TokenScales, ReceivedScales, 4 * scales),
        ];
        let [experts, top_k, capacity, scales] =
            [count, top_k, capacity, scales].map(|it| it as u32);
        let count = Layout { capacity, top_k, experts, scales, has_weights }.to_count();
        let signature = self.operation.signature(self.data_type, self.operator, self.width - 1, 0);
        Ok(Routing {
            signature: Signature { count, ..signature },
            tokens: tokens as u32,
            ids: self.address(Ids),
            counts: if dispatches { self.address(Counts) } else { 0 },
            handle: self.address(Handle),
            fields,
        })
    }
}
