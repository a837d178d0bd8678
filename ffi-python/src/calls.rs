//! Collectives, groups and the primitives.

use std::sync::Mutex;

use pyo3::{
    prelude::*,
    types::{PyFloat, PyInt, PyList, PyString},
};
use wccl::{
    Axis, Call, Cumsum, DataType, Device, Element, Error, Experts, Operator, Parts, Request, Role,
    Shape, Stream,
};
use wccl_boundary::{argument::operation, lock, span::Primitive};
use wccl_core::with_element;

use crate::{
    arrays::span,
    communicator::Communicator,
    device::Place,
    failure::{Result, all_unsigned, unsigned},
    signals::calling,
};

#[pyclass(frozen)]
#[derive(Default)]
pub struct Group(Mutex<(wccl::Group<'static>, Vec<wccl::Communicator>)>);

#[pymethods]
impl Group {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn clear(&self) {
        *lock(&self.0) = Default::default();
    }

    fn run(&self, py: Python) -> Result<()> {
        let (mut group, ranks) = std::mem::take(&mut *lock(&self.0));
        calling(py, &ranks, move || group.run())
    }
}

fn stream(device: &Device, raw: usize) -> Stream {
    // SAFETY: the user's stream, or the framework's.
    unsafe { Stream::from_raw(device, raw as _) }
}

fn operator(name: &str) -> wccl::Result<Operator> {
    let found = Operator::ALL.iter().find(|it| it.name() == name && **it != Operator::PreMulSum);
    let refusal =
        || Error::invalid(format_args!("op is {name:?}: expected sum, prod, max, min or avg"));
    found.copied().ok_or_else(refusal)
}

fn same_type(name: &str, given: DataType, needed: DataType) -> wccl::Result<()> {
    match given == needed {
        true => Ok(()),
        false => Err(Error::invalid(format_args!("{name} holds {given}, but must hold {needed}"))),
    }
}

fn bits_of(number: &Bound<PyAny>, data_type: DataType) -> Result<u64> {
    let value: f64 = number.extract()?;
    if data_type.is_float() {
        return Ok(with_element!(data_type, T => T::from_f64(value).to_word()));
    }
    let (whole, count) = (number.extract().unwrap_or(value as i128), 1 << (8 * data_type.size()));
    let is_signed = matches!(data_type, DataType::I8 | DataType::I32 | DataType::I64);
    let least = if is_signed { -count / 2 } else { 0 };
    match value.fract() == 0.0 && (least..least + count).contains(&whole) {
        true => Ok(whole as u64),
        false => Err(Error::invalid(format_args!("{number} is no {data_type}")).into()),
    }
}

/// `op` is an operator's name, or what a sum is premultiplied by: a number or an array.
fn reduce_by(request: &mut Request, data_type: DataType, op: &Bound<PyAny>) -> Result<()> {
    if let Ok(name) = op.cast::<PyString>() {
        request.call = request.call.operator(operator(name.to_str()?)?);
    } else if op.is_instance_of::<PyInt>() || op.is_instance_of::<PyFloat>() {
        request.call = request.call.scalar(bits_of(op, data_type)?);
    } else {
        let (scalar, given) = span(op)?;
        same_type("the scalar", given, data_type)?;
        request.scalar_at(scalar);
    }
    Ok(())
}

/// The arrays, or None, and the lists of counts and of offsets come in the order of the operation's row.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn submit(
    communicator: &Communicator,
    group: Option<&Group>,
    raw_stream: usize,
    code: u8,
    arrays: &Bound<PyList>,
    op: Option<&Bound<PyAny>>,
    rank: isize,
    parts: Option<Vec<[Vec<isize>; 2]>>,
    norm: Option<(f32, f32)>,
    experts: Option<[isize; 3]>,
) -> Result<()> {
    let (communicator, operation) = (&*communicator.0, operation(code)?);
    let (row, mut spans) = (operation.row(), [const { None }; Role::ALL.len()]);
    let mut first = None;
    for (array, role) in arrays.iter().zip(row.buffers()).filter(|it| !it.0.is_none()) {
        let (span, given) = span(&array)?;
        // The runtime knows when a norm's output is fp8.
        if !(row.norms && role == Role::Output) {
            let needed = role.own_type().unwrap_or_else(|| *first.get_or_insert(given));
            same_type(role.name(), given, needed)?;
        }
        spans[role as usize] = Some((span, given));
    }
    let data_type = first.unwrap_or(DataType::U8);
    let output_type = spans[Role::Output as usize].as_ref().map_or(data_type, |it| it.1);
    let lists =
        parts.iter().flatten().flatten().map(|list| all_unsigned("a count or offset", list));
    let lists = lists.collect::<wccl::Result<Vec<_>>>()?;

    let mut request = Request::new(Call::new(operation, data_type, 0).root(rank as usize));
    for (&role, (span, _)) in Role::ALL.iter().zip(spans).filter_map(|(role, it)| Some((role, it?)))
    {
        request.buffer(role, span);
    }
    op.map_or(Ok(()), |op| reduce_by(&mut request, data_type, op))?;
    if let Some((epsilon, weight_offset)) = norm {
        request.norming(epsilon, weight_offset, output_type);
    }
    if let Some([count, top_k, capacity]) = experts {
        let (count, top_k) = (unsigned("experts", count)?, unsigned("top_k", top_k)?);
        request.among(Experts { count, top_k, capacity: unsigned("capacity", capacity)? });
    }
    for ([counts, offsets], role) in lists.as_chunks().0.iter().zip(row.listed()) {
        request.call = request.call.parts_of(role, Parts::new(counts, offsets));
    }
    let stream = stream(communicator.device(), raw_stream);
    // SAFETY: the Python classes keep the arrays, and a group holds only the stream's handle.
    unsafe {
        let Some(group) = group else {
            let ranks = std::slice::from_ref(communicator);
            return calling(arrays.py(), ranks, || request.submit(communicator.on(&stream)));
        };
        let (group, ranks) = &mut *lock(&group.0);
        ranks.push(communicator.clone());
        Ok(request.submit(group.on(communicator, &*std::ptr::from_ref(&stream)))?)
    }
}

#[pyclass(frozen)]
pub struct Primitives(wccl::Primitives);

/// The input, the output, their rows and columns, and whether it runs down the columns.
type Job<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>, usize, usize, bool);

