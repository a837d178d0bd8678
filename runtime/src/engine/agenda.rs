//! Turns one rank's calls into launches: its collectives in order, then its transfers together.

use std::ops::Range;

use wccl_core::{
    descriptor::{Extents, Norm, ROUTE_LOCAL, ROUTE_RECEIVE, ROUTE_SEND, Transfer},
    plan::Collective,
    routing::Routing,
    signature::Signature,
    tuning::Agreement,
};

use super::{Landings, Message, uneven};
use crate::{Call, Error, ErrorKind, Operation, Result, Role};

/// The turns of the launches that end an agenda.
const TIE_TURN: usize = usize::MAX - 3;
pub(crate) const DETOUR_TURN: usize = usize::MAX - 2;
const FOREIGN_TIE_TURN: usize = usize::MAX - 1;
const TRANSFER_TURN: usize = usize::MAX;
const DETOUR_ALIGNMENT: u64 = 256;

pub(crate) enum Content {
    Plan(Collective),
    Routed(Routing),
    /// A range of [`Agenda::messages`], sorted by route, and the collective it carries out, if any.
    Messages(Range<usize>, Option<Signature>),
}

impl Content {
    pub fn is_collective(&self) -> bool {
        !matches!(self, Self::Messages(_, None))
    }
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
    /// Of the plans that have any.
    pub extents: Vec<Extents>,
    /// The sends and receives, until it is sealed.
    pub transfers: Vec<Message>,
    /// Where they then are among the messages.
    sealed: Range<usize>,
    transfer_streams: Vec<usize>,
    /// The streams on which other ranks make the detours of sends that our receives overwrite.
    foreign_streams: Vec<usize>,
    landings: Landings,
    /// The indices among the messages of each copy to spare memory and of its send.
    detours: Vec<(usize, usize)>,
    spare_bytes: u64,
}

impl Agenda {
    #[inline]
    pub fn clear(&mut self) {
        self.launches.clear();
        self.messages.clear();
        self.extents.clear();
        self.transfers.clear();
        self.transfer_streams.clear();
        self.foreign_streams.clear();
        self.detours.clear();
        (self.sealed, self.spare_bytes) = (0..0, 0);
    }

