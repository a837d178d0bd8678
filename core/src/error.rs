//! What an embedder's calls fail with.

use core::fmt;

use crate::{Operation, Operator, descriptor::MAX_PORTS, operations::Role, signature::Signature};

/// A refusal, after which all is as it was, or from [`Error::Mismatch`] on the failure of a team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A team cannot have this many ranks.
    Size(usize),
    /// A rank's memory has too few bytes.
    Memory { given: usize, needed: usize },
    /// A rank or a root is not one of the team's.
    NoSuchRank { rank: usize, ranks: usize },
    /// This rank has joined before.
    Joined(usize),
    /// A buffer has the wrong number of elements.
    Length { buffer: Role, given: usize, needed: usize },
    /// Only the runtime has this operation.
    Operation(Operation),
    /// The call does not take this operator.
    Operator(Operator),
    /// Two ranks made different calls.
    Mismatch { rank: usize, ours: Signature, peer: usize, theirs: Signature },
    /// A rank needed a peer that has been dropped.
    Left { rank: usize, peer: usize },
    /// A rank's way of waiting ended its wait for a peer.
    GaveUp { rank: usize, peer: usize },
    /// The team was aborted.
    Aborted,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Size(ranks) => write!(f, "a team has 1 to {MAX_PORTS} ranks, not {ranks}"),
            Self::Memory { given, needed } => {
                write!(f, "a rank's memory has {given} bytes, but needs {needed}")
            }
            Self::NoSuchRank { rank, ranks } => write!(f, "a team of {ranks} has no rank {rank}"),
            Self::Joined(rank) => write!(f, "rank {rank} has joined already"),
            Self::Length { buffer, given, needed } => {
                write!(f, "{buffer} has {given} elements, but needs {needed}")
            }
            Self::Operation(operation) => write!(f, "{operation} needs the wccl runtime"),
            Self::Operator(operator) => write!(f, "this call cannot take the operator {operator}"),
            Self::Mismatch { rank, ours, peer, theirs } => {
                write!(f, "ranks disagree: rank {rank} made {ours}, but rank {peer} made {theirs}")
            }
            Self::Left { rank, peer } => {
                write!(f, "rank {peer} has left, and rank {rank} needs it")
            }
            Self::GaveUp { rank, peer } => write!(f, "rank {rank} gave up waiting for rank {peer}"),
            Self::Aborted => f.write_str("the team was aborted"),
        }
    }
}

impl core::error::Error for Error {}
