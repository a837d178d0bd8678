//! Messages over a socket, each after its length. Nothing here blocks.

use rustix::io::{self, Errno};

use super::{Poller, Socket};
use crate::bootstrap::wire::MESSAGE_LIMIT;

/// Sized so that a watchdog's reports never make a buffer grow.
const ROOM: usize = 8192;

pub struct Connection {
    pub socket: Socket,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        Self { socket, input: Vec::with_capacity(2 * ROOM), output: Vec::with_capacity(ROOM) }
    }

    pub fn watch(&self, poller: &mut Poller) {
        poller.watch(&self.socket, self.is_backed_up());
    }

    pub fn is_backed_up(&self) -> bool {
        !self.output.is_empty()
    }

    /// Sends the parts as one message, and keeps what does not fit for [`Self::exchange`].
    pub fn send(&mut self, parts: &[&[u8]]) {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.output.extend_from_slice(&(length as u32).to_le_bytes());
        parts.iter().for_each(|part| self.output.extend_from_slice(part));
        self.flush();
    }

    fn flush(&mut self) {
        if self.is_backed_up() {
            // A broken connection is reported by the next read, after what it still holds.
            let written = self.socket.write(&self.output).unwrap_or(self.output.len());
            self.output.drain(..written);
        }
    }

    /// Sends what is queued and hands over each message that has arrived. An error means that the
    /// connection is over, or that `handle` refused a message.
    pub fn exchange(
        &mut self,
        mut handle: impl FnMut(&[u8]) -> crate::Result<()>,
    ) -> io::Result<()> {
        self.flush();
        let mut chunk = [0; ROOM];
        loop {
            let length = self.socket.read(&mut chunk)?;
            if length == 0 {
                return Ok(());
            }
            self.input.extend_from_slice(&chunk[..length]);
            let mut rest = &self.input[..];
            while let Some(message) = next_message(&mut rest)? {
                handle(message).map_err(|_| Errno::BADMSG)?;
            }
            self.input.drain(..self.input.len() - rest.len());
        }
    }

    /// Closes after the other end's last message.
    pub fn hang_up(self) {
        self.socket.reset_on_close();
    }
}

pub(super) fn next_message<'a>(bytes: &mut &'a [u8]) -> io::Result<Option<&'a [u8]>> {
    let Some((length, body)) = bytes.split_first_chunk() else { return Ok(None) };
    let length = u32::from_le_bytes(*length) as usize;
    if length > MESSAGE_LIMIT {
        return Err(Errno::MSGSIZE);
    }
    Ok(body.split_at_checked(length).map(|(message, rest)| {
        *bytes = rest;
        message
    }))
}
