//! Watches an outbox, and turns new steps and credits into frames.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::*, fence},
    },
    time::{Duration, Instant},
};

use wccl_core::{
    descriptor::HEADER_WORDS,
    layout::{Payload, step_after, unflagged},
    signature::Signature,
};

use super::{
    frame::{HEADER_BYTES, Kind, PADDING_BYTES, PREFIX_BYTES},
    lines,
    mailbox::{Fifo, Mailbox, Mailboxes},
    shipment::{Part, Shipment},
};

/// A shipment is closed at this size, so that credits do not queue behind much data.
const SHIPMENT_BYTES: usize = 512 << 10;
/// The warps of a small call finish within moments of each other, and a second packet costs more
/// than waiting this long for the next one.
const LINGER: Duration = Duration::from_micros(3);
const LINGER_BYTES: usize = 32 << 10;
/// A bulk step of this size, in a call of that size, is *long*. Any socket of the link may carry it.
/// The least tile shrinks to this as `int4`.
pub(super) const LONG_STEP_BYTES: usize = 4 << 10;
const LONG_CALL_BYTES: usize = 256 << 10;
/// A shipment of long steps is closed at this size, to leave some for the other sockets.
const SHARE_BYTES: usize = 64 << 10;
const CREDIT_FRAME_BYTES: usize = PREFIX_BYTES + 8;

/// The two kinds of steps, which different threads may be writing.
#[derive(Clone, Copy)]
pub(crate) enum Traffic {
    Sends,
    Collectives,
}

/// What one socket of a link carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Alone,
    /// Everything but the long steps that lanes take first.
    Helped,
    Lane,
}

/// How many steps of each FIFO the sockets of a link have taken between them.
pub(super) struct Progress {
    fifos: Vec<(Fifo, AtomicU32)>,
    inbox: Mailbox,
}

impl Progress {
    pub fn new(mailboxes: &Mailboxes) -> Self {
        let fifos = mailboxes.fifos().map(|fifo| (fifo, AtomicU32::new(0))).collect();
        Self { fifos, inbox: mailboxes.inbox.clone() }
    }

    /// Whether a FIFO is so full that its writer may be waiting. The two steps that a short exchange
    /// leaves open do not count.
    pub fn awaits_credit(&self) -> bool {
        self.fifos.iter().any(|(Fifo { bank, channel }, taken)| {
            let credit = self.inbox.word(bank.credit(*channel)).load(Relaxed) as u32;
            taken.load(Relaxed).wrapping_sub(credit) as i32 > bank.slots as i32 / 2
        })
    }
}

pub(super) struct Outgoing {
    pub shipment: Shipment,
    progress: Arc<Progress>,
    role: Role,
    /// It has taken a long step, so there may be more for the lanes.
    pub wants_help: bool,
    /// The credit word of each FIFO as it was last sent.
    credits: Vec<u64>,
    /// The FIFO to look at first, so that none starves.
    turn: usize,
    /// Whether bulk payloads are part of the stream. If not, the wire places them by itself.
    streams_bulk: bool,
    /// Whether the executor runs beside the proxy, so that waiting for it may bring more.
    lingers: bool,
    /// The size of the call that the latest step is part of.
    call_bytes: usize,
    /// For each [`Traffic`], whether the shipment has steps of it.
    pub carries: [bool; 2],
    /// How many of the FIFOs are for sends. They come first.
    send_fifos: usize,
}

impl Outgoing {
    pub fn new(
        mailboxes: &Mailboxes,
        progress: &Arc<Progress>,
        role: Role,
        streams_bulk: bool,
        lingers: bool,
    ) -> Self {
        let fifos = &progress.fifos;
        let shipment = Shipment::new(mailboxes.outbox.clone(), fifos.len() * CREDIT_FRAME_BYTES);
        let credits = vec![0; fifos.len()];
        Self {
            shipment,
            progress: progress.clone(),
            role,
            wants_help: false,
            credits,
            turn: 0,
            streams_bulk,
            lingers,
            call_bytes: 0,
            carries: [false; 2],
            send_fifos: mailboxes.geometry.transfers.channels as usize,
        }
    }

    /// Starts a new shipment if the last one has left. Returns whether there is anything to send.
    pub fn gather(&mut self) -> bool {
        if self.shipment.parts.is_empty() {
            self.shipment.restart();
            self.carries = [false; 2];
            let mut bytes = self.add_steps(0);
            if self.lingers
                && bytes > 0
                && bytes < self.call_bytes
                && self.call_bytes <= LINGER_BYTES
            {
                let mut last_step = Instant::now();
                while bytes < self.call_bytes && last_step.elapsed() < LINGER {
                    let more = self.add_steps(bytes);
                    if more > bytes {
                        (bytes, last_step) = (more, Instant::now());
                    }
                }
            }
            if self.role != Role::Lane {
                self.add_credits();
            }
            self.shipment.seal();
        }
        !self.shipment.parts.is_empty()
    }

