//! Turns C arguments into Rust ones. Each error names the argument.

use std::{
    ffi::{CStr, c_char, c_int},
    mem::MaybeUninit,
};

use wccl::{Error, Operation, Parts, Result};

#[cold]
pub fn null(name: &str) -> Error {
    Error::invalid(format_args!("{name} is null"))
}

/// # Safety
/// The pointer is null, or valid for reads during `'a`.
#[inline]
pub unsafe fn reference<'a, T>(name: &str, pointer: *const T) -> Result<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// # Safety
/// The pointer is null, or valid for writes during `'a`.
pub unsafe fn output<'a, T>(name: &str, pointer: *mut T) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's promise.
    unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() }.ok_or_else(|| null(name))
}

/// # Safety
/// The pointer is null, or valid for reads of `len` elements during `'a`.
pub unsafe fn slice<'a, T>(name: &str, pointer: *const T, len: usize) -> Result<&'a [T]> {
    match (len, pointer.is_null()) {
        (0, _) => Ok(&[]),
        (_, true) => Err(null(name)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, len) }),
    }
}

/// # Safety
/// The pointer is null, or a C string that lives during `'a`.
pub unsafe fn text<'a>(name: &str, pointer: *const c_char) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(pointer) }.to_str();
    text.map_err(|_| Error::invalid(format_args!("{name} is not UTF-8")))
}

/// Reads the fields that both the caller and we know, of a struct that later versions extend.
///
/// # Safety
/// The pointer is null, or leads to a size and is valid for that many bytes. `T` takes any bits.
pub unsafe fn growing<T: Default>(
    name: &str,
    pointer: *const T,
    least: usize,
) -> Result<Option<T>> {
    let mut read = T::default();
    // SAFETY: the caller's promise.
    unsafe {
        let Some(&size) = pointer.cast::<usize>().as_ref() else { return Ok(None) };
        if !(least..=4096).contains(&size) {
            let start = name.to_uppercase();
            let message = format_args!("{name}.size is wrong: start from WCCL_{start}_INIT");
            return Err(Error::invalid(message));
        }
        let bytes = std::slice::from_raw_parts(pointer.cast::<u8>(), size);
        let (known, rest) = bytes.split_at(size.min(size_of::<T>()));
        (&raw mut read).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        if rest.iter().all(|&byte| byte == 0) {
            Ok(Some(read))
        } else {
            Err(Error::invalid(format_args!("{name} sets a field that is newer than this library")))
        }
    }
}

/// A rank, a size or an index.
#[inline]
pub fn unsigned(name: &str, value: c_int) -> Result<usize> {
    usize::try_from(value).map_err(|_| Error::invalid(format_args!("{name} {value} is negative")))
}

/// The error for a code that is not in its enumeration.
#[cold]
pub fn unknown(name: &str, code: c_int) -> Error {
    Error::invalid(format_args!("{name} {code} is unknown"))
}

/// The operation whose code a generated wrapper passes.
#[inline]
pub fn operation(code: u8) -> Result<Operation> {
    Operation::from_code(code.into()).ok_or_else(|| unknown("operation", code.into()))
}

/// One side of an all-to-all-v.
///
/// # Safety
/// Each pointer is null, or valid for reads of `ranks` elements during `'a`.
pub unsafe fn parts<'a>(
    names: [&str; 2],
    counts: *const usize,
    offsets: *const usize,
    ranks: usize,
) -> Result<Parts<'a>> {
    // SAFETY: the caller's promise.
    unsafe { Ok(Parts::new(slice(names[0], counts, ranks)?, slice(names[1], offsets, ranks)?)) }
}

/// # Safety
/// As for [`slice`].
pub unsafe fn ranks(name: &str, pointer: *const c_int, len: usize) -> Result<Vec<usize>> {
    // SAFETY: the caller's promise.
    unsafe { slice(name, pointer, len) }?.iter().map(|&rank| unsigned(name, rank)).collect()
}
