//! Dispatches and combines chosen to reach each of their kernels in each type, with loans, late
//! peers and failure.

use std::thread;

use wccl::{Bf16, F16, Registration, Routing, Stream};
use wccl::{Buffer, Communicator, Element, Experts, Operator::Sum};
use wccl_conformance::matrix::Values;
use wccl_conformance::oracle::{Arrivals, Reduction};
use wccl_conformance::random::mix;

use crate::tour::{DIRECT, LATENESS, on_gpus};

/// Capacities and widths, of a simple call and of a ragged one.
const SHORT: [[usize; 2]; 2] = [[2, 64], [2, 67]];
/// Among three ranks these are long enough to lend. The last has too many tokens to be simple.
const LONG: [[usize; 2]; 3] = [[48, 2048], [48, 2051], [2050, 48]];
const TOP_K: usize = 2;
/// A row repeats after this many elements, which spares the oracle.
const PERIOD: usize = 13;

/// Stage 0 is a rank's tokens, and stage 1 its experts' results.
fn value<T: Element>(stage: u64, (rank, row): (usize, usize), column: usize) -> u64 {
    let key = mix(stage << 8 | rank as u64, (row * PERIOD + column) as u64);
    Values::Random.draw(T::DATA_TYPE, Sum, key)
}

fn row<T: Element>(width: usize, element: impl Fn(usize) -> u64) -> impl Iterator<Item = T> {
    Vec::from_iter((0..PERIOD).map(element).map(T::from_word)).into_iter().cycle().take(width)
}

fn has_bits<T: Element>(buffer: &Buffer<T>, wanted: impl Iterator<Item = T>) -> bool {
    let wanted = Vec::from_iter(wanted.map(T::to_word));
    Vec::from_iter(buffer.to_vec().unwrap().into_iter().map(T::to_word)).starts_with(&wanted)
}

struct Member<T: Element> {
    _registered: Vec<Registration>,
    comm: Communicator,
    stream: Stream,
    experts: Experts,
    /// The tokens, the rows that arrive, the experts' results and the sums.
    values: [Buffer<T>; 4],
    /// The ids, the handle, the received ids and the counts.
    tables: [Buffer<i32>; 4],
}

impl<T: Element> Member<T> {
    /// All but the last rank register their inputs.
    fn new(comm: Communicator, experts: Experts, width: usize, ids: &[Vec<i32>]) -> Self {
        let (device, rank, size) = (comm.device(), comm.rank(), comm.size());
        let (tokens, rows) = (experts.capacity, size * experts.capacity);
        let mut values =
            [tokens, rows, rows, tokens].map(|it| Buffer::shareable(device, it * width).unwrap());
        let mut registered = Vec::new();
        for (stage, input) in (0..).zip(values.iter_mut().step_by(2)) {
            let drawn = |at| row::<T>(width, move |column| value::<T>(stage, (rank, at), column));
            let drawn = Vec::from_iter((0..input.len() / width).flat_map(drawn));
            input.slice_mut(..).copy_from(&drawn).unwrap();
            registered.extend((rank + 1 < size).then(|| comm.register(input).unwrap()));
        }
        let mut tables = [tokens * TOP_K, experts.handle_len(size), rows * TOP_K, size + 1]
            .map(|len| Buffer::zeroed(device, len).unwrap());
        tables[0].slice_mut(..).copy_from(&ids.concat()).unwrap();
        let stream = Stream::new(device).unwrap();
        Self { _registered: registered, stream, comm, experts, values, tables }
    }

    fn dispatch(&mut self) -> wccl::Result<()> {
        let ([tokens, rows, ..], [ids, handle, received, counts]) =
            (&mut self.values, &mut self.tables);
        let routing = Routing::new(self.experts, &*ids, handle).received(received, counts);
        self.comm.on(&self.stream).dispatch(&*tokens, rows, routing)
    }

    fn combine(&mut self) -> wccl::Result<()> {
        let ([.., results, sums], [ids, handle, ..]) = (&mut self.values, &mut self.tables);
        let routing = Routing::new(self.experts, &*ids, handle);
        self.comm.on(&self.stream).combine(&*results, sums, routing)
    }
}

/// Ranks that are all called from one thread.
struct Team<T: Element> {
    members: Vec<Member<T>>,
    arrivals: Arrivals,
    shape: [usize; 2],
}

