//! The calls, through wccl's public API.

use super::member::{Member, copy, scalar_bits};
use crate::perf::{
    crew::{Seat, host_label},
    norm,
    program::{Series, Step, Work},
    routed::with_tables,
};
use anyhow::Result;
use std::collections::BTreeSet;
use wccl::{
    Buffer, Call, Communicator, Compression, Config, Group, Operation, Operator, Parts,
    Registration, Stream, UniqueId,
};

pub struct Ours {
    communicator: Communicator,
    compression: Compression,
    group: Group<'static>,
    registered: Vec<(Registration, Buffer<u8>)>,
}

impl Ours {
    pub fn join(config: &Config, seat: &Seat) -> Result<Self> {
        let id = UniqueId::from_bytes(&seat.share_id(|| Ok(UniqueId::new()?.to_bytes()))?)?;
        let mut config = config.clone();
        config.host_label = (seat.hosts > 1).then(|| host_label(seat.host()));
        let communicator = Communicator::join(&id, seat.rank, seat.ranks, &seat.device, &config)?;
        let compression = config.resolved()?.compress.unwrap_or(Compression::Off);
        Ok(Self { communicator, compression, group: Group::new(), registered: Vec::new() })
    }

    /// # Safety
    /// The step's buffers last until the stream has been drained.
    unsafe fn take(&mut self, step: &Step, series: &Series, stream: &Stream) -> wccl::Result<()> {
        let new = |operation, count| Call::new(operation, series.data_type, count);
        let call = match step {
            Step::Copy { input, output, bytes } => return copy(stream, *input, *output, *bytes),
            Step::Collective { operation, buffers, count } => {
                let call = new(*operation, *count).root(series.root.unwrap_or(0));
                let call = call.input(buffers.input as _).output(buffers.output as _);
                match series.operator.unwrap_or(Operator::Sum) {
                    Operator::PreMulSum => {
                        call.scalar(scalar_bits(series.data_type, self.communicator.rank()))
                    }
                    operator => call.operator(operator),
                }
                .bias(buffers.bias as _)
                .residual(buffers.bias as _)
                .norm(
                    buffers.weight as _,
                    series.width_for(*count),
                    norm::EPSILON,
                    0.0,
                )
            }
            Step::Routed { operation, buffers, count, experts, width, tables } => {
                let call = new(*operation, *count).routing(*experts, *width, 0);
                with_tables(call.input(buffers.input as _).output(buffers.output as _), tables)
            }
            Step::AllToAllV { input, sent, output, received } => {
                let [sent, received] = [sent, received].map(|p| Parts::new(&p.counts, &p.offsets));
                // In place, its uneven parts overlap as those of rccl-tests do.
                new(Operation::AllToAllV, 0)
                    .overlapping()
                    .parts(sent, received)
                    .input(*input as _)
                    .output(*output as _)
            }
            &Step::Exchange { input, to, output, from, count } => {
                let send = new(Operation::Send, count).input(input as _).peer(to);
                let receive = new(Operation::Recv, count).output(output as _).peer(from);
                for call in [send, receive] {
                    // SAFETY: the caller's promise.
                    unsafe { self.group.add(&self.communicator, stream, &call) }?;
                }
                return self.group.run();
            }
        };
        // SAFETY: the caller's promise.
        unsafe { self.communicator.on(stream).call(&call) }
    }
}

impl Member for Ours {
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()> {
        // SAFETY: a work's buffers last until its stream has been drained.
        work.steps.iter().try_for_each(|step| unsafe { self.take(step, &work.series, stream) })
    }

    fn allocate_registered(&mut self, bytes: usize) -> Result<Option<u64>> {
        let buffer = Buffer::shareable(self.communicator.device(), bytes)?;
        let address = buffer.as_ptr() as u64;
        self.registered.push((self.communicator.register(&buffer)?, buffer));
        Ok(Some(address))
    }

    fn status(&self) -> Result<()> {
        Ok(self.communicator.status()?)
    }

    fn routes(&self) -> bool {
        true
    }

    fn exchanges_in_place(&self) -> bool {
        true
    }

    fn compression(&self) -> Compression {
        self.compression
    }

    fn links(&self) -> Option<String> {
        let peers = (0..self.communicator.size()).filter(|&peer| peer != self.communicator.rank());
        let links: BTreeSet<_> =
            peers.filter_map(|peer| self.communicator.transport(peer)).collect();
        Some(links.iter().map(|link| link.name()).collect::<Vec<_>>().join("+"))
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(self.communicator.close()?)
    }
}
