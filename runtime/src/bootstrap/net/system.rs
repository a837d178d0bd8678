//! What the operating system gives, and what its errors mean.

use rustix::{
    io::{Errno, retry_on_intr},
    rand::{GetRandomFlags, getrandom},
};

use crate::{Error, ErrorKind, Result, error::system_error};

pub fn is_shortage(error: Errno) -> bool {
    matches!(error, Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)
}

pub fn out_of_ports(what: &str) -> Error {
    let message = format_args!("{what}: out of TCP ports (net.ipv4.ip_local_port_range)");
    Error::new(ErrorKind::System, message)
}

/// At most 256 bytes, which the kernel never cuts short.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .map_err(|error| system_error("cannot get random bytes", error))?;
    Ok(bytes)
}

/// A hash that is the same in every build.
pub fn digest(parts: &[&[u8]]) -> u64 {
    let hash = hmac_sha256::Hash::hash(&parts.join(&0));
    u64::from_le_bytes(hash.as_chunks().0[0])
}

pub const DROPPED_OFF: &str = "dropped off the network";

/// What the end of a connection says about the rank at its other end.
pub fn how_it_ended(error: Errno) -> &'static str {
    match error {
        Errno::PIPE | Errno::CONNRESET => "died or exited",
        Errno::BADMSG | Errno::MSGSIZE => "sent a malformed message",
        _ => DROPPED_OFF,
    }
}
