//! Batches of calls, and the primitives.

use std::sync::Arc;

use wccl::{Axis, Cumsum, DataType, Group, Operator, Request};
use wccl_boundary::{argument::operation, span::Primitive};

use crate::{
    closable::Closable,
    communicator::Communicator,
    device::Device,
    failure::{Result, all_unsigned, unsigned},
    memory::{Held, Region},
    stream::Stream,
};

#[derive(uniffi::Record)]
pub struct Parts {
    counts: Vec<i64>,
    offsets: Vec<i64>,
}

#[derive(uniffi::Record)]
pub struct Norm {
    epsilon: f32,
    weight_offset: f32,
    output_type: DataType,
}

#[derive(uniffi::Record)]
pub struct Experts {
    count: i64,
    top_k: i64,
    capacity: i64,
}

/// The regions and their parts come in the order of the operation's arguments.
#[derive(uniffi::Record)]
pub struct Call {
    communicator: Arc<Communicator>,
    /// With none, the communicator's own.
    stream: Option<Arc<Stream>>,
    operation: u8,
    data_type: DataType,
    operator: Operator,
    scalar: Option<u64>,
    scalar_at: Option<Region>,
    /// The root, or the peer.
    rank: i64,
    regions: Vec<Region>,
    parts: Vec<Parts>,
    norm: Option<Norm>,
    experts: Option<Experts>,
}

impl Call {
    fn stream(&self) -> &Stream {
        self.stream.as_ref().unwrap_or(&self.communicator.stream)
    }

    fn submit(&self, queue: wccl::Queue, held: &mut Held) -> wccl::Result<()> {
        let operation = operation(self.operation)?;
        let mut lists = Vec::new();
        for (parts, role) in self.parts.iter().zip(operation.row().listed()) {
            let side = role.side();
            let counts = all_unsigned(format_args!("the {side} count"), &parts.counts)?;
            let offsets = all_unsigned(format_args!("the {side} offset"), &parts.offsets)?;
            lists.push((role, counts, offsets));
        }
        let rank = unsigned("the root or peer", self.rank)?;
        let mut call =
            wccl::Call::new(operation, self.data_type, 0).operator(self.operator).root(rank);
        for (role, counts, offsets) in &lists {
            call = call.parts_of(*role, wccl::Parts::new(counts, offsets));
        }
        let mut request = Request::new(self.scalar.map_or(call, |bits| call.scalar(bits)));
        if let Some(region) = &self.scalar_at {
            request.scalar_at(region.span(held)?);
        }
        for (region, role) in self.regions.iter().zip(operation.row().buffers()) {
            request.buffer(role, region.span(held)?);
        }
        if let Some(norm) = &self.norm {
            request.norming(norm.epsilon, norm.weight_offset, norm.output_type);
        }
        if let Some(Experts { count, top_k, capacity }) = self.experts {
            request.among(wccl::Experts {
                count: unsigned("Experts", count)?,
                top_k: unsigned("TopK", top_k)?,
                capacity: unsigned("Capacity", capacity)?,
            });
        }
        // SAFETY: the Go module checked the bounds and the type, and the memory is held or pinned.
        unsafe { request.submit(queue) }
    }
}

/// Makes the calls as one group, and perhaps waits for their communicators.
#[uniffi::export]
fn run(calls: Vec<Call>, wait: bool) -> Result<()> {
    let mut streams = Vec::with_capacity(calls.len());
    for call in &calls {
        drop(call.communicator.keep_open()?);
        streams.push(call.stream().inner.get()?);
    }
    let (mut group, mut all_held) = (Group::new(), Vec::with_capacity(calls.len()));
    for (call, stream) in calls.iter().zip(&streams) {
        let mut held: Held = vec![call.communicator.clone()];
        call.submit(group.on(&call.communicator.inner, stream), &mut held)?;
        call.stream().keep(&held);
        all_held.push(held);
    }
    group.run()?;
    let awaited = calls.iter().filter(|_| wait).map(|call| call.communicator.inner.synchronize());
    // Not `try_fold`: after a failure the other communicators' calls are still under way.
    #[allow(clippy::manual_try_fold)]
    Ok(awaited.fold(Ok(()), wccl::Result::and)?)
}

#[derive(uniffi::Record)]
pub struct Job {
    data_type: DataType,
    input: Region,
    output: Region,
    rows: i64,
    columns: i64,
    axis: Axis,
    stride: i64,
    output_stride: i64,
}

#[derive(uniffi::Object)]
pub struct Primitives(Closable<wccl::Primitives>);

#[uniffi::export]
fn new_primitives(device: Device) -> Result<Primitives> {
    Ok(Primitives(Closable::new("the Primitives", wccl::Primitives::new(&device.open()?)?)))
}

#[uniffi::export]
impl Primitives {
    fn reduce(&self, stream: Arc<Stream>, job: Job, operator: Operator) -> Result<()> {
        self.run(Primitive::Reduce(operator), &stream, &job)
    }

    fn cumsum(&self, stream: Arc<Stream>, job: Job, exclusive: bool, reverse: bool) -> Result<()> {
        let kind = Cumsum::default().exclusive(exclusive).reverse(reverse);
        self.run(Primitive::Cumsum(kind), &stream, &job)
    }

    fn close(&self) {
        self.0.close();
    }
}

impl Primitives {
    fn run(&self, primitive: Primitive, stream: &Stream, job: &Job) -> Result<()> {
        let (rows, columns) = (unsigned("rows", job.rows)?, unsigned("columns", job.columns)?);
        let shape = wccl::Shape::matrix(rows, columns, job.axis)
            .with_stride(unsigned("the stride", job.stride)?)
            .with_output_stride(unsigned("the output stride", job.output_stride)?);
        let primitives = self.0.get()?;
        let mut held: Held = vec![primitives.clone()];
        let spans = (job.input.span(&mut held)?, job.output.span(&mut held)?);
        // SAFETY: the Go module checked the bounds and the type, and the memory is held or pinned.
        unsafe { primitive.run(&primitives, &*stream.inner.get()?, job.data_type, shape, spans) }?;
        stream.keep(&held);
        Ok(())
    }
}
