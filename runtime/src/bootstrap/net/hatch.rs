//! The way between two hosts whose firewalls leave only rank 0's port open.
//!
//! The outer host dials every connection there. Each rank of the inner host listens on that port
//! too, but only while it expects a call, so the port is free for the next meeting. The kernel gives
//! a call to any of the listeners, and the caller dials again until the right one greets.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::Socket;
use crate::{Result, error::system_error};

/// How long something else may have the port.
const BLOCKAGE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Hatch {
    /// The [`super::network_id`] of the inner host.
    pub network: u64,
    /// Where this rank found the meeting.
    pub address: SocketAddr,
}

/// An inner rank's listener.
#[derive(Default)]
pub(super) struct Shutter {
    pub listener: Option<Socket>,
    pub blocked_since: Option<Instant>,
}

impl Shutter {
    /// If it does not open at once, it is to be tried again.
    pub fn open(&mut self, addresses: &[SocketAddr; 2]) -> Result<()> {
        if self.listener.is_some() {
            return Ok(());
        }
        match Socket::at_first(addresses, Socket::listen_with_others) {
            Ok(listener) => *self = Self { listener: Some(listener), blocked_since: None },
            Err(Errno::ADDRINUSE)
                if self.blocked_since.get_or_insert_with(Instant::now).elapsed()
                    < BLOCKAGE_LIMIT => {}
            Err(error) => {
                let port = addresses[0].port();
                let what = format_args!("cannot listen on port {port}, the only one that is open");
                return Err(system_error(what, error));
            }
        }
        Ok(())
    }
}
