//! The wire that writes bulk payloads straight into the peer's inbox, and sends frames as messages.
//!
//! The verbs promise nothing about the order in which the bytes of a write land, only that a
//! message completes after all earlier writes have. So no flag is ever written by the card: the
//! receiving proxy publishes them, as it does for TCP.

use std::{
    io,
    net::TcpStream,
    sync::{Mutex, Once},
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
    bootstrap::DataSocket,
    link::proxy::{Incoming, Part, Shipment, Way, Wire},
    log,
    sync::lock,
};

/// Requests that are posted with one call, and that share one completion.
const CHAIN: usize = 16;
/// How often an idle receiver looks at the socket and at the sends.
const CHECK_PERIOD: Duration = Duration::from_millis(1);

struct Sending {
    /// Counts of requests.
    posted: usize,
    completed: usize,
    /// The bytes that had been posted with each of the latest counts.
    totals: [usize; SENDS + 1],
    /// Stays: the peer may have part of a chain, and nothing can follow that.
    failure: Option<String>,
}

impl Sending {
    fn total(&self, requests: usize) -> usize {
        self.totals[requests % self.totals.len()]
    }

    fn check(&self) -> io::Result<()> {
        self.failure.as_deref().map_or(Ok(()), |why| Err(io::Error::other(why)))
    }

    fn note(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.inspect_err(|error| self.failure = Some(error.to_string()))
    }

    /// Takes the completions that have come. A request that fails has one, signalled or not.
    fn reap(&mut self, pair: &QueuePair) -> io::Result<()> {
        self.check()?;
        let mut room = [Completion::default(); CHAIN];
        let reaped = pair.poll(Side::Send, &mut room).and_then(|completions| {
            completions.iter().try_for_each(|completion| {
                pair.check_status(completion).map(|()| self.completed = completion.wr_id as usize)
            })
        });
        self.note(reaped)
    }
}

pub(super) struct Rdma {
    pub pair: QueuePair,
    sending: Mutex<Sending>,
    checked: Mutex<Instant>,
    warned: Once,
}

impl Rdma {
    pub fn new(pair: QueuePair) -> Self {
        let checked = Mutex::new(Instant::now());
        let sending = Sending { posted: 0, completed: 0, totals: [0; SENDS + 1], failure: None };
        Self { pair, sending: Mutex::new(sending), checked, warned: Once::new() }
    }

    /// Posts what there is room for of `parts`, and returns how many bytes that was.
    pub fn post<'a>(
        &self,
        frames: &[u8],
        parts: impl Iterator<Item = &'a Part>,
    ) -> io::Result<usize> {
        let (pair, mut sending) = (&self.pair, lock(&self.sending));
        sending.check()?;
        if sending.posted - sending.completed > SENDS / 2 {
            sending.reap(pair)?;
        }
        let room = CHAIN.min(SENDS - (sending.posted - sending.completed));
        let (mut requests, mut pieces) =
            ([SendRequest::default(); CHAIN], [Piece::default(); CHAIN]);
        let (mut count, mut bytes) = (0, 0);
        for part in parts.flat_map(cut_into_requests).take(room) {
            (requests[count], pieces[count]) = self.request(sending.posted, frames, part);
            let total = sending.total(sending.posted) + pieces[count].length as usize;
            sending.posted += 1;
            let latest = sending.posted % sending.totals.len();
            sending.totals[latest] = total;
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
                (*first.add(count - 1)).send_flags |= SEND_SIGNALED;
                sending.note(pair.post_sends(first))?;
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
            // A send that fails flushes the receives, and has the more telling status.
            pair.check_status(completion)
                .or_else(|flushed| self.check_sends().and(Err(flushed)))?;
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

    /// Whether all that was posted has gone well so far.
    pub fn check_sends(&self) -> io::Result<()> {
        lock(&self.sending).reap(&self.pair)
    }

    /// The peer may be the first to report the broken link, and it does not know the cause.
    fn warn(&self, error: &io::Error) {
        self.warned.call_once(|| log::warn!("an RDMA link has failed: {error}"));
    }

    /// True only now and then, to keep system calls off the path of a message.
    fn check_is_due(&self) -> bool {
        let mut checked = lock(&self.checked);
        let is_due = checked.elapsed() >= CHECK_PERIOD;
        if is_due {
            *checked = Instant::now();
        }
        is_due
    }
}

fn has_hung_up(socket: &TcpStream) -> bool {
    !matches!(recv(socket, &mut [0], RecvFlags::DONTWAIT), Err(Errno::AGAIN | Errno::INTR))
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

    fn send(&self, _: &TcpStream, shipment: &mut Shipment) -> io::Result<usize> {
        let sent =
            self.post(&shipment.frames, shipment.parts.iter()).inspect_err(|e| self.warn(e))?;
        shipment.advance(sent);
        Ok(sent)
    }

    /// What the card has not completed ends with the process, however far it has come.
    fn short_of(&self, _: Way, _: &DataSocket) -> usize {
        let mut sending = lock(&self.sending);
        // A failure stays, and the next receive reports it.
        _ = sending.reap(&self.pair);
        sending.total(sending.posted) - sending.total(sending.completed)
    }

    fn receive(&self, socket: &TcpStream, incoming: &mut Incoming) -> io::Result<usize> {
        let is_due = self.check_is_due();
        // Asked first, so that what came before the end is not lost.
        let hung_up = is_due && has_hung_up(socket);
        match self.take_messages(|message| incoming.feed(message)).inspect_err(|e| self.warn(e))? {
            0 if hung_up => Err(io::ErrorKind::UnexpectedEof.into()),
            0 if is_due => self.check_sends().inspect_err(|e| self.warn(e)).map(|()| 0),
            bytes => Ok(bytes),
        }
    }
}
