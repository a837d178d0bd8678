//! The entry point of the languages whose buffers have lengths. It finds the count, checks each
//! buffer's length and device, and makes the [`Call`].

use wccl_core::operations::{Length, Role};

use super::Queue;
use crate::{Call, DataType, Device, Element, Error, Experts, Result, Slice, SliceMut};

/// Where a caller says that elements lie, of a type that is given elsewhere.
///
/// It proves nothing, so all that uses one is unsafe. A span is *valid* for a call if its device
/// may use that many elements of the call's type there until the call has run, and nothing else
/// writes them meanwhile. If it is an output they are writable, and nothing else reads them either.
#[derive(Clone)]
pub struct Span {
    pub device: Device,
    pub address: usize,
    pub len: usize,
}

impl<T: Element> From<Slice<'_, T>> for Span {
    #[inline]
    fn from(slice: Slice<T>) -> Self {
        Self { device: slice.device().clone(), address: slice.as_ptr() as usize, len: slice.len() }
    }
}

impl<T: Element> From<SliceMut<'_, T>> for Span {
    #[inline]
    fn from(slice: SliceMut<T>) -> Self {
        slice.slice(..).into()
    }
}

/// A call whose buffers are spans. Arguments that its operation does not have are ignored.
pub struct Request<'a> {
    pub call: Call<'a>,
    spans: [Span; Role::ALL.len()],
    scalar: Option<Span>,
    is_one_buffer: bool,
    output_type: DataType,
}

impl<'a> Request<'a> {
    /// The call's count and addresses are replaced. The buffers start as empty.
    #[inline]
    pub fn new(call: Call<'a>) -> Self {
        let none = || Span { device: Device::cpu(), address: 0, len: 0 };
        let (spans, output_type) = (std::array::from_fn(|_| none()), call.data_type);
        Self { call, spans, scalar: None, is_one_buffer: false, output_type }
    }

    #[inline]
    pub fn buffer(&mut self, role: Role, span: impl Into<Span>) -> &mut Self {
        self.spans[role as usize] = span.into();
        self
    }

    /// One span for the input and the output. The shorter of them is this rank's part of it.
    #[inline]
    pub fn in_place(&mut self, span: impl Into<Span>) -> &mut Self {
        self.is_one_buffer = true;
        self.buffer(Role::Output, span)
    }

    /// As [`Call::scalar_at`].
    #[inline]
    pub fn scalar_at(&mut self, span: Span) {
        self.call = self.call.scalar_at(self.scalar.insert(span).address as _);
    }

    /// As [`Call::norm`], once the weight is given. The output's elements have this type.
    #[inline]
    pub fn norming(&mut self, epsilon: f32, weight_offset: f32, output: DataType) -> &mut Self {
        let Span { address, len, .. } = self.spans[Role::Weight as usize];
        self.call = self.call.norm(address as _, len, epsilon, weight_offset);
        self.output_type = output;
        self
    }

    /// As [`Call::routing`]. The width and the scales follow from the buffers.
    #[inline]
    pub fn among(&mut self, experts: Experts) -> &mut Self {
        self.call = self.call.routing(experts, 0, 0);
        self
    }

    /// # Safety
    /// The spans are [valid](Span) for this call.
    pub unsafe fn submit(&mut self, queue: Queue) -> Result<()> {
        let (rank, size) = (queue.communicator.rank(), queue.communicator.size());
        let row = self.call.operation.row();
        if let Some(scalar) = &self.scalar {
            self.exactly(&queue, "the scalar", scalar, 1)?;
        }
        if row.has_count {
            self.find_count(rank, size)?;
        }
        if row.norms {
            self.call.check_rows()?;
            self.check_output_type(queue.communicator.device())?;
        }
        if row.routes {
            self.find_rows(rank, size)?;
        }
        for role in row.buffers() {
            let span = &self.spans[role as usize];
            self.call.addresses[role as usize] = span.address as u64;
            let elements = match row.length(role) {
                Length::Absent => continue,
                Length::OneIfGiven | Length::RowsIfGiven if span.len == 0 => {
                    self.call.addresses[role as usize] = 0;
                    continue;
                }
                // Null would pass for a buffer that is left out.
                Length::OneIfGiven | Length::RowsIfGiven if span.address == 0 => {
                    return Err(self.call.refuse(format_args!("{role} is null")));
                }
                // Lists need not reach the buffer's end.
                Length::Listed => self.call.extent(role, rank, size)?.max(span.len),
                _ => self.call.extent(role, rank, size)?,
            };
            self.exactly(&queue, role.name(), span, elements)?;
        }
        // SAFETY: the caller's promise, and each span holds what the call touches.
        unsafe { queue.call(&self.call) }
    }

