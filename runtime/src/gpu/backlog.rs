//! What a GPU has yet to give back, and what holds that up. `release.rs` works it off.

use super::driver::abi::{Code, RawEvent};
use std::{
    ffi::c_void,
    sync::{Arc, Mutex, RwLock, atomic::AtomicUsize},
};

/// Shared by the closing of imports, and exclusive to opening one. HIP unmaps an import before it
/// forgets the address. One that opens there meanwhile is taken for the old, and is not mapped.
pub(super) static IMPORTS: RwLock<()> = RwLock::new(());

/// Something to hand back to the runtime.
pub(super) struct Release {
    pub function: unsafe extern "C" fn(*mut c_void) -> Code,
    pub address: usize,
    /// Dropped afterwards. It may keep a registered host range mapped until then.
    pub owner: Option<Arc<dyn Send + Sync>>,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// The event of each communicator's latest launch.
    pub launches: Mutex<Vec<RawEvent>>,
    /// Each with its bytes.
    pub waiting: Mutex<Vec<(Release, usize)>>,
    pub cached: Mutex<Vec<Arc<dyn Send + Sync>>>,
    /// Shared by launches and exclusive to freeing, so that none starts after the check for one.
    pub gate: RwLock<()>,
    /// Bytes that are not waited for, after a wait in vain.
    pub excused: AtomicUsize,
}
