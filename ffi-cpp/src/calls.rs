//! Collectives, groups and the primitives.

use wccl::{Call, Cumsum, Experts, Parts, Request, Result, Shape};
use wccl_boundary::{argument::operation, guard, span::Primitive};

use crate::{bridge::ffi, communicator::Communicator, device::Stream};

pub struct Group(wccl::Group<'static>);

pub fn new_group() -> Box<Group> {
    Box::new(Group(wccl::Group::new()))
}

impl Group {
    pub fn run(&mut self) -> Result<()> {
        guard(|| self.0.run())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// # Safety
/// The spans are valid. The group is null, or alive and run or cleared while the stream lives.
pub unsafe fn submit(
    communicator: &Communicator,
    stream: &Stream,
    group: *mut Group,
    call: &ffi::Call,
) -> Result<()> {
    let (communicator, device) = (&communicator.0, communicator.0.device());
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let operation = operation(call.operation)?;
        let mut request =
            Request::new(Call::new(operation, call.data_type.try_into()?, 0).root(call.rank));
        match call.reduction.scalar {
            ffi::Scalar::Bits => request.call = request.call.scalar(call.reduction.bits),
            ffi::Scalar::At => request.scalar_at(call.reduction.at.on(device)?),
            _ => request.call = request.call.operator(call.reduction.op.try_into()?),
        }
        for (span, role) in call.spans.iter().zip(operation.row().buffers()) {
            request.buffer(role, span.on(device)?);
        }
        if operation.row().norms {
            let ffi::Norm { epsilon, weight_offset, output_type } = call.norm;
            request.norming(epsilon, weight_offset, output_type.try_into()?);
        }
        if operation.row().routes {
            let ffi::Experts { count, top_k, capacity } = call.experts;
            request.among(Experts { count, top_k, capacity });
        }
        for (parts, role) in call.parts.iter().zip(operation.row().listed()) {
            request.call = request.call.parts_of(role, Parts::new(parts.counts, parts.offsets));
        }
        request.submit(match group.as_mut() {
            Some(group) => group.0.on(communicator, &*std::ptr::from_ref(&stream.0)),
            None => communicator.on(&stream.0),
        })
    })
}

pub struct Primitives(wccl::Primitives);

pub fn new_primitives(device: ffi::Device) -> Result<Box<Primitives>> {
    guard(|| Ok(Box::new(Primitives(wccl::Primitives::new(&device.open()?)?))))
}

impl Primitives {
    /// # Safety
    /// The spans are valid.
    pub unsafe fn reduce(&self, stream: &Stream, job: &ffi::Job, op: ffi::Operator) -> Result<()> {
        // SAFETY: the caller's promise.
        guard(|| unsafe { self.run(Primitive::Reduce(op.try_into()?), stream, job) })
    }

    /// # Safety
    /// The spans are valid.
    pub unsafe fn cumsum(
        &self,
        stream: &Stream,
        job: &ffi::Job,
        exclusive: bool,
        reverse: bool,
    ) -> Result<()> {
        let kind = Cumsum::default().exclusive(exclusive).reverse(reverse);
        // SAFETY: the caller's promise.
        guard(|| unsafe { self.run(Primitive::Cumsum(kind), stream, job) })
    }

    unsafe fn run(&self, primitive: Primitive, stream: &Stream, job: &ffi::Job) -> Result<()> {
        let ffi::Shape { rows, columns, axis, stride, output_stride } = job.shape;
        let shape = Shape::matrix(rows, columns, axis.try_into()?);
        let shape = shape.with_stride(stride).with_output_stride(output_stride);
        let spans = (job.input.on(self.0.device())?, job.output.on(self.0.device())?);
        // SAFETY: the caller's promise.
        unsafe { primitive.run(&self.0, &stream.0, job.data_type.try_into()?, shape, spans) }
    }
}
