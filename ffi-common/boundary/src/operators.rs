//! Operators as integers: the built-in ones, then premultiplied sums that the caller has made.

use std::{
    ffi::{c_int, c_void},
    sync::Mutex,
};

use wccl::{Call, DataType, Error, Operator, Result};

use crate::{
    argument::{null, unknown},
    lock,
};

/// Far enough from the built-in codes that a slip of one is refused.
const FIRST_CREATED: c_int = 256;

#[derive(Clone, Copy)]
enum Scalar {
    Bits(u64),
    OnDevice(usize),
}

/// A table of premultiplied sums. Calls copy from it, so one may be destroyed inside a group.
#[derive(Default)]
pub struct Operators(Mutex<Vec<Option<(DataType, Scalar)>>>);

impl Operators {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// # Safety
    /// Unless `on_device`, `scalar` is null or points to an element of the type.
    pub unsafe fn create(
        &self,
        data_type: DataType,
        scalar: *const c_void,
        on_device: bool,
    ) -> Result<c_int> {
        if scalar.is_null() {
            return Err(null("scalar"));
        }
        let scalar = if on_device {
            Scalar::OnDevice(scalar as usize)
        } else {
            let mut bytes = [0; 8];
            // SAFETY: the caller's promise.
            unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(scalar.cast(), data_type.size()) };
            Scalar::Bits(u64::from_le_bytes(bytes))
        };
        let mut table = lock(&self.0);
        let index = table.iter().position(Option::is_none).unwrap_or_else(|| {
            table.push(None);
            table.len() - 1
        });
        table[index] = Some((data_type, scalar));
        Ok(FIRST_CREATED + index as c_int)
    }

    pub fn destroy(&self, op: c_int) -> Result<()> {
        let removed = lock(&self.0).get_mut(index_of(op)).and_then(Option::take);
        let refusal = || Error::invalid(format_args!("op {op} is built in, or was never created"));
        removed.map(drop).ok_or_else(refusal)
    }

    /// Gives the call its operator.
    #[inline]
    pub fn apply<'a>(&self, op: c_int, data_type: DataType, call: Call<'a>) -> Result<Call<'a>> {
        match Operator::from_code(op as u32) {
            Some(operator) if operator != Operator::PreMulSum => Ok(call.operator(operator)),
            _ => self.apply_created(op, data_type, call),
        }
    }

    fn apply_created<'a>(
        &self,
        op: c_int,
        data_type: DataType,
        call: Call<'a>,
    ) -> Result<Call<'a>> {
        match lock(&self.0).get(index_of(op)).copied().flatten() {
            None => Err(unknown("op", op)),
            Some((made_for, _)) if made_for != data_type => {
                Err(Error::invalid(format_args!("op was created for {made_for}, not {data_type}")))
            }
            Some((_, Scalar::Bits(bits))) => Ok(call.scalar(bits)),
            Some((_, Scalar::OnDevice(address))) => Ok(call.scalar_at(address as _)),
        }
    }
}

fn index_of(op: c_int) -> usize {
    op.wrapping_sub(FIRST_CREATED) as usize
}
