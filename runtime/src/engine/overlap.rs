//! Sends whose data a receive would overwrite before it has left.
//!
//! Transfers progress together and at different speeds. So where a send's range is also a
//! receive's, the send takes a *detour*: its data is first copied to spare memory.

use std::ops::Range;

use wccl_core::descriptor::Transfer;

use super::Message;
use crate::{
    Device, Error, Result,
    gpu::{Memory, MemoryKind},
};

/// Where one receive puts its data.
struct Landing {
    range: Range<u64>,
    /// The highest end of this landing and of those before it.
    reach: u64,
    owner: usize,
}

/// The receives that progress together, by address.
#[derive(Default)]
pub(crate) struct Landings(Vec<Landing>);

/// `None` if the transfer changes or reads nothing at `start`, which is its input or its output.
fn range_of(transfer: &Transfer, start: u64) -> Option<Range<u64>> {
    let moves = start != 0 && transfer.bytes > 0 && transfer.input != transfer.output;
    moves.then(|| start..start + transfer.bytes)
}

impl Landings {
    /// Each message comes with a number for its owner.
    pub fn survey<'a>(&mut self, messages: impl Iterator<Item = (usize, &'a Message)>) {
        self.0.clear();
        self.0.extend(messages.filter_map(|(owner, Message { transfer, .. })| {
            Some(Landing { range: range_of(transfer, transfer.output)?, reach: 0, owner })
        }));
        self.0.sort_unstable_by_key(|landing| landing.range.start);
        let mut reach = 0;
        for landing in &mut self.0 {
            reach = landing.range.end.max(reach);
            landing.reach = reach;
        }
    }

    /// The receives that write what this message reads.
    fn under(&self, message: &Message) -> impl Iterator<Item = (Range<u64>, &Landing)> {
        let sent = range_of(&message.transfer, message.transfer.input).unwrap_or_default();
        let Range { start, end } = sent;
        let before_end = &self.0[..self.0.partition_point(|other| other.range.start < end)];
        let near = before_end.iter().rev().take_while(move |landing| landing.reach > start);
        near.filter(move |landing| landing.range.end > start)
            .map(move |landing| (start..end, landing))
    }

    /// Their owners.
    pub fn owners_under(&self, message: &Message) -> impl Iterator<Item = usize> {
        self.under(message).map(|(_, landing)| landing.owner)
    }

    /// Marks a send that needs a detour, and names the owner of each receive that calls for it.
    pub fn check(&self, message: &mut Message, mut owner: impl FnMut(usize)) -> Result<()> {
        for (sent, landing) in self.under(&message.clone()) {
            if landing.range != sent && !message.may_overlap {
                return Err(Error::invalid(format_args!(
                    "what is sent to rank {} ({:#x} to {:#x}) overlaps what is received ({:#x} to \
                     {:#x}): a send's range and a receive's must be the same or apart",
                    message.peer, sent.start, sent.end, landing.range.start, landing.range.end
                )));
            }
            message.detours = true;
            owner(landing.owner);
        }
        Ok(())
    }
}

/// The memory that detours pass through, and sums that are to be quantised. The newest block is
/// the largest.
#[derive(Default)]
pub(super) struct Spare(Vec<Memory>);

impl Spare {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(Memory::bytes).sum()
    }

    /// The address of this many bytes.
    #[cold]
    pub fn reserve(&mut self, device: &Device, bytes: usize) -> Result<u64> {
        let had = self.0.last().map_or(0, Memory::bytes);
        if had < bytes {
            // On a GPU, queued launches and graphs may use the older blocks. Doubling bounds them.
            let least = if device.is_cpu() { 0 } else { 2 * had };
            self.0.retain(|_| !device.is_cpu());
            let block = device.allocate(MemoryKind::Device, bytes.max(least)).map_err(|why| {
                let purpose = "a norm to fp8, or a send from a range that is also received into, \
                               needs a copy of its data";
                Error::new(why.kind(), format_args!("{purpose}: {why}"))
            });
            self.0.push(block?);
        }
        Ok(self.0.last().map_or(0, Memory::address))
    }
}
