//! Authenticated TCP connections that carry messages.

mod connection;
mod data;
mod dial;
mod door;
mod exits;
mod fork;
mod gate;
mod handshake;
mod hatch;
mod interfaces;
pub(super) mod key_file;
mod liveness;
mod socket;
mod system;
#[cfg(test)]
mod tests;

pub(super) use connection::Connection;
pub(crate) use data::{DataSocket, MAX_DATA_SOCKETS};
pub(super) use dial::{DialError, IN_USE_BY_RANKS, dial, knock};
pub(super) use door::{Door, network_id};
pub(super) use exits::Exits;
use exits::{Exit, Route};
pub(super) use fork::generation;
pub(super) use gate::{Gate, Reach, Refusal};
pub(super) use handshake::{Key, Purpose, other_version};
pub(super) use hatch::Hatch;
#[cfg(test)]
pub(super) use interfaces::Offer;
pub use interfaces::describe_interfaces;
pub(crate) use interfaces::interface_of;
pub(super) use interfaces::to_offer;
pub(super) use liveness::{SILENCE_LIMIT, Vigil};
pub(crate) use socket::Waker;
pub(super) use socket::{Poller, Socket};
pub(crate) use system::{DROPPED_OFF, random};
pub(super) use system::{digest, how_it_ended};
use system::{is_shortage, out_of_ports};