    /// Takes the width and the scales from the buffers that have room for all ranks' rows.
    fn find_rows(&mut self, rank: usize, size: usize) -> Result<()> {
        let (call, spans) = (&mut self.call, &self.spans);
        call.check_experts(size)?;
        let (row, rows) = (call.operation.row(), size * call.experts.capacity);
        let per_row = |role: Role| {
            match spans[role as usize].len {
            _ if row.length(role) != Length::Routed => Ok(0),
            len if len.is_multiple_of(rows) => Ok(len / rows),
            len => Err(call.refuse(format_args!(
                "{role} has {len} elements, but needs a row for each of {size} ranks x the capacity, which makes {rows}"
            ))),
        }
        };
        (call.width, call.scales) =
            (per_row(Role::Input)? + per_row(Role::Output)?, per_row(Role::ReceivedScales)?);
        // An empty span's address may be anything, and these say what is sent.
        for role in [Role::TokenWeights, Role::ReceivedWeights, Role::TokenScales] {
            let span = &mut self.spans[role as usize];
            span.address *= usize::from(span.len > 0);
            call.addresses[role as usize] = span.address as u64;
        }
        call.check_tokens(rank).map(drop).map_err(|error| self.with_inferences(error))
    }

    /// A buffer that is too large for a dispatch makes the others look wrong.
    #[cold]
    fn with_inferences(&self, error: Error) -> Error {
        let Call { operation, width, scales, .. } = self.call;
        let routed = |role: &&Role| operation.row().length(**role) == Length::Routed;
        let Some(role) = [Role::Input, Role::Output].iter().find(routed) else { return error };
        let scales = if scales > 0 { format!(", and {scales} scales") } else { String::new() };
        Error::invalid(format_args!(
            "{error} ({role} is taken as ranks x capacity rows, each of {width} elements{scales})"
        ))
    }

    fn check_output_type(&self, device: &Device) -> Result<()> {
        let (given, has_scales) = (self.output_type, self.spans[Role::Scales as usize].len > 0);
        let (needed, with) =
            if has_scales { (device.fp8(), "with") } else { (self.call.data_type, "without") };
        match given == needed || (has_scales && given == DataType::U8) || self.call.count == 0 {
            true => Ok(()),
            false => Err(self.call.refuse(format_args!(
                "the output holds {given}, but {with} scales it needs {needed}"
            ))),
        }
    }

    /// Takes the count from the longer of the input and the output, and cuts up a single buffer.
    #[inline(always)]
    fn find_count(&mut self, rank: usize, size: usize) -> Result<()> {
        let call = &mut self.call;
        let (inputs, outputs) = call.operation.extents(size as u32, rank == call.rank);
        let [input, output, ..] = &mut self.spans;
        let (name, length, runs) = if self.is_one_buffer {
            // Every rank passes a buffer as long as the root's.
            ("the buffer", output.len, call.operation.row().longest(size))
        } else if inputs > outputs || (inputs > 0 && output.len == 0) {
            ("the input", input.len, inputs as usize)
        } else {
            ("the output", output.len, outputs as usize)
        };
        if !length.is_multiple_of(runs) {
            return Err(call.refuse(format_args!(
                "{name} has {length} elements, which {size} ranks cannot share equally"
            )));
        }
        call.count = length / runs;
        if self.is_one_buffer {
            *input = output.clone();
            for (span, extent) in [(input, inputs), (output, outputs)] {
                if extent == 1 && runs > 1 {
                    span.address += rank * call.count * call.data_type.size();
                    span.len = call.count;
                }
            }
        }
        Ok(())
    }

    /// A span must hold `elements`. One that is not used may be anything.
    #[inline(always)]
    fn exactly(&self, queue: &Queue, name: &str, span: &Span, elements: usize) -> Result<()> {
        if elements > 0 {
            queue.stream.check_device(name, &span.device)?;
            if span.len != elements {
                let given = span.len;
                let reason = format_args!("{name} has {given} elements, but needs {elements}");
                return Err(self.with_inferences(self.call.refuse(reason)));
            }
        }
        Ok(())
    }
}
