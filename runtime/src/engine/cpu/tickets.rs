//! The order in which threads get a rank's FIFOs: that of their calls.

use std::sync::atomic::{
    AtomicU32,
    Ordering::{Acquire, Relaxed, Release},
};

use wccl_core::descriptor::{ROUTE_LOCAL, ROUTE_RECEIVE};

#[derive(Default)]
struct Line {
    issued: AtomicU32,
    served: AtomicU32,
}

/// A place in one line.
#[derive(Clone, Copy)]
pub struct Ticket {
    line: u32,
    number: u32,
}

/// One for the collectives, then two for each peer.
pub struct Lines(Box<[Line]>);

impl Lines {
    pub fn new(ranks: u32) -> Self {
        Self((0..=2 * ranks).map(|_| Line::default()).collect())
    }

    #[inline]
    fn join(&self, line: u32) -> Ticket {
        Ticket { line, number: self.0[line as usize].issued.fetch_add(1, Relaxed) }
    }

    #[inline]
    pub fn for_collectives(&self) -> Ticket {
        self.join(0)
    }

    /// A local copy needs none.
    pub fn for_route(&self, peer: u32, direction: u32) -> Option<Ticket> {
        let line = 1 + 2 * peer + u32::from(direction == ROUTE_RECEIVE);
        (direction != ROUTE_LOCAL).then(|| self.join(line))
    }

    #[inline]
    pub fn is_up(&self, ticket: Ticket) -> bool {
        self.0[ticket.line as usize].served.load(Acquire) == ticket.number
    }

    #[inline]
    pub fn leave(&self, ticket: Ticket) {
        self.0[ticket.line as usize].served.store(ticket.number.wrapping_add(1), Release);
    }
}
