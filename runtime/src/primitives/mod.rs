//! Reduce and cumsum of a vector or a matrix on one device.

mod cpu;
mod gpu;
mod job;
mod plan;
mod shape;

use std::ffi::c_void;
use std::ops::Range;

use job::Job;
pub use shape::Shape;
pub use wccl_core::primitives::Cumsum;

use crate::{DataType, Device, Element, Error, Operator, Result, Slice, SliceMut, Stream};

const SCRATCH_BYTES: usize = 20 << 20;

/// Reduce and cumsum on one device.
///
/// Calls are ordered on their stream, can be captured in a graph and allocate nothing. Those on one
/// `Primitives` take turns, also across streams, so make one for each stream that should overlap.
/// Integers wrap. Floats narrower than `f32` are folded in `f32`, and every float result is the
/// same from run to run.
///
/// ```
/// use wccl::{Axis, Cumsum, Device, Primitives, Shape, Stream};
///
/// let device = Device::cpu();
/// let (primitives, stream) = (Primitives::new(&device)?, Stream::new(&device)?);
/// let mut values = [1, 2, 3, 10, 20, 30];
/// let shape = Shape::matrix(2, 3, Axis::Columns);
/// primitives.cumsum_in_place(&stream, Cumsum::default(), shape, &mut values)?;
/// assert_eq!(values, [1, 3, 6, 10, 30, 60]);
/// # Ok::<(), wccl::Error>(())
/// ```
pub struct Primitives {
    device: Device,
    on_gpu: Option<gpu::GpuPrimitives>,
}

impl Primitives {
    /// On a GPU this loads the kernels and takes 20 MiB, which may wait for running kernels. Keep
    /// the result for as long as a graph that captured its calls.
    pub fn new(device: &Device) -> Result<Self> {
        Self::with_scratch(device, SCRATCH_BYTES)
    }

    /// Lets tests split small matrices over several launches.
    #[doc(hidden)]
    pub fn with_scratch(device: &Device, bytes: usize) -> Result<Self> {
        let on_gpu = device.info().map(|info| gpu::GpuPrimitives::new(device, info, bytes));
        Ok(Self { device: device.clone(), on_gpu: on_gpu.transpose()? })
    }

    /// The device it works on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Folds along the shape's axis by sum, prod, min or max, into [`Shape::reduced_len`] results.
    pub fn reduce<'a, T: Element>(
        &self,
        stream: &Stream,
        operator: Operator,
        shape: Shape,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let input = covering(stream, "input", input.into(), shape.input_len()?)?;
        let output = covering(stream, "output", output.into().slice(..), shape.reduced_len())?;
        // SAFETY: both are long enough and on the stream's device, and the output is borrowed mutably.
        unsafe { self.reduce_raw(stream, T::DATA_TYPE, operator, shape, input, output) }
    }

    /// Writes the running sums along the shape's axis.
    pub fn cumsum<'a, T: Element>(
        &self,
        stream: &Stream,
        kind: Cumsum,
        shape: Shape,
        input: impl Into<Slice<'a, T>>,
        output: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let input = covering(stream, "input", input.into(), shape.input_len()?)?;
        let output = covering(stream, "output", output.into().slice(..), shape.cumsum_len()?)?;
        // SAFETY: as in `reduce`.
        unsafe { self.cumsum_raw(stream, T::DATA_TYPE, kind, shape, input, output) }
    }

    /// Replaces values by their running sums. The shape's output stride is not used.
    pub fn cumsum_in_place<'a, T: Element>(
        &self,
        stream: &Stream,
        kind: Cumsum,
        shape: Shape,
        values: impl Into<SliceMut<'a, T>>,
    ) -> Result<()> {
        let values = covering(stream, "values", values.into().slice(..), shape.input_len()?)?;
        let shape = shape.with_output_stride(shape.stride);
        // SAFETY: as in `reduce`.
        unsafe { self.cumsum_raw(stream, T::DATA_TYPE, kind, shape, values, values) }
    }

    /// [`Self::reduce`] on raw memory.
    ///
    /// # Safety
    /// The pointers are valid on the device for the shape's lengths until the call has run.
    pub unsafe fn reduce_raw(
        &self,
        stream: &Stream,
        data_type: DataType,
        operator: Operator,
        shape: Shape,
        input: *const c_void,
        output: *mut c_void,
    ) -> Result<()> {
        if matches!(operator, Operator::Avg | Operator::PreMulSum) {
            return Err(Error::invalid(format!(
                "the operator is {operator}, but a reduction on one device takes sum, prod, min or max"
            )));
        }
        let job = Job::new(data_type, shape.with_output_stride(shape.stride), input, output);
        stream.check_device("the primitives' memory", &self.device)?;
        let read = job.bytes("input", job.input, shape.input_len()?)?;
        let written = job.bytes("output", job.output, shape.reduced_len())?;
        refuse_overlap(&read, &written)?;
        // SAFETY: the caller's promise, and the checks above.
        unsafe {
            match &self.on_gpu {
                _ if written.is_empty() => {}
                Some(on_gpu) => on_gpu.reduce(stream, job, operator)?,
                None => cpu::reduce(job, operator),
            }
        }
        Ok(())
    }

    /// [`Self::cumsum`] on raw memory. It is in place if the pointers and the strides are equal.
    ///
    /// # Safety
    /// The pointers are valid on the device for the shape's lengths until the call has run.
    pub unsafe fn cumsum_raw(
        &self,
        stream: &Stream,
        data_type: DataType,
        kind: Cumsum,
        shape: Shape,
        input: *const c_void,
        output: *mut c_void,
    ) -> Result<()> {
        let job = Job::new(data_type, shape, input, output);
        stream.check_device("the primitives' memory", &self.device)?;
        let read = job.bytes("input", job.input, shape.input_len()?)?;
        let written = job.bytes("output", job.output, shape.cumsum_len()?)?;
        if read != written {
            refuse_overlap(&read, &written)?;
        }
        // SAFETY: the caller's promise, and the checks above.
        unsafe {
            match &self.on_gpu {
                _ if written.is_empty() => {}
                Some(on_gpu) => on_gpu.cumsum(stream, job, kind)?,
                None => cpu::cumsum(job, kind),
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Primitives {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Primitives on {}", self.device)
    }
}

fn refuse_overlap(read: &Range<u64>, written: &Range<u64>) -> Result<()> {
    if read.start < written.end && written.start < read.end {
        return Err(Error::invalid(
            "the output overlaps the input; only a cumsum may, with the same start and stride",
        ));
    }
    Ok(())
}

/// The start of a slice that is on the stream's device and has at least `len` elements.
fn covering<T: Element>(
    stream: &Stream,
    name: &str,
    slice: Slice<'_, T>,
    len: usize,
) -> Result<*mut c_void> {
    stream.check_device(name, slice.device())?;
    if slice.len() < len {
        let has = slice.len();
        return Err(Error::invalid(format!(
            "{name} has {has} elements, but the shape needs {len}"
        )));
    }
    Ok(slice.as_ptr().cast_mut().cast())
}
