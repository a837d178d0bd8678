//! Things that C knows by a bare address: allocations, streams and registrations.

use std::{collections::BTreeMap, ffi::c_void, sync::Mutex};

use wccl::{Error, Result};

use crate::lock;

/// The Rust values that own such things, by address.
pub struct Owners<T>(Mutex<BTreeMap<usize, T>>);

impl<T> Owners<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// Keeps `owner` until `address` is released. Null owns nothing.
    pub fn keep(&self, address: *mut c_void, owner: T) -> *mut c_void {
        if !address.is_null() {
            lock(&self.0).insert(address as usize, owner);
        }
        address
    }

    /// Looks at the owner of the argument `name`.
    pub fn read<R>(&self, name: &str, address: *mut c_void, read: fn(&T) -> R) -> Result<R> {
        lock(&self.0).get(&(address as usize)).map(read).ok_or_else(|| stranger(name, address))
    }

    /// Drops the owner of the argument `name`. Null is allowed.
    pub fn release(&self, name: &str, address: *mut c_void) -> Result<()> {
        let owner = lock(&self.0).remove(&(address as usize));
        if owner.is_some() || address.is_null() { Ok(()) } else { Err(stranger(name, address)) }
    }
}

impl<T> Default for Owners<T> {
    fn default() -> Self {
        Self::new()
    }
}

fn stranger(name: &str, address: *mut c_void) -> Error {
    Error::invalid(format_args!("{name} {address:p} did not come from wccl, or was released"))
}
