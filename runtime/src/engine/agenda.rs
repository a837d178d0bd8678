//! Turns one rank's calls into launches: its collectives in order, then its transfers together.

use std::ops::Range;

use wccl_core::{
    descriptor::{ROUTE_LOCAL, ROUTE_RECEIVE, ROUTE_SEND, Transfer},
    plan::Collective,
    signature::Signature,
    tuning::Agreement,
};

use crate::{Call, Error, ErrorKind, Operation, Result};

/// A transfer with its route.
#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub peer: u32,
    pub direction: u32,
    order: usize,
    pub transfer: Transfer,
}

pub(crate) enum Content {
    Plan(Collective),
    /// A range of [`Agenda::messages`], sorted by route, and the collective it carries out, if any.
    Messages(Range<usize>, Option<Signature>),
}

pub(crate) struct Launch {
    /// The raw handle.
    pub stream: usize,
    /// A group makes its launches in the order of these.
    pub turn: usize,
    pub content: Content,
}

/// Keeps its memory when cleared, so warm calls allocate nothing.
#[derive(Default)]
pub(crate) struct Agenda {
    pub launches: Vec<Launch>,
    pub messages: Vec<Message>,
    transfers: Vec<Message>,
    transfer_streams: Vec<usize>,
}

impl Agenda {
    #[inline]
    pub fn clear(&mut self) {
        self.launches.clear();
        self.messages.clear();
        self.transfers.clear();
        self.transfer_streams.clear();
    }

    /// Adds a call, or on an error nothing.
    pub fn add(
        &mut self,
        agreed: &Agreement,
        rank: usize,
        call: &Call,
        stream: usize,
        turn: usize,
    ) -> Result<()> {
        let collective = call.check(rank, agreed.ranks as usize)?;
        let Signature { operation, count, .. } = collective.signature;
        let content = match operation {
            Operation::Send | Operation::Recv => {
                let direction =
                    if operation == Operation::Send { ROUTE_SEND } else { ROUTE_RECEIVE };
                push(&mut self.transfers, agreed, call, (call.rank, direction), 0, call.count);
                if !self.transfer_streams.contains(&stream) {
                    self.transfer_streams.push(stream);
                }
                return Ok(());
            }
            _ if count == 0 && !matches!(operation, Operation::Barrier | Operation::AllToAllV) => {
                return Ok(());
            }
            _ if agreed.plans(operation) => Content::Plan(collective),
            _ => {
                let first = self.messages.len();
                self.expand(agreed, rank, call);
                Content::Messages(self.sort(first, rank)?, Some(collective.signature))
            }
        };
        self.launches.push(Launch { stream, turn, content });
        Ok(())
    }

    /// The transfers of a collective that has no plan.
    fn expand(&mut self, agreed: &Agreement, rank: usize, call: &Call) {
        let (root, count) = (call.rank, call.count);
        for peer in 0..agreed.ranks as usize {
            let (whole, part) = ((0, count), (peer * count, count));
            let (sent, received) = match call.operation {
                Operation::Gather => {
                    ((peer == root).then_some(whole), (rank == root).then_some(part))
                }
                Operation::Scatter => {
                    ((rank == root).then_some(part), (peer == root).then_some(whole))
                }
                Operation::AllToAll => (Some(part), Some(part)),
                _ => (
                    Some((call.sent.offsets[peer], call.sent.counts[peer])),
                    Some((call.received.offsets[peer], call.received.counts[peer])),
                ),
            };
            for (direction, part) in [(ROUTE_SEND, sent), (ROUTE_RECEIVE, received)] {
                if let Some((offset, count)) = part {
                    push(&mut self.messages, agreed, call, (peer, direction), offset, count);
                }
            }
        }
    }

    /// Ends the agenda with the launch of its sends and receives.
    #[inline]
    pub fn seal(&mut self, rank: usize) -> Result<()> {
        let Some((&main, others)) = self.transfer_streams.split_first() else { return Ok(()) };
        // An empty launch before and after ties each other stream to the one that does the work.
        let launch = |stream, range| Launch {
            stream,
            turn: usize::MAX,
            content: Content::Messages(range, None),
        };
        self.launches.extend(others.iter().map(|&stream| launch(stream, 0..0)));
        let first = self.messages.len();
        self.messages.append(&mut self.transfers);
        let range = self.sort(first, rank)?;
        self.launches.push(launch(main, range));
        self.launches
            .extend(self.transfer_streams.drain(..).skip(1).map(|stream| launch(stream, 0..0)));
        Ok(())
    }

    /// Sorts the messages from `first` on by route, and joins each of the rank's sends to itself
    /// with its receive. On an error they are dropped.
    fn sort(&mut self, first: usize, rank: usize) -> Result<Range<usize>> {
        let is_own = |message: &Message| message.peer as usize == rank;
        let messages = &mut self.messages[first..];
        messages.sort_unstable_by_key(|m| (is_own(m), m.peer, m.direction, m.order));
        let others = messages.partition_point(|message| !is_own(message));
        let own = &mut messages[others..];
        let paired =
            pair(own.split_at_mut(own.partition_point(|m| m.direction == ROUTE_SEND)), rank);
        self.messages.truncate(paired.as_ref().map_or(first, |pairs| first + others + pairs));
        paired.map(|_| first..self.messages.len())
    }
}

/// Adds `count` elements at `offset` in the call's input or output.
fn push(
    list: &mut Vec<Message>,
    agreed: &Agreement,
    call: &Call,
    (peer, direction): (usize, u32),
    offset: usize,
    count: usize,
) {
    let operation =
        if call.operation == Operation::Recv { Operation::Send } else { call.operation };
    let mut transfer = agreed.transfer(operation, call.data_type, count as u64);
    let offset = if count == 0 { 0 } else { (offset * call.data_type.size()) as u64 };
    match direction {
        ROUTE_SEND => transfer.input = call.input + offset,
        _ => transfer.output = call.output + offset,
    }
    list.push(Message { peer: peer as u32, direction, order: list.len(), transfer });
}

/// Turns the sends into local copies, and returns how many there are.
fn pair((sends, receives): (&mut [Message], &mut [Message]), rank: usize) -> Result<usize> {
    if sends.len() != receives.len() {
        let (sends, receives) = (sends.len(), receives.len());
        let message = format_args!(
            "rank {rank} makes {sends} sends to itself and {receives} receives from itself: \
             they must pair up within one group"
        );
        return Err(Error::new(ErrorKind::InvalidUsage, message));
    }
    for (send, Message { transfer: receive, .. }) in sends.iter_mut().zip(receives) {
        let sent = &mut send.transfer;
        if (sent.what, sent.count) != (receive.what, receive.count) {
            return Err(Error::invalid(format_args!(
                "rank {rank} sends itself {} elements ({} bytes) but receives {} ({} bytes): \
                 count and type must be equal",
                sent.count, sent.bytes, receive.count, receive.bytes
            )));
        }
        (send.direction, sent.output) = (ROUTE_LOCAL, receive.output);
    }
    Ok(sends.len())
}