impl<T: Element> Team<T> {
    fn new(ranks: usize, shape @ [capacity, width]: [usize; 2]) -> Self {
        let experts = Experts { count: 2 * ranks, top_k: TOP_K, capacity };
        let id = |rank: usize, at| (mix(rank as u64, at) % (experts.count as u64 + 1)) as i32 - 1;
        let token =
            |rank, at| Vec::from_iter((0..TOP_K).map(|k| id(rank, (at * TOP_K + k) as u64)));
        let tokens = |rank| Vec::from_iter((0..capacity).map(|at| token(rank, at)));
        let ids = Vec::from_iter((0..ranks).map(tokens));
        let comms = on_gpus(ranks, &[DIRECT]).into_iter();
        let members = comms.zip(&ids).map(|(comm, ids)| Member::new(comm, experts, width, ids));
        Self { members: members.collect(), arrivals: Arrivals::new(&ids, experts.count), shape }
    }

    /// Rank 0 calls last, and late if asked. Returns how the call ended on each rank.
    fn call(
        &mut self,
        call: fn(&mut Member<T>) -> wccl::Result<()>,
        is_late: bool,
    ) -> Vec<wccl::Result<()>> {
        self.members[1..].iter_mut().for_each(|member| call(member).unwrap());
        thread::sleep(LATENESS * is_late.into());
        _ = call(&mut self.members[0]);
        self.members.iter().map(|member| member.comm.synchronize()).collect()
    }

    fn check(&mut self, is_late: bool) {
        for call in [Member::dispatch, Member::combine] {
            self.call(call, is_late).into_iter().for_each(Result::unwrap);
        }
        let [capacity, width] = self.shape;
        for (rank, Member { values: [_, rows, _, sums], .. }) in self.members.iter().enumerate() {
            let case = (rank, self.members.len(), self.shape, T::DATA_TYPE);
            let arrived = |&token| row(width, move |column| value::<T>(0, token, column));
            assert!(has_bits(rows, self.arrivals.at(rank).iter().flat_map(arrived)), "{case:?}");
            let summed = |token| {
                let copies = self.arrivals.copies((rank, token));
                row(width, move |column| {
                    let values =
                        &Vec::from_iter(copies.iter().map(|&it| value::<T>(1, it, column)));
                    let data_type = T::DATA_TYPE;
                    let sum =
                        Reduction { data_type, operator: Sum, values, scalars: &[], bias: None };
                    if values.is_empty() { 0 } else { sum.in_rank_order() }
                })
            };
            assert!(has_bits(sums, (0..capacity).flat_map(summed)), "{case:?}");
        }
    }
}

fn in_each_shape<T: Element>() {
    let short = [2, 4, 8].into_iter().flat_map(|ranks| SHORT.map(|shape| (ranks, shape)));
    for (ranks, shape) in short.chain(LONG.map(|shape| (3, shape))) {
        let mut team = Team::<T>::new(ranks, shape);
        [false, true].into_iter().for_each(|is_late| team.check(is_late));
    }
}

fn a_bad_id_spoils_the_rows(ranks: usize, shape: [usize; 2], combines: bool) {
    let mut team = Team::<f32>::new(ranks, shape);
    team.check(false);
    let past_last = team.members[0].experts.count as i32;
    team.members[0].tables[0].slice_mut(..1).copy_from(&[past_last]).unwrap();
    let ends = team.call(if combines { Member::combine } else { Member::dispatch }, true);
    let error = ends[0].as_ref().unwrap_err().to_string();
    assert!(error.contains(&format!("token 0 of rank 0 has expert id {past_last},")), "{error}");
    team.members[0].stream.synchronize().unwrap();
    let written = team.members[0].values[if combines { 3 } else { 1 }].to_vec().unwrap();
    assert!(written.iter().all(|it| it.to_bits() == u32::MAX), "{ranks} ranks, {shape:?}");
}

pub fn run() {
    in_each_shape::<f32>();
    in_each_shape::<F16>();
    in_each_shape::<Bf16>();
    let short = [1, 2, 4, 8].map(|ranks| (ranks, SHORT[0]));
    let others = [(1, [1, 77]), (1, [100, 77]), (3, LONG[0]), (3, LONG[2])];
    for (ranks, shape) in short.into_iter().chain(others) {
        [false, true].into_iter().for_each(|it| a_bad_id_spoils_the_rows(ranks, shape, it));
    }
}
