//! The twelve programs of rccl-tests, the fused norm, dispatch and combine: what each rank calls, and what it must end up with.

use std::ops::Range;
use wccl::{DataType, Experts, Operation, Operator};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    AllReduce,
    AllGather,
    Broadcast,
    ReduceScatter,
    Reduce,
    AllToAll,
    Scatter,
    Gather,
    SendRecv,
    AllToAllV,
    Hypercube,
    AllReduceBias,
    AllReduceNorm,
    Dispatch,
    Combine,
}

use Program::*;

impl Program {
    pub const NAMED: [(&str, Self); 15] = [
        ("all_reduce", AllReduce),
        ("all_gather", AllGather),
        ("broadcast", Broadcast),
        ("reduce_scatter", ReduceScatter),
        ("reduce", Reduce),
        ("alltoall", AllToAll),
        ("scatter", Scatter),
        ("gather", Gather),
        ("sendrecv", SendRecv),
        ("alltoallv", AllToAllV),
        ("hypercube", Hypercube),
        ("all_reduce_bias", AllReduceBias),
        ("all_reduce_norm", AllReduceNorm),
        ("dispatch", Dispatch),
        ("combine", Combine),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn reduces(self) -> bool {
        matches!(self, AllReduce | ReduceScatter | Reduce | AllReduceBias | AllReduceNorm | Combine)
    }

    pub fn routes(self) -> bool {
        matches!(self, Dispatch | Combine)
    }

    /// The others are those of rccl-tests.
    pub fn has_rows(self) -> bool {
        self.routes() || self == AllReduceNorm
    }

    pub fn has_root(self) -> bool {
        matches!(self, Broadcast | Reduce | Scatter | Gather)
    }

    /// Whether it is made of sends and receives, for which NCCL defines no result in place.
    pub fn is_exchange(self) -> bool {
        matches!(self, AllToAll | SendRecv | AllToAllV)
    }

    pub fn runs_with(self, ranks: usize) -> bool {
        self != Hypercube || ranks.is_power_of_two()
    }

    /// Bytes that a rank's link must carry for each byte of the size.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let others = (ranks - 1) as f64 / ranks as f64;
        match self {
            AllReduce | AllReduceBias | AllReduceNorm => 2.0 * others,
            Broadcast | Reduce | SendRecv | Dispatch | Combine => 1.0,
            _ => others,
        }
    }

    /// The number of equal parts that the size is cut into.
    fn parts(self, ranks: usize) -> usize {
        match self {
            AllReduce | AllReduceBias | AllReduceNorm | Broadcast | Reduce | SendRecv
            | Dispatch | Combine => 1,
            AllToAllV => ranks * (ranks + 1) / 2,
            _ => ranks,
        }
    }
}

/// One table: a program with all its choices but the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Series {
    pub program: Program,
    pub ranks: usize,
    pub data_type: DataType,
    pub operator: Option<Operator>,
    pub root: Option<usize>,
    /// How many times a graph is replayed, or 0 for eager calls.
    pub replays: usize,
    pub registered: bool,
    /// Of its rows.
    pub width: Option<usize>,
    /// How many there are, and how many a token takes.
    pub experts: Option<[usize; 2]>,
}

impl Series {
    /// Of the rows of a call of this many elements. If they are few, they are one row.
    pub fn width_for(&self, count: usize) -> usize {
        self.width.unwrap_or(1).min(count).max(1)
    }
}

/// One measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub series: Series,
    /// The size asked for. [`Case::bytes`] is that size in whole parts.
    pub size: usize,
    pub in_place: bool,
}

/// Bytes of a buffer, and the ranks whose inputs are folded into them.
#[derive(Clone, Debug)]
pub struct Span {
    pub offset: usize,
    pub bytes: usize,
    pub sources: Range<usize>,
    pub source_offset: usize,
    pub bias_source: Option<usize>,
}

/// Where a rank's buffers start. A norm's residual is the bias.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub input: u64,
    pub output: u64,
    pub bias: u64,
    pub weight: u64,
}

/// A call, in the terms that every library has. Counts and offsets are in elements.
pub enum Step {
    Collective {
        operation: Operation,
        buffers: Addresses,
        count: usize,
    },
    /// A send and a receive in one group.
    Exchange {
        input: u64,
        to: usize,
        output: u64,
        from: usize,
        count: usize,
    },
    AllToAllV {
        input: u64,
        sent: Parts,
        output: u64,
        received: Parts,
    },
    /// Other libraries all-gather or reduce-scatter every row instead.
    Routed {
        operation: Operation,
        buffers: Addresses,
        count: usize,
        experts: Experts,
        width: usize,
        tables: [(wccl::Role, u64); 6],
    },
    Copy {
        input: u64,
        output: u64,
        bytes: usize,
    },
}

/// What goes to, or comes from, each rank.
pub struct Parts {
    pub counts: Vec<usize>,
    pub offsets: Vec<usize>,
}

impl Parts {
    fn packed(counts: impl Iterator<Item = usize>) -> Self {
        let counts: Vec<_> = counts.collect();
        let offsets =
            counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
        Self { offsets: offsets.collect(), counts }
    }
}

/// One rank's part in a case.
pub struct Work {
    pub series: Series,
    pub buffers: Addresses,
    pub input: Vec<Span>,
    pub bias: Option<Span>,
    /// What a norm leaves in its residual.
    pub output: Vec<Span>,
    pub steps: Vec<Step>,
}

