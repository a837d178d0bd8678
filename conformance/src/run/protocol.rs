//! The lines between the supervisor and its workers.
//!
//! A worker reads the numbers of its cases, then the unique ids, which rank 0's worker makes. It
//! writes one outcome per rank and case, in order, and ends when its input does.

use crate::suite::verdict::Outcome;

/// Libraries may log on the same stream.
const MARK: &str = "@wccl-conformance ";

/// What a worker says.
pub enum Said {
    Ids(String),
    Outcome { rank: usize, outcome: Outcome },
}

impl Said {
    pub fn to_line(&self) -> String {
        match self {
            Self::Ids(ids) => format!("{MARK}ids {ids}\n"),
            Self::Outcome { rank, outcome } => format!("{MARK}{rank} {}\n", outcome.to_line()),
        }
    }

    pub fn from_line(line: &str) -> Option<Self> {
        match line.split_once(MARK)?.1.split_once(' ')? {
            ("ids", ids) => Some(Self::Ids(ids.into())),
            (rank, rest) => {
                Some(Self::Outcome { rank: rank.parse().ok()?, outcome: Outcome::from_line(rest)? })
            }
        }
    }
}

pub fn join_numbers<T: ToString>(numbers: &[T]) -> String {
    Vec::from_iter(numbers.iter().map(T::to_string)).join(" ")
}

pub fn split_numbers<T: std::str::FromStr>(line: &str) -> Vec<T> {
    line.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}