#[pymethods]
impl Primitives {
    #[new]
    fn new(py: Python, device: Place) -> Result<Self> {
        let device = device.open()?;
        Ok(Self(py.detach(|| wccl::Primitives::new(&device))?))
    }

    fn reduce(&self, raw_stream: usize, job: Job, op: &str) -> Result<()> {
        self.run(Primitive::Reduce(operator(op)?), raw_stream, job)
    }

    fn cumsum(&self, raw_stream: usize, job: Job, exclusive: bool, reverse: bool) -> Result<()> {
        let kind = Cumsum::default().exclusive(exclusive).reverse(reverse);
        self.run(Primitive::Cumsum(kind), raw_stream, job)
    }
}

impl Primitives {
    fn run(&self, primitive: Primitive, raw_stream: usize, job: Job) -> Result<()> {
        let (py, (.., rows, columns, is_down)) = (job.0.py(), &job);
        let ((input, data_type), (output, given)) = (span(&job.0)?, span(&job.1)?);
        same_type("the output", given, data_type)?;
        let shape =
            Shape::matrix(*rows, *columns, if *is_down { Axis::Rows } else { Axis::Columns });
        let stream = stream(self.0.device(), raw_stream);
        // SAFETY: the caller holds the arrays.
        calling(py, &[], || unsafe {
            primitive.run(&self.0, &stream, data_type, shape, (input, output))
        })
    }
}
