//! The calls that one rank makes for a case.

use super::step::{Seat, Step};
use crate::matrix::{Case, Mode, Values, Work};
use crate::random::{digest, mix};
use wccl::{DataType, Operation, Operator};

/// A rank's place in its half of a split.
pub fn seat_after_split(seat: Seat) -> Seat {
    Seat { rank: (seat.size - 1 - seat.rank) / 2, size: (seat.size + 1 - seat.rank % 2) / 2 }
}

/// The steps of a case, laid out one after another from the start of the arena.
pub fn steps(case: &Case, seat: Seat, seed: u64) -> Vec<Step> {
    let seed = digest(seed, case.to_string().as_bytes());
    let (seat, seed) = match case.mode {
        Mode::Split => (seat_after_split(seat), mix(seed, seat.rank as u64 % 2)),
        _ => (seat, seed),
    };
    let mut works = vec![case.work];
    if matches!(case.mode, Mode::Grouped | Mode::Streams | Mode::Graph) {
        let sum = Work::moving(Operation::AllReduce, DataType::F32, 331);
        works.push(Work { operator: Some(Operator::Sum), values: Values::Exact, ..sum });
        works.push(Work::moving(Operation::Send, DataType::U8, 2053));
        works.rotate_left(seed as usize % 3);
    }
    let mut end = 0;
    Vec::from_iter(works.into_iter().zip(0..).map(|(work, number)| {
        let step = Step::new(work, seat, mix(seed, number), end);
        end = step.span.end;
        step
    }))
}

/// The bytes of arena that these steps take.
pub fn extent(steps: &[Step]) -> usize {
    steps.last().map_or(0, |step| step.span.end)
}