impl Case {
    /// Elements in one part.
    pub fn count(&self) -> usize {
        let (Series { program, ranks, .. }, element) = (self.series, self.series.data_type.size());
        let bytes = self.size / program.parts(ranks);
        if let Some(width) = self.series.width.filter(|&width| width * element <= bytes) {
            return bytes / element / width * width;
        }
        // nccl-tests keeps each rank's part aligned.
        (if program.parts(ranks) > 1 && bytes >= 16 { bytes & !15 } else { bytes }) / element
    }

    /// The size of the larger buffer.
    pub fn bytes(&self) -> usize {
        self.part_bytes() * self.series.program.parts(self.series.ranks)
    }

    fn part_bytes(&self) -> usize {
        self.count() * self.series.data_type.size()
    }

    /// What `rank` does, given buffers of at least [`Self::bytes`].
    pub fn work(&self, rank: usize, separate: Addresses) -> Work {
        let (program, part) = (self.series.program, self.part_bytes());
        let (base, own_part) = (separate.output, separate.output + (rank * part) as u64);
        let (input, output) = match program {
            _ if !self.in_place || program.routes() => (separate.input, separate.output),
            AllGather | Hypercube | Gather => (own_part, base),
            ReduceScatter | Scatter => (base, own_part),
            _ => (base, base),
        };
        let buffers = Addresses { input, output, ..separate };
        let own = |source, bytes| moved(0, bytes, source, 0);
        let gathers = matches!(program, AllGather | Hypercube | Gather);
        Work {
            series: self.series,
            buffers,
            input: vec![own(rank, if gathers { part } else { self.bytes() })],
            bias: matches!(program, AllReduceBias | AllReduceNorm)
                .then(|| own(self.series.ranks + rank, part)),
            output: self.output(rank),
            steps: self.steps(rank, buffers),
        }
    }

    /// A rank sends one part to itself, two to the next rank, and so on.
    fn uneven_count(&self, from: usize, to: usize) -> usize {
        self.count() * ((to + self.series.ranks - from) % self.series.ranks + 1)
    }

    fn sent_by(&self, from: usize) -> Parts {
        Parts::packed((0..self.series.ranks).map(|to| self.uneven_count(from, to)))
    }

    fn received_by(&self, to: usize) -> Parts {
        Parts::packed((0..self.series.ranks).map(|from| self.uneven_count(from, to)))
    }

    fn output(&self, rank: usize) -> Vec<Span> {
        let (ranks, root, part) =
            (self.series.ranks, self.series.root.unwrap_or(0), self.part_bytes());
        let reduced =
            |source_offset| Span { sources: 0..ranks, ..moved(0, part, 0, source_offset) };
        let from_each =
            |offset| (0..ranks).map(|from| moved(from * part, part, from, offset)).collect();
        match self.series.program {
            Reduce | Gather if rank != root => vec![],
            Dispatch | Combine => vec![],
            AllReduce | Reduce => vec![reduced(0)],
            AllReduceBias | AllReduceNorm => {
                vec![Span { bias_source: Some(ranks + rank), ..reduced(0) }]
            }
            ReduceScatter => vec![reduced(rank * part)],
            AllGather | Hypercube | Gather => from_each(0),
            AllToAll => from_each(rank * part),
            Broadcast => vec![moved(0, part, root, 0)],
            Scatter => vec![moved(0, part, root, rank * part)],
            SendRecv => vec![moved(0, part, (rank + ranks - 1) % ranks, 0)],
            AllToAllV => {
                let (Parts { counts, offsets }, size) =
                    (self.received_by(rank), self.series.data_type.size());
                let span = |from: usize| {
                    let source_offset = self.sent_by(from).offsets[rank] * size;
                    moved(offsets[from] * size, counts[from] * size, from, source_offset)
                };
                (0..ranks).map(span).collect()
            }
        }
    }

    fn steps(&self, rank: usize, buffers: Addresses) -> Vec<Step> {
        let (Addresses { input, output, .. }, count, ranks) =
            (buffers, self.count(), self.series.ranks);
        let operation = match self.series.program {
            AllReduce => Operation::AllReduce,
            AllReduceBias => Operation::AllReduceBias,
            AllReduceNorm => Operation::AllReduceNorm,
            AllGather => Operation::AllGather,
            Broadcast => Operation::Broadcast,
            ReduceScatter => Operation::ReduceScatter,
            Reduce => Operation::Reduce,
            AllToAll => Operation::AllToAll,
            Scatter => Operation::Scatter,
            Gather => Operation::Gather,
            Dispatch | Combine => return vec![],
            Hypercube => return self.hypercube(rank, buffers),
            SendRecv => {
                let (to, from) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
                return vec![Step::Exchange { input, to, output, from, count }];
            }
            AllToAllV => {
                let (sent, received) = (self.sent_by(rank), self.received_by(rank));
                return vec![Step::AllToAllV { input, sent, output, received }];
            }
        };
        vec![Step::Collective { operation, buffers, count }]
    }

    /// An all-gather in which pairs of ranks swap all they have, doubling it each round.
    fn hypercube(&self, rank: usize, buffers: Addresses) -> Vec<Step> {
        let part_of = |owner: usize| buffers.output + (owner * self.part_bytes()) as u64;
        let own =
            Step::Copy { input: buffers.input, output: part_of(rank), bytes: self.part_bytes() };
        let rounds = (0..self.series.ranks.ilog2()).map(|round| {
            let peer = rank ^ 1 << round;
            let (input, output) =
                (part_of(rank >> round << round), part_of(peer >> round << round));
            Step::Exchange { input, to: peer, output, from: peer, count: self.count() << round }
        });
        (!self.in_place).then_some(own).into_iter().chain(rounds).collect()
    }
}

fn moved(offset: usize, bytes: usize, source: usize, source_offset: usize) -> Span {
    Span { offset, bytes, sources: source..source + 1, source_offset, bias_source: None }
}
