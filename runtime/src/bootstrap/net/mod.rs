//! Authenticated TCP connections that carry messages.

mod connection;
mod data;
mod dial;
mod door;
mod exits;
mod fork;
mod gate;
mod handshake;
mod interfaces;
pub(super) mod key_file;
mod liveness;
mod socket;
#[cfg(test)]
mod tests;

use std::{fmt::Display, io};

pub(super) use connection::Connection;
pub(crate) use data::DataSocket;
pub(super) use dial::{DialError, dial};
pub(super) use door::{Door, network_id};
pub(super) use exits::Exits;
use exits::{Exit, Route};
pub(super) use fork::generation;
pub(super) use gate::{Gate, Reach, Refusal};
pub(super) use handshake::{Key, Purpose, other_version};
pub use interfaces::describe_interfaces;
pub(super) use interfaces::to_offer;
pub(super) use liveness::{SILENCE_LIMIT, Vigil};
use rustix::{
    io::{Errno, retry_on_intr},
    process::{Resource, getrlimit},
    rand::{GetRandomFlags, getrandom},
};
pub(crate) use socket::Waker;
pub(super) use socket::{Poller, Socket};

use crate::{Error, ErrorKind, Result};

/// A failure of the operating system. If a resource ran out, the message names it.
pub(crate) fn system_error(what: impl Display, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    let hint = match Errno::from_io_error(&error) {
        Some(Errno::MFILE) => {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            format!("; out of file descriptors: raise `ulimit -n` from {limit}")
        }
        Some(Errno::NFILE) => "; the system is out of file descriptors (fs.file-max)".into(),
        Some(Errno::NOMEM | Errno::NOBUFS) => "; out of memory (see also `ulimit -v`)".into(),
        Some(Errno::AGAIN) => "; out of threads or memory (`ulimit -u`, `ulimit -v`)".into(),
        None if error.kind() == io::ErrorKind::OutOfMemory => "; out of memory".into(),
        _ => String::new(),
    };
    Error::new(ErrorKind::System, format_args!("{what}: {error}{hint}"))
}

fn is_shortage(error: Errno) -> bool {
    matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)
}

fn out_of_ports(what: &str) -> Error {
    let message = format_args!("{what}: out of TCP ports (net.ipv4.ip_local_port_range)");
    Error::new(ErrorKind::System, message)
}

/// At most 256 bytes, which the kernel never cuts short.
pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .map_err(|error| system_error("cannot get random bytes", error))?;
    Ok(bytes)
}

/// A hash that is the same in every build.
pub(super) fn digest(parts: &[&[u8]]) -> u64 {
    let hash = hmac_sha256::Hash::hash(&parts.join(&0));
    u64::from_le_bytes(hash.as_chunks().0[0])
}

pub(crate) const DROPPED_OFF: &str = "dropped off the network";

/// What the end of a connection says about the rank at its other end.
pub(super) fn how_it_ended(error: Errno) -> &'static str {
    match error {
        Errno::PIPE | Errno::CONNRESET => "died or exited",
        Errno::BADMSG | Errno::MSGSIZE => "sent a malformed message",
        _ => DROPPED_OFF,
    }
}
