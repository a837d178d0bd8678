//! The wire that writes bulk payloads straight into the peer's inbox, and sends frames as messages.
//!
//! The verbs promise nothing about the order in which the bytes of a write land, only that a
//! message completes after all earlier writes have. So no flag is ever written by the card: the
//! receiving proxy publishes them, as it does for TCP.

use std::{
    io,
    net::TcpStream,
    sync::Mutex,
    time::{Duration, Instant},
};

use rustix::{
    io::Errno,
    net::{RecvFlags, recv},
};

use super::{
    abi::*,
    queue_pair::{MESSAGE_BYTES, QueuePair, SENDS, Side},
};
use crate::{
    link::proxy::{Batch, Incoming, Part, Wire},
    sync::lock,
};

/// Requests that are posted with one call, and that share one completion.
const CHAIN: usize = 16;
const SOCKET_CHECK_PERIOD: Duration = Duration::from_millis(1);

/// Counts of requests.
#[derive(Default)]
struct Sending {
    posted: usize,
    completed: usize,
}

pub(super) struct Rdma {
    pub pair: QueuePair,
    sending: Mutex<Sending>,
    socket_checked: Mutex<Instant>,
}

impl Rdma {
    pub fn new(pair: QueuePair) -> Self {
        Self { pair, sending: Mutex::default(), socket_checked: Mutex::new(Instant::now()) }
    }

    /// Posts what there is room for of `parts`, and returns how many bytes that was.
    pub fn post<'a>(
        &self,
        frames: &[u8],
        parts: impl Iterator<Item = &'a Part>,
    ) -> io::Result<usize> {
        let (pair, mut sending) = (&self.pair, lock(&self.sending));
        if sending.posted - sending.completed > SENDS / 2 {
            for completion in pair.poll(Side::Send, &mut [Completion::default(); SENDS / CHAIN])? {
                pair.check_status(completion)?;
                sending.completed = completion.wr_id as usize;
            }
        }
        let room = CHAIN.min(SENDS - (sending.posted - sending.completed));
        let (mut requests, mut pieces) =
            ([SendRequest::default(); CHAIN], [Piece::default(); CHAIN]);
        let (mut count, mut bytes) = (0, 0);
        for part in parts.flat_map(cut_into_requests).take(room) {
            (requests[count], pieces[count]) = self.request(sending.posted, frames, part);
            sending.posted += 1;
            bytes += pieces[count].length as usize;
            count += 1;
        }
        let (first, pieces) = (requests.as_mut_ptr(), pieces.as_ptr());
        // SAFETY: both arrays have `count` entries. A buffer is used again only after its request
        // has completed, and an outbox slot only after the peer's credit.
        unsafe {
            for index in 0..count {
                (*first.add(index)).sg_list = pieces.add(index) as usize;
                (*first.add(index)).next =
                    if index + 1 < count { first.add(index + 1) as _ } else { 0 };
            }
            if count > 0 {
                pair.post_sends(first)?;
            }
        }
        Ok(bytes)
    }

    fn request(&self, number: usize, frames: &[u8], part: Part) -> (SendRequest, Piece) {
        let pair = &self.pair;
        let mut request = SendRequest {
            wr_id: number as u64 + 1,
            num_sge: 1,
            opcode: WR_SEND,
            send_flags: if (number + 1).is_multiple_of(CHAIN) { SEND_SIGNALED } else { 0 },
            ..SendRequest::default()
        };
        let piece = match part {
            Part::Bulk(range) => {
                request.opcode = WR_RDMA_WRITE;
                request.remote_addr = pair.remote.inbox + range.start as u64;
                request.rkey = pair.remote.inbox_key;
                let addr = pair.outbox.at(range.start as u64, range.len()) as u64;
                Piece { addr, length: range.len() as u32, lkey: pair.outbox_key }
            }
            Part::Frames(range) if range.len() <= pair.inline_bytes => {
                request.send_flags |= SEND_INLINE;
                Piece { length: range.len() as u32, addr: frames[range].as_ptr() as u64, lkey: 0 }
            }
            Part::Frames(range) => {
                let (buffer, message) = (pair.buffer(Side::Send, number), &frames[range]);
                // SAFETY: a message fits, and the request that last used the buffer has completed.
                unsafe { (buffer.addr as *mut u8).copy_from(message.as_ptr(), message.len()) };
                Piece { length: message.len() as u32, ..buffer }
            }
        };
        (request, piece)
    }

    /// Hands each message that has come to `take`, and returns how many bytes they had.
    pub fn take_messages(
        &self,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<usize> {
        let (pair, mut bytes) = (&self.pair, 0);
        for completion in pair.poll(Side::Receive, &mut [Completion::default(); CHAIN])? {
            pair.check_status(completion).map_err(|flushed| self.first_cause(flushed))?;
            let index = completion.wr_id as usize;
            let start = pair.buffer(Side::Receive, index).addr as *const u8;
            let length = MESSAGE_BYTES.min(completion.byte_len as usize);
            // SAFETY: the card has finished with this buffer until it is posted again.
            take(unsafe { std::slice::from_raw_parts(start, length) })?;
            pair.post_receive(index)?;
            bytes += length;
        }
        Ok(bytes)
    }

    /// A send that fails flushes the receives, and has the more telling status.
    fn first_cause(&self, flushed: io::Error) -> io::Error {
        let mut room = [Completion::default(); SENDS];
        let sends = self.pair.poll(Side::Send, &mut room).unwrap_or_default();
        sends.iter().find_map(|send| self.pair.check_status(send).err()).unwrap_or(flushed)
    }

    /// Looks only now and then, to keep system calls off the path of a message.
    fn peer_has_hung_up(&self, socket: &TcpStream) -> bool {
        let mut checked = lock(&self.socket_checked);
        if checked.elapsed() < SOCKET_CHECK_PERIOD {
            return false;
        }
        *checked = Instant::now();
        !matches!(recv(socket, &mut [0], RecvFlags::DONTWAIT), Err(Errno::AGAIN | Errno::INTR))
    }
}

fn cut_into_requests(part: &Part) -> impl Iterator<Item = Part> {
    let (range, most, kind): (_, _, fn(_) -> _) = match part {
        Part::Bulk(range) => (range, range.len(), Part::Bulk),
        Part::Frames(range) => (range, MESSAGE_BYTES, Part::Frames),
    };
    range.clone().step_by(most).map(move |start| kind(start..range.end.min(start + most)))
}

impl Wire for Rdma {
    fn is_stream(&self) -> bool {
        false
    }

    fn send(&self, _: &TcpStream, batch: &mut Batch) -> io::Result<usize> {
        let sent = self.post(&batch.frames, batch.parts.iter())?;
        batch.advance(sent);
        Ok(sent)
    }

    fn receive(&self, socket: &TcpStream, incoming: &mut Incoming) -> io::Result<usize> {
        // Asked first, so that what came before the end is not lost.
        let hung_up = self.peer_has_hung_up(socket);
        match self.take_messages(|message| incoming.feed(message))? {
            0 if hung_up => Err(io::ErrorKind::UnexpectedEof.into()),
            bytes => Ok(bytes),
        }
    }
}