    /// Adds steps until none is left or the shipment, which has `bytes` of payload, is full. Returns
    /// what it has then.
    fn add_steps(&mut self, mut bytes: usize) -> usize {
        let (mut empty_in_a_row, fifos) = (0, self.progress.fifos.len());
        while empty_in_a_row < fifos
            && bytes < if self.wants_help { SHARE_BYTES } else { SHIPMENT_BYTES }
            && self.shipment.has_room()
        {
            match self.add_step(self.turn) {
                Some(added) => (bytes, empty_in_a_row) = (bytes + added, 0),
                None => empty_in_a_row += 1,
            }
            self.turn = if self.turn + 1 == fifos { 0 } else { self.turn + 1 };
        }
        bytes
    }

    /// Whether the wire has yet to take some of the steps that the executor has written.
    pub fn holds_steps(&self, traffic: Traffic) -> bool {
        let has_next = |(Fifo { bank, channel }, taken): &(Fifo, AtomicU32)| {
            let step = step_after(taken.load(Acquire));
            unflagged(step, self.shipment.outbox.word(bank.header(*channel, step)).load(Relaxed))
        };
        let (sends, collectives) = self.progress.fifos.split_at(self.send_fifos);
        self.carries[traffic as usize] && !self.shipment.parts.is_empty()
            || [sends, collectives][traffic as usize].iter().find_map(has_next).is_some()
    }

    /// To be called when [`Self::gather`] has found nothing.
    pub fn say_goodbye(&mut self) {
        self.shipment.begin_frame(Kind::Goodbye, 0, 0, 0);
        self.shipment.seal();
    }

    /// Adds the FIFO's next step if all of it is written, and returns the size of its payload.
    fn add_step(&mut self, index: usize) -> Option<usize> {
        let (Fifo { bank, channel }, taken) = &self.progress.fifos[index];
        let (done, shipment) = (taken.load(Acquire), &mut self.shipment);
        let step = step_after(done);
        let words = shipment.outbox.words(bank.header(*channel, step), HEADER_WORDS as usize);
        // Most looks find nothing, and end here.
        unflagged(step, words[0].load(Relaxed))?;
        let header = std::array::from_fn(|word| words[word].load(Relaxed));
        let payload = Payload::announced(&header, step)?;
        fence(Acquire);
        let bytes = payload.bytes as usize;
        let call = Signature::from_words(std::array::from_fn(|word| header[word] as u32));
        let call_bytes = call.map_or(0, |call| call.count as usize * call.data_type.size());
        let is_long = !payload.lines && bytes >= LONG_STEP_BYTES && call_bytes >= LONG_CALL_BYTES;
        let is_shared = is_long && self.role != Role::Alone;
        if is_shared {
            taken.compare_exchange(done, done.wrapping_add(1), AcqRel, Relaxed).ok()?;
            self.wants_help = true;
        } else if self.role == Role::Lane {
            return None;
        }
        if !payload.lines && bytes > 0 {
            if self.streams_bulk {
                shipment.begin_frame(Kind::Padding, index, step, PADDING_BYTES);
                shipment.frames.extend([0; PADDING_BYTES]);
                shipment.begin_frame(Kind::Bulk, index, step, bytes);
                shipment.seal();
            }
            let start = bank.bulk(*channel, step) as usize;
            shipment.parts.push_back(Part::Bulk(start..start + bytes));
        }
        let (frame, line_bytes) = (shipment.frames.len(), if payload.lines { bytes } else { 0 });
        shipment.begin_frame(Kind::Step, index, step, HEADER_BYTES + line_bytes);
        shipment.frames.extend(header.map(u64::to_le_bytes).as_flattened());
        let packed = shipment.frames.len();
        shipment.frames.resize(packed + line_bytes, 0);
        let lines = shipment.outbox.words(bank.lines(*channel, step), line_bytes / 4);
        if lines::strip(lines, step, shipment.frames[packed..].as_chunks_mut().0).is_none() {
            shipment.frames.truncate(frame);
            return None;
        }
        if !is_shared {
            taken.store(done.wrapping_add(1), Release);
        }
        let traffic = if index < self.send_fifos { Traffic::Sends } else { Traffic::Collectives };
        self.carries[traffic as usize] = true;
        self.call_bytes = call_bytes;
        Some(bytes)
    }

    /// A credit rides on data, and takes a packet of its own only when half a FIFO is owed. So a
    /// small exchange is one packet each way.
    fn add_credits(&mut self) {
        let riding = !self.shipment.frames.is_empty();
        let fifos = self.progress.fifos.iter().map(|(fifo, _)| fifo);
        for (index, (fifo, sent)) in fifos.zip(&mut self.credits).enumerate() {
            let credit = self.shipment.outbox.word(fifo.bank.credit(fifo.channel)).load(Acquire);
            let owed = (credit as u32).wrapping_sub(*sent as u32);
            if credit != *sent && (riding || owed >= fifo.bank.slots / 2) {
                self.shipment.begin_frame(Kind::Credit, index, 0, 8);
                self.shipment.frames.extend(credit.to_le_bytes());
                *sent = credit;
            }
        }
    }
}
