//! The vendors' tools.

use std::{env, path::PathBuf};

/// Where `make deps` puts the vendors' tools.
pub fn tools() -> PathBuf {
    let home = PathBuf::from(env::var_os("HOME").unwrap_or_default());
    env::var_os("WCCL_TOOLS").map_or(home.join(".cache/wccl"), PathBuf::from)
}
