//! The buffers of a dispatch and of a combine, and what each must leave.

use super::program::{Case, Program, Span, Step, Work};
use anyhow::Result;
use wccl::{Buffer, Call, Device, Experts, Operation, Role};

/// A call's tables, by role. A combine has only the first two.
pub type Tables = [(Role, u64); 6];

/// One rank's memory for a case, in which each token takes `top_k` different experts at random.
pub struct Routed {
    experts: Experts,
    width: usize,
    /// Of every rank's tokens, one rank after the other.
    ids: Vec<i32>,
    /// The tokens that arrive at this rank, each with how many lower ranks get it too.
    arrivals: Vec<(usize, usize)>,
    rows: Buffer<u8>,
    /// As in [`Tables`].
    tables: [Buffer<i32>; 6],
}

fn choose(experts: Experts, token: usize) -> Vec<i32> {
    let (mut state, mut ids) = (token as u64, Vec::new());
    while ids.len() < experts.top_k {
        state = (state ^ state >> 29).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let id = ((state >> 33) % experts.count as u64) as i32;
        ids.extend((!ids.contains(&id)).then_some(id));
    }
    ids
}

impl Routed {
    /// `None` for any other program.
    pub fn new(case: &Case, rank: usize, device: &Device) -> Result<Option<Self>> {
        let Some([count, top_k]) = case.series.experts else { return Ok(None) };
        let (ranks, width) = (case.series.ranks, case.series.width_for(case.count()));
        let experts = Experts { count, top_k, capacity: (case.count() / width).max(1) };
        let (tokens, rows) = (case.count() / width, ranks * experts.capacity);
        let ids = Vec::from_iter((0..ranks * tokens).flat_map(|token| choose(experts, token)));
        let zeros = |len| Buffer::zeroed(device, len);
        let tables = [
            Buffer::from_slice(device, &ids[rank * tokens * top_k..][..tokens * top_k])?,
            zeros(experts.handle_len(ranks))?,
            zeros(ranks + 1)?,
            zeros(rows * top_k)?,
            zeros(tokens * top_k)?,
            zeros(rows * top_k)?,
        ];
        let rows = Buffer::zeroed(device, rows * width * case.series.data_type.size())?;
        let mut routed = Self { experts, width, ids, arrivals: Vec::new(), rows, tables };
        let arrival = |token| {
            let ranks = routed.ranks_of(token, ranks);
            (ranks >> rank & 1 != 0)
                .then(|| (token, (ranks & ((1 << rank) - 1)).count_ones() as usize))
        };
        routed.arrivals = (0..ranks * tokens).filter_map(arrival).collect();
        Ok(Some(routed))
    }

    fn ids_of(&self, token: usize) -> &[i32] {
        &self.ids[token * self.experts.top_k..][..self.experts.top_k]
    }

    /// A bit for each.
    fn ranks_of(&self, token: usize, ranks: usize) -> u64 {
        self.ids_of(token)
            .iter()
            .fold(0, |set, &id| set | 1 << (id as usize / (self.experts.count / ranks)))
    }

    /// For `program`, between the rank's tokens and its rows.
    pub fn work(&self, program: Program, case: &Case, rank: usize, mut work: Work) -> Work {
        use Role::*;
        let (tokens, row) = (case.count() / self.width, self.width * case.series.data_type.size());
        let span = |place: usize, sources, source_row: usize| Span {
            offset: place * row,
            bytes: row,
            sources,
            source_offset: source_row * row,
            bias_source: None,
        };
        let (rows, arrivals) = (self.rows.as_ptr() as u64, self.arrivals.iter().enumerate());
        let operation = if program == Program::Dispatch {
            work.buffers.output = rows;
            let arrived = |(place, &(token, _)): (usize, &(usize, usize))| {
                span(place, token / tokens..token / tokens + 1, token % tokens)
            };
            work.output = arrivals.map(arrived).collect();
            Operation::Dispatch
        } else {
            // A token's copies hold the values of ranks 0, 1 and so on, so that its sum is known.
            work.buffers.input = rows;
            work.input = arrivals
                .map(|(place, &(token, copy))| span(place, copy..copy + 1, token))
                .collect();
            let copies = |token| self.ranks_of(token, case.series.ranks).count_ones() as usize;
            let summed = |(place, token)| span(place, 0..copies(token), token);
            work.output = (rank * tokens..(rank + 1) * tokens).enumerate().map(summed).collect();
            Operation::Combine
        };
        let roles = [Ids, Handle, Counts, ReceivedIds, TokenWeights, ReceivedWeights];
        let tables = std::array::from_fn(|at| (roles[at], self.tables[at].as_ptr() as u64));
        let (buffers, count, experts, width) =
            (work.buffers, case.count(), self.experts, self.width);
        work.steps = vec![Step::Routed { operation, buffers, count, experts, width, tables }];
        work
    }

    /// Of the counts and the ids that the dispatch has left.
    pub fn count_wrong(&self, ranks: usize) -> Result<u64> {
        let tokens = self.ids.len() / self.experts.top_k / ranks;
        let from =
            |rank| self.arrivals.iter().filter(|&&(token, _)| token / tokens == rank).count();
        let counts = (0..ranks).map(from).chain([self.arrivals.len()]).map(|count| count as i32);
        let ids = self.arrivals.iter().flat_map(|&(token, _)| self.ids_of(token)).copied();
        let found = [self.tables[2].to_vec()?, self.tables[3].to_vec()?].concat();
        let wanted = counts.chain(ids).chain(std::iter::repeat(-1));
        Ok(found.into_iter().zip(wanted).filter(|(found, wanted)| found != wanted).count() as u64)
    }
}

pub fn with_tables<'a>(call: Call<'a>, tables: &Tables) -> Call<'a> {
    tables.iter().fold(call, |call, &(role, address)| call.buffer_at(role, address as _))
}
