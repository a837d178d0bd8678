//! Finds the memory behind Python's two protocols for arrays.

use std::{
    ffi::{c_int, c_void},
    slice,
};

use pyo3::{
    ffi::{PyCapsule_GetPointer, PyCapsule_IsValid, PyObject},
    prelude::*,
    types::PyTuple,
};
use wccl::{DataType, Error, Span};
use wccl_boundary::argument::unknown;

use crate::{device::Place, failure::Result};

/// Reads the first fields of what `wccl._arrays.describe` returns.
pub fn span(array: &Bound<PyAny>) -> Result<(Span, DataType)> {
    let fields = array.cast::<PyTuple>().map_err(PyErr::from)?;
    let field = |index| fields.get_borrowed_item(index);
    let (address, len, code) = (field(0)?.extract()?, field(1)?.extract()?, field(2)?.extract()?);
    let device = Place::open(&field(3)?.extract()?)?;
    let data_type = DataType::from_code(code).ok_or_else(|| unknown("type", code as c_int))?;
    Ok((Span { device, address, len }, data_type))
}

/// `Py_buffer`. The stable ABI lists it from Python 3.11, and 3.10 has the same.
#[repr(C)]
struct View {
    address: usize,
    rest: [usize; 9],
}

unsafe extern "C" {
    fn PyObject_GetBuffer(object: *mut PyObject, view: *mut View, flags: c_int) -> c_int;
    fn PyBuffer_Release(view: *mut View);
}

/// It holds for as long as the contiguous memoryview does.
#[pyfunction]
pub fn address_of(view: &Bound<PyAny>) -> PyResult<usize> {
    let mut lent = View { address: 0, rest: [0; _] };
    // SAFETY: the object is alive, we are attached, and the view has room.
    unsafe {
        if PyObject_GetBuffer(view.as_ptr(), &mut lent, 0) != 0 {
            return Err(PyErr::fetch(view.py()));
        }
        let address = lent.address;
        PyBuffer_Release(&mut lent);
        Ok(address)
    }
}

/// `DLTensor`.
#[repr(C)]
struct Tensor {
    data: usize,
    device: [i32; 2],
    dimensions: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    owner: [*const c_void; 2],
    flags: u64,
    tensor: Tensor,
}

/// The address, the type's code, bits and lanes, the shape, any strides, and the flags.
type Fields = (usize, (u8, u8, u16), Vec<i64>, Option<Vec<i64>>, u64);

/// Leaves the capsule unused, so that it keeps the memory until it is dropped.
#[pyfunction]
pub fn read_capsule(capsule: &Bound<PyAny>) -> Result<Fields> {
    // SAFETY: a capsule with one of DLPack's names holds that structure, whose lists are that long.
    unsafe {
        let content = |name: &std::ffi::CStr| {
            let is_valid = PyCapsule_IsValid(capsule.as_ptr(), name.as_ptr()) != 0;
            is_valid.then(|| PyCapsule_GetPointer(capsule.as_ptr(), name.as_ptr()))
        };
        let versioned = content(c"dltensor_versioned").map(|it| &*it.cast::<Versioned>());
        let (tensor, flags) = match (versioned, content(c"dltensor")) {
            (Some(found), _) if found.version[0] == 1 => (&found.tensor, found.flags),
            (_, Some(tensor)) => (&*tensor.cast::<Tensor>(), 0),
            _ => return Err(Error::invalid("__dlpack__ gave no capsule of DLPack 0 or 1").into()),
        };
        let list = |start: *const i64| {
            (!start.is_null()).then(|| slice::from_raw_parts(start, tensor.dimensions as _).into())
        };
        let (address, element) =
            (tensor.data + tensor.offset as usize, (tensor.code, tensor.bits, tensor.lanes));
        Ok((address, element, list(tensor.shape).unwrap_or_default(), list(tensor.strides), flags))
    }
}