    /// Makes it the sealed agenda of one call.
    #[inline]
    pub fn set(
        &mut self,
        agreed: &Agreement,
        rank: usize,
        call: &Call,
        stream: usize,
    ) -> Result<()> {
        self.clear();
        self.add(agreed, rank, call, stream, 0)?;
        if !self.transfers.is_empty() {
            self.sort_transfers(rank)?;
            self.seal(rank);
        }
        Ok(())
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
        if call.operation.row().routes {
            let content = Content::Routed(call.check_routing(rank, agreed.ranks as usize)?);
            self.launches.push(Launch { stream, turn, content });
            return Ok(());
        }
        let collective = call.check(rank, agreed.ranks as usize)?;
        let operation = collective.signature.operation;
        match operation {
            Operation::Send | Operation::Recv => {
                let direction =
                    if operation == Operation::Send { ROUTE_SEND } else { ROUTE_RECEIVE };
                let route = (rank, call.rank, direction);
                push(&mut self.transfers, agreed, call, route, 0, call.count);
                if !self.transfer_streams.contains(&stream) {
                    self.transfer_streams.push(stream);
                }
            }
            _ if agreed.plans(operation) => self.add_plan(agreed, rank, collective, stream, turn),
            Operation::ReduceScatterV if agreed.all_pairs() => {
                let whole = uneven::as_one(collective, call.sent, rank, &mut self.extents);
                self.add_plan(agreed, rank, whole, stream, turn);
            }
            Operation::ReduceScatterV => uneven::as_reduces(collective, call.sent)
                .for_each(|reduce| self.add_plan(agreed, rank, reduce, stream, turn)),
            _ => {
                let first = self.messages.len();
                self.expand(agreed, rank, call);
                let checked = self.check_exchange(first, rank);
                checked.inspect_err(|_| self.messages.truncate(first))?;
                let range = first..self.messages.len();
                self.add_detours(range.clone(), rank, stream, turn);
                let content = Content::Messages(range, Some(collective.signature));
                self.launches.push(Launch { stream, turn, content });
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_plan(
        &mut self,
        agreed: &Agreement,
        rank: usize,
        call: Collective,
        stream: usize,
        turn: usize,
    ) {
        if call.norm.scales != 0 {
            self.spare_bytes = self.spare_bytes.max(call.output_bytes(0, 1));
        }
        let passes = 0..agreed.passes(rank as u32, &call);
        let plans = passes.map(|pass| Content::Plan(Collective { pass, ..call }));
        self.launches.extend(plans.map(|content| Launch { stream, turn, content }));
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
                Operation::AllGatherV => (
                    Some((0, call.received.counts[rank])),
                    Some((call.received.offsets[peer], call.received.counts[peer])),
                ),
                _ => (
                    Some((call.sent.offsets[peer], call.sent.counts[peer])),
                    Some((call.received.offsets[peer], call.received.counts[peer])),
                ),
            };
            for (direction, part) in [(ROUTE_SEND, sent), (ROUTE_RECEIVE, received)] {
                if let Some((offset, count)) = part {
                    push(&mut self.messages, agreed, call, (rank, peer, direction), offset, count);
                }
            }
        }
    }

    fn check_exchange(&mut self, first: usize, rank: usize) -> Result<()> {
        sort(&mut self.messages, first, rank)?;
        let messages = &mut self.messages[first..];
        self.landings.survey(messages.iter().map(|message| (0, message)));
        messages.iter_mut().try_for_each(|message| self.landings.check(message, |_| {}))
    }

    /// Adds the launch that copies these messages' data to spare memory, if any of them detours.
    fn add_detours(&mut self, range: Range<usize>, rank: usize, stream: usize, turn: usize) {
        let (first, mut offset) = (self.messages.len(), 0);
        for index in range {
            let send = self.messages[index];
            if send.detours {
                let transfer = Transfer { output: offset, ..send.transfer };
                self.detours.push((self.messages.len(), index));
                let (peer, direction) = (rank as u32, ROUTE_LOCAL);
                self.messages.push(Message { peer, direction, transfer, ..send });
                offset += transfer.bytes.next_multiple_of(DETOUR_ALIGNMENT);
            }
        }
        if offset > 0 {
            self.spare_bytes = self.spare_bytes.max(offset);
            let content = Content::Messages(first..self.messages.len(), None);
            self.launches.push(Launch { stream, turn, content });
        }
    }

    /// The first step of sealing. A group then marks the detours.
    pub fn sort_transfers(&mut self, rank: usize) -> Result<()> {
        sort(&mut self.transfers, 0, rank)
    }

    /// The messages of the collectives that are made of transfers.
    pub fn exchanged(&self) -> impl Iterator<Item = &Message> + Clone {
        self.launches.iter().flat_map(|launch| match &launch.content {
            Content::Messages(range, Some(_)) => &self.messages[range.clone()],
            _ => &[],
        })
    }

    /// The stream on which the sends and receives run.
    pub fn transfer_stream(&self) -> Option<usize> {
        self.transfer_streams.first().copied()
    }

    /// Holds the sends and receives back until the detours on this stream are made.
    pub fn await_detours_on(&mut self, stream: usize) {
        if self.transfer_stream() != Some(stream) && !self.foreign_streams.contains(&stream) {
            self.foreign_streams.push(stream);
        }
    }

    /// Ends the agenda with the launch of its sends and receives.
    pub fn seal(&mut self, rank: usize) {
        let Some(main) = self.transfer_stream() else { return };
        let first = self.messages.len();
        self.messages.append(&mut self.transfers);
        self.sealed = first..self.messages.len();
        // An empty launch before and after ties each other stream to the one that does the work.
        self.launches.extend(ties(&self.transfer_streams[1..], TIE_TURN));
        self.add_detours(self.sealed.clone(), rank, main, DETOUR_TURN);
        self.launches.extend(ties(&self.foreign_streams, FOREIGN_TIE_TURN));
        let content = Content::Messages(self.sealed.clone(), None);
        self.launches.push(Launch { stream: main, turn: TRANSFER_TURN, content });
        self.launches.extend(ties(&self.transfer_streams[1..], TRANSFER_TURN));
    }

    /// The peer and the direction of each route of a sealed agenda's sends and receives.
    #[inline]
    pub fn routes_of_transfers(&self) -> impl Iterator<Item = (u32, u32)> {
        let routes = self.messages[self.sealed.clone()].chunk_by(Message::has_route_of);
        routes.map(|route| (route[0].peer, route[0].direction))
    }

    /// Gives the detours, and the sums that are to be quantised, their memory, whose address
    /// `reserve` finds for a size.
    #[inline]
    pub fn place_detours(&mut self, reserve: impl FnOnce(usize) -> Result<u64>) -> Result<()> {
        if self.spare_bytes > 0 {
            let start = reserve(self.spare_bytes as usize)?;
            for &(copy, send) in &self.detours {
                self.messages[copy].transfer.output += start;
                self.messages[send].transfer.input = self.messages[copy].transfer.output;
            }
            for launch in &mut self.launches {
                if let Content::Plan(call @ Collective { norm: Norm { scales: 1.., .. }, .. }) =
                    &mut launch.content
                {
                    call.output = start;
                }
            }
        }
        Ok(())
    }
}

fn ties(streams: &[usize], turn: usize) -> impl Iterator<Item = Launch> {
    streams.iter().map(move |&stream| Launch {
        stream,
        turn,
        content: Content::Messages(0..0, None),
    })
}

/// Sorts the messages from `first` on by route, and joins each of the rank's sends to itself with
/// its receive.
fn sort(list: &mut Vec<Message>, first: usize, rank: usize) -> Result<()> {
    let is_own = |message: &Message| message.peer as usize == rank;
    let messages = &mut list[first..];
    messages.sort_unstable_by_key(|m| (is_own(m), m.peer, m.direction, m.order));
    let others = messages.partition_point(|message| !is_own(message));
    let own = &mut messages[others..];
    let pairs = pair(own.split_at_mut(own.partition_point(|m| m.direction == ROUTE_SEND)), rank)?;
    list.truncate(first + others + pairs);
    Ok(())
}

/// Adds `count` elements at `offset` in the call's input or output.
fn push(
    list: &mut Vec<Message>,
    agreed: &Agreement,
    call: &Call,
    (rank, peer, direction): (usize, usize, u32),
    offset: usize,
    count: usize,
) {
    let operation =
        if call.operation == Operation::Recv { Operation::Send } else { call.operation };
    let mut transfer =
        agreed.transfer([rank as u32, peer as u32], operation, call.data_type, count as u64);
    let offset = if count == 0 { 0 } else { (offset * call.data_type.size()) as u64 };
    match direction {
        ROUTE_SEND => transfer.input = call.address(Role::Input) + offset,
        _ => transfer.output = call.address(Role::Output) + offset,
    }
    let (peer, order, may_overlap) = (peer as u32, list.len(), call.may_overlap);
    list.push(Message { peer, direction, order, transfer, may_overlap, detours: false });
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
        if (sent.kind, sent.count) != (receive.kind, receive.count) {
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
