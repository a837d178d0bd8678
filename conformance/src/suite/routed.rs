//! The buffers of a dispatch, and of a combine that follows one.

use super::places::{MOST_SCALES, MOST_TOP_K};
use super::step::Step;
use super::written::Written;
use crate::matrix::{Routes, Work};
use crate::oracle::{Arrivals, Reduction};
use crate::random::mix;
use wccl::{DataType, Experts, Operation, Operator, Role, Role::*};

/// What a case's name does not say.
#[derive(Clone, Copy, Debug)]
pub struct Choices {
    pub experts: Experts,
    pub has_weights: bool,
    pub scales: usize,
}

impl Step {
    pub fn routed(&self) -> Choices {
        let pick = |topic: u64, options: &[usize]| options[self.choice(topic << 20, options.len())];
        let (count, top_k) =
            (self.seat.size * pick(1, &[1, 3, 32]), pick(2, &[1, 2, 6, MOST_TOP_K]));
        let experts = Experts { count, top_k, capacity: self.work.count };
        Choices {
            experts,
            has_weights: pick(3, &[0, 1, 1]) == 1,
            scales: pick(4, &[0, 0, 1, MOST_SCALES]),
        }
    }

    pub fn tokens(&self, rank: usize) -> usize {
        let (capacity, topic) = (self.work.count, 5 << 20 | (rank as u64) << 1);
        match self.work.routes {
            Some(Routes::EmptyRanks) if rank % 3 != self.choice(6 << 20, 4) => 0,
            Some(Routes::OneRank) => capacity,
            _ if self.choice(topic, 2) == 0 => capacity,
            _ => 1 + self.choice(topic + 1, capacity),
        }
    }

    /// They differ from round to round.
    fn ids(&self, round: u64, rank: usize, token: usize) -> Vec<i32> {
        let (Experts { count, top_k, .. }, ranks) = (self.routed().experts, self.seat.size);
        let key = mix(self.seed ^ round, (rank << 32 | token) as u64);
        let id = |place: usize| {
            let drawn = mix(key, place as u64) as usize;
            match self.work.routes {
                Some(Routes::OneRank) => {
                    ((self.root() + round as usize) % ranks * (count / ranks)
                        + drawn % (count / ranks)) as i32
                }
                Some(Routes::Repeated) => (mix(key, place as u64 / 3) as usize % count) as i32,
                _ if key.is_multiple_of(9) || drawn >> 60 == 0 => -1,
                _ => (drawn % count) as i32,
            }
        };
        (0..top_k).map(id).collect()
    }

    /// The roles of the rows that the dispatch reads and writes, their type and their width.
    pub fn dispatched(&self) -> ([Role; 2], DataType, usize) {
        match self.work.operation {
            Operation::Dispatch => ([Input, Output], self.work.data_type, self.work.width),
            _ => ([Bias, Residual], DataType::U8, 1),
        }
    }

    /// What goes with each token: where from and where to, its type and its elements.
    fn fields(&self) -> [([Role; 2], DataType, usize); 4] {
        let Choices { experts, has_weights, scales } = self.routed();
        [
            self.dispatched(),
            ([Ids, ReceivedIds], DataType::I32, experts.top_k),
            (
                [TokenWeights, ReceivedWeights],
                DataType::F32,
                experts.top_k * usize::from(has_weights),
            ),
            ([TokenScales, ReceivedScales], DataType::F32, scales),
        ]
    }

    /// One token's part of a buffer that the dispatch reads.
    fn sent(
        &self,
        round: u64,
        (rank, token): (usize, usize),
        role: Role,
        data_type: DataType,
        length: usize,
    ) -> Vec<u64> {
        let key = mix(self.seed ^ round, (rank << 40 | token << 8 | role as usize) as u64);
        match role {
            Ids => {
                self.ids(round, rank, token).into_iter().map(|id| u64::from(id as u32)).collect()
            }
            _ => (0..length as u64).map(|at| mix(key, at) >> (64 - 8 * data_type.size())).collect(),
        }
    }

    pub fn fill_routed(&self, round: u64, arena: &mut [u8]) {
        let mut write = |role: Role, size: usize, codes: &mut dyn Iterator<Item = u64>| {
            let slots = arena[self.places[role as usize]..].chunks_exact_mut(size);
            slots
                .zip(codes)
                .for_each(|(slot, code)| slot.copy_from_slice(&code.to_le_bytes()[..size]));
        };
        let rank = self.seat.rank;
        for ([role, _], data_type, length) in self.fields() {
            let row = |token| self.sent(round, (rank, token), role, data_type, length);
            write(role, data_type.size(), &mut (0..self.tokens(rank)).flat_map(row));
        }
        if self.work.operation == Operation::Combine {
            let elements = 0..self.seat.size * self.work.count * self.work.width;
            write(
                Input,
                self.work.data_type.size(),
                &mut elements.map(|at| self.input(round, rank, at)),
            );
        }
    }

    /// In the order of their offsets.
    pub fn expected_routed(&self, round: u64) -> Vec<Written> {
        let (rank, ranks, experts) = (self.seat.rank, self.seat.size, self.routed().experts);
        let ids =
            |rank| Vec::from_iter((0..self.tokens(rank)).map(|token| self.ids(round, rank, token)));
        let arrivals = Arrivals::new(&Vec::from_iter((0..ranks).map(ids)), experts.count);
        let moved = |role: Role, data_type, codes| Written {
            role,
            offset: self.places[role as usize],
            data_type,
            codes,
            is_computed: false,
        };
        let counts = arrivals.counts(rank).into_iter().map(|count| Some(count as u64));
        let mut all = vec![
            moved(Counts, DataType::I32, counts.collect()),
            moved(Handle, DataType::I32, vec![None; experts.handle_len(ranks)]),
        ];
        for ([from, to], data_type, length) in self.fields() {
            let rows = arrivals
                .at(rank)
                .iter()
                .flat_map(|&token| self.sent(round, token, from, data_type, length));
            let mut codes = Vec::from_iter(rows.map(Some));
            if to == ReceivedIds {
                codes.resize(ranks * experts.capacity * length, Some(u32::MAX.into()));
            }
            all.push(moved(to, data_type, codes));
        }
        if let Work { operation: Operation::Combine, data_type, width, .. } = self.work {
            let sums = (0..self.tokens(rank)).flat_map(|token| {
                let copies = arrivals.copies((rank, token));
                (0..width).map(move |column| {
                    let values = &Vec::from_iter(
                        copies.iter().map(|&(at, row)| self.input(round, at, row * width + column)),
                    );
                    Reduction {
                        data_type,
                        operator: Operator::Sum,
                        values,
                        scalars: &[],
                        bias: None,
                    }
                    .in_rank_order()
                })
            });
            all.push(Written::computed(
                Output,
                self.places[Output as usize],
                data_type,
                sums.collect(),
            ));
        }
        all.sort_by_key(|written| written.offset);
        all
    }
}
