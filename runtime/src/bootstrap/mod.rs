//! How ranks find each other, and the control messages between them from then on.
//!
//! `net` makes authenticated connections. Over them, `rendezvous` gives every rank the [`Peer`]
//! record of every other, and `mesh` connects the ranks themselves.

#[cfg(test)]
pub(crate) mod fuzz;
mod health;
mod hydra;
mod launcher;
mod mesh;
mod net;
mod patience;
mod peer;
mod rendezvous;
#[cfg(test)]
mod tests;
pub(crate) mod wire;

pub(crate) use health::Health;
pub use launcher::Launcher;
pub(crate) use mesh::{Control, Departure, Lookout, Mesh, News};
pub use net::describe_interfaces;
pub(crate) use net::{DROPPED_OFF, DataSocket, MAX_DATA_SOCKETS, Waker, interface_of, random};
pub(crate) use patience::{LATE, SLICE, timeout};
pub(crate) use peer::Peer;
pub use rendezvous::UniqueId;

use std::fmt::Write;

pub(crate) use crate::threads::spawn;

/// The most ranks in one communicator.
pub const MAX_RANKS: usize = wccl_core::placement::MAX_RANKS;
// A signature must have room for the root.
const _: () = assert!(MAX_RANKS <= 1 << (32 - wccl_core::descriptor::KIND_ROOT_SHIFT));

/// `rank 1, rank 4 and rank 5`, cut short if there are many.
pub(crate) fn list(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 16;
    let items: Vec<String> = items.into_iter().collect();
    let mut text = String::new();
    for (index, item) in items.iter().enumerate().take(SHOWN) {
        text += match index {
            0 => "",
            _ if index + 1 == items.len() => " and ",
            _ => ", ",
        };
        text += item;
    }
    if items.len() > SHOWN {
        let _ = write!(text, " and {} more", items.len() - SHOWN);
    }
    text
}
