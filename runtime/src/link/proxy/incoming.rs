//! Turns frames back into steps and credits in an inbox.
//!
//! Credits are end to end, so whatever arrives has a free slot, and a full channel never holds up
//! the others. Flagged words are published whole, however the stream was cut.

use std::{
    io::{self, IoSliceMut, Read},
    ops::Range,
    sync::atomic::{Ordering::*, fence},
};

use super::{
    frame::{HEADER_BYTES, Kind, MAX_FRAME_BYTES, PADDING_BYTES, PREFIX_BYTES, Prefix, malformed},
    lines,
    mailbox::{Fifo, Mailbox, Mailboxes},
};

const STAGING_BYTES: usize = 2 * MAX_FRAME_BYTES;
/// What is read past a bulk payload: the frames around the next one, but little of its body.
const READ_AHEAD: usize = 256;

pub(in crate::link) struct Incoming {
    inbox: Mailbox,
    fifos: Vec<Fifo>,
    /// Its first `staged` bytes are the start of a frame.
    staging: Box<[u8]>,
    staged: usize,
    /// The part of the inbox that the next bytes belong in.
    bulk: Range<usize>,
    said_goodbye: bool,
}

impl Incoming {
    pub(super) fn new(mailboxes: &Mailboxes) -> Self {
        Self {
            inbox: mailboxes.inbox.clone(),
            fifos: mailboxes.fifos().collect(),
            staging: vec![0; STAGING_BYTES].into(),
            staged: 0,
            bulk: 0..0,
            said_goodbye: false,
        }
    }

    pub(super) fn said_goodbye(&self) -> bool {
        self.said_goodbye
    }

    /// Where the stream's next bytes go: first the rest of a bulk payload, if any, then frames.
    pub fn space(&mut self) -> [&mut [u8]; 2] {
        let (start, bytes) = (self.bulk.start as u64, self.bulk.len());
        // SAFETY: the executor leaves a slot alone until its header is published.
        let bulk = unsafe { std::slice::from_raw_parts_mut(self.inbox.at(start, bytes), bytes) };
        let end = if bytes == 0 { STAGING_BYTES } else { READ_AHEAD };
        [bulk, &mut self.staging[self.staged..end]]
    }

    /// Takes in `bytes` that were put into [`Self::space`].
    pub fn advance(&mut self, bytes: usize) -> io::Result<()> {
        let placed = bytes.min(self.bulk.len());
        self.bulk.start += placed;
        self.staged += bytes - placed;
        let mut parsed = 0;
        while let Some(length) = self.publish(parsed)? {
            parsed += length;
        }
        self.staging.copy_within(parsed..self.staged, 0);
        self.staged -= parsed;
        Ok(())
    }

    /// Takes in the stream's next bytes from elsewhere.
    pub fn feed(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let [bulk, frames] = self.space();
            let read = bytes.read_vectored(&mut [bulk, frames].map(IoSliceMut::new))?;
            self.advance(read)?;
        }
        Ok(())
    }

    /// Publishes the frame at `start` of the staged bytes, if it is complete, and returns its size.
    fn publish(&mut self, start: usize) -> io::Result<Option<usize>> {
        let staged = &self.staging[start..self.staged];
        let Some((&prefix, rest)) = staged.split_first_chunk() else { return Ok(None) };
        let Prefix { kind, fifo, step, body_bytes } = Prefix::from_bytes(prefix)?;
        let Fifo { bank, channel } = self.fifos.get(fifo).ok_or_else(malformed)?;
        let (inbox, channel) = (&self.inbox, *channel);
        let sizes = match kind {
            Kind::Bulk if channel >= bank.bulk_channels => return Err(malformed()),
            Kind::Bulk => 0..=bank.bulk_bytes as usize,
            Kind::Step => HEADER_BYTES..=HEADER_BYTES + bank.line_bytes as usize,
            Kind::Credit => 8..=8,
            Kind::Goodbye => 0..=0,
            Kind::Padding => PADDING_BYTES..=PADDING_BYTES,
        };
        if !sizes.contains(&body_bytes) {
            return Err(malformed());
        }
        let body = &rest[..body_bytes.min(rest.len())];
        match kind {
            Kind::Bulk => {
                let slot = bank.bulk(channel, step);
                // SAFETY: as in `space`.
                unsafe { inbox.at(slot, body_bytes).copy_from(body.as_ptr(), body.len()) };
                self.bulk = slot as usize + body.len()..slot as usize + body_bytes;
            }
            _ if body.len() < body_bytes => return Ok(None),
            Kind::Step => {
                let (header, values) = body.split_at(HEADER_BYTES);
                let lines = inbox.words(bank.lines(channel, step), bank.line_bytes as usize / 4);
                if bank.scrubs(step) {
                    lines.iter().for_each(|line| line.store(0, Relaxed));
                }
                lines::publish(values.as_chunks().0, step, lines);
                fence(Release);
                let words = inbox.words(bank.header(channel, step), HEADER_BYTES / 8);
                for (word, &value) in words.iter().zip(header.as_chunks().0) {
                    word.store(u64::from_le_bytes(value), Relaxed);
                }
            }
            Kind::Credit => {
                let credit = u64::from_le_bytes(body.as_chunks().0[0]);
                // One on the other socket may have overtaken it.
                let newer = |had: u64| (credit.wrapping_sub(had) as i32 > 0).then_some(credit);
                _ = inbox.word(bank.credit(channel)).fetch_update(Release, Relaxed, newer);
            }
            Kind::Goodbye => self.said_goodbye = true,
            Kind::Padding => {}
        }
        Ok(Some(PREFIX_BYTES + body.len()))
    }
}
