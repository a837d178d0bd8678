//! Go's `Close`, made safe beside other goroutines.

use std::sync::{Arc, Mutex};

use wccl::{Error, ErrorKind, Result};
use wccl_boundary::lock;

/// Once closed, its value is dropped as soon as no call is using it.
pub struct Closable<T> {
    name: &'static str,
    value: Mutex<Option<Arc<T>>>,
}

impl<T> Closable<T> {
    pub fn new(name: &'static str, value: T) -> Self {
        Self { name, value: Mutex::new(Some(Arc::new(value))) }
    }

    pub fn get(&self) -> Result<Arc<T>> {
        let closed =
            || Error::new(ErrorKind::InvalidUsage, format_args!("{} is closed", self.name));
        lock(&self.value).clone().ok_or_else(closed)
    }

    pub fn close(&self) {
        let _dropped_unlocked = lock(&self.value).take();
    }
}
