//! Calls on u32 buffers, and what they must produce.

use wccl_core::{
    Bf16, DataType, Element, Operation, Operator,
    descriptor::{Epilogue, Offer, ROUTE_RECEIVE, ROUTE_SEND, Route, Work},
    plan::Collective,
    signature::Signature,
};

use crate::{
    memory::Access,
    world::{Launch, World},
};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub operation: Operation,
    pub operator: Operator,
    pub count: usize,
    pub row: u32,
    pub root: usize,
    pub in_place: bool,
    /// The set of ranks whose buffers are registered.
    pub registered: u32,
    /// The rank whose output holds its bias, in a call that is out of place.
    pub biased_output: Option<usize>,
    /// Each word is two bf16 values, and the operator the sum.
    pub halves: bool,
}

/// What an output must hold once its call has run.
pub struct Expectation {
    address: u64,
    values: Vec<u32>,
    label: String,
}

impl Expectation {
    pub fn check(&self, world: &mut World) {
        let found = world.memory.bytes(self.address, 4 * self.values.len());
        assert!(found == bytes_of(&self.values), "wrong result: {}", self.label);
    }
}

fn bytes_of(values: &[u32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn random_values(world: &mut World, count: usize) -> Vec<u32> {
    (0..count).map(|_| world.random.next() as u32).collect()
}

/// The sums of the words' low halves and of their high ones, in order and rounded once.
fn sum_of_halves(words: impl Iterator<Item = u32> + Clone) -> u32 {
    let half = |shift: u32| {
        let terms = words.clone().map(|word| f32::from_bits(word >> shift << 16));
        (Bf16::from_f32(terms.reduce(|a, b| a + b).unwrap_or(0.0)).to_word() as u32) << shift
    };
    half(0) | half(16)
}

fn scalar_of(rank: usize) -> u32 {
    rank as u32 + 2
}

impl Case {
    pub fn new(operation: Operation, count: usize) -> Self {
        let (operator, biased_output) = (Operator::Sum, None);
        Self {
            operation,
            operator,
            count,
            row: 1,
            root: 0,
            in_place: false,
            registered: 0,
            biased_output,
            halves: false,
        }
    }

    /// Halves are of like size, so that most sums round.
    fn values(&self, world: &mut World, count: usize) -> Vec<u32> {
        let tame = |word| if self.halves { word & 0xBFFF_BFFF | 0x3E00_3E00 } else { word };
        random_values(world, count).into_iter().map(tame).collect()
    }

    pub fn queue(&self, world: &mut World) -> Vec<Expectation> {
        self.queue_with(world, |_, _| {})
    }

    /// Queues the call on every rank, after `edit` has seen the rank's descriptor.
    pub fn queue_with(
        &self,
        world: &mut World,
        mut edit: impl FnMut(usize, &mut Work),
    ) -> Vec<Expectation> {
        let ranks = world.size();
        let extents = |rank| self.operation.extents(ranks as u32, rank == self.root);
        let inputs: Vec<_> = (0..ranks)
            .map(|rank| self.values(world, extents(rank).0 as usize * self.count))
            .collect();
        let all = (0..ranks).map(|rank| {
            let bias = self.values(world, self.count);
            let values = self.expected(&inputs, &bias, rank);
            let (passes, address) = self.passes(world, rank, &inputs[rank], values.len(), &bias);
            for mut work in passes {
                edit(rank, &mut work);
                world.queue(rank, Launch::Plan(Box::new(work)));
            }
            Expectation { address, values, label: format!("rank {rank} of {ranks}, {self:?}") }
        });
        all.collect()
    }

    /// The rank's descriptors, and the address of its output.
    pub fn passes(
        &self,
        world: &mut World,
        rank: usize,
        input: &[u32],
        outputs: usize,
        bias: &[u32],
    ) -> (Vec<Work>, u64) {
        let registered = rank < 32 && self.registered >> rank & 1 != 0;
        let access = if registered {
            Access::Registered { owner: rank }
        } else {
            Access::Private { owner: rank }
        };
        let mut allocate =
            |elements: usize| world.memory.allocate(access, vec![0xCD; 4 * elements]);
        let (from, to) = if self.in_place {
            let longest = input.len().max(outputs);
            let start = allocate(longest);
            let place =
                |length| start + if length < longest { 4 * (rank * length) as u64 } else { 0 };
            (place(input.len()), place(outputs))
        } else {
            (allocate(input.len()), allocate(outputs))
        };
        world.memory.bytes(from, 4 * input.len()).copy_from_slice(&bytes_of(input));
        let bias = if self.biased_output == Some(rank) {
            world.memory.bytes(to, 4 * bias.len()).copy_from_slice(&bytes_of(bias));
            to
        } else {
            world.memory.allocate(Access::Private { owner: rank }, bytes_of(bias))
        };
        let Self { operation, operator, .. } = *self;
        let data_type = if self.halves { DataType::Bf16 } else { DataType::U32 };
        let (root, count) = (self.root as u32, (4 * self.count / data_type.size()) as u64);
        let signature = Signature { sequence: 0, operation, data_type, operator, root, count };
        let call = Collective {
            epilogue: Epilogue { bias },
            scalar: scalar_of(rank).into(),
            row: self.row,
            ..Collective::new(signature, from, to)
        };
        let mut passes = world.plan(rank, &call);
        for work in &mut passes {
            let circle = world.agreed.circle(rank as u32).unwrap_or_default();
            let mut partners = (0..16).filter(|port| work.partners >> port & 1 != 0);
            let is_near = partners.all(|port| circle.contains(&work.links[port].rank));
            work.in_place.repeat &= u32::from(registered && is_near);
            work.offers.fill(Offer { input: from, output: to });
        }
        (passes, to)
    }

    fn expected(&self, inputs: &[Vec<u32>], bias: &[u32], rank: usize) -> Vec<u32> {
        let (ranks, count, is_root) = (inputs.len(), self.count, rank == self.root);
        let combine = |a: u32, b: u32| match self.operator {
            Operator::Max => a.max(b),
            _ if self.halves => sum_of_halves([a, b].into_iter()),
            _ => a.wrapping_add(b),
        };
        let reduce = |first_ranks: usize, start: usize| -> Vec<u32> {
            let element = |index: usize| {
                let factor =
                    |rank| if self.operator == Operator::PreMulSum { scalar_of(rank) } else { 1 };
                let terms =
                    (0..first_ranks).map(|rank| inputs[rank][index].wrapping_mul(factor(rank)));
                if self.halves {
                    return sum_of_halves(terms);
                }
                terms.fold(0, combine)
                    / if self.operator == Operator::Avg { ranks as u32 } else { 1 }
            };
            (start..start + count).map(element).collect()
        };
        let part = |from: usize| inputs[from][rank * count..][..count].to_vec();
        match self.operation {
            Operation::Reduce | Operation::Gather if !is_root => Vec::new(),
            // The executor leaves the norm to its caller.
            Operation::AllReduce | Operation::AllReduceNorm | Operation::Reduce => reduce(ranks, 0),
            Operation::AllReduceBias => {
                reduce(ranks, 0).iter().zip(bias).map(|(a, b)| combine(*a, *b)).collect()
            }
            Operation::ReduceScatter => reduce(ranks, rank * count),
            Operation::Scan => reduce(rank + 1, 0),
            Operation::ExclusiveScan => reduce(rank, 0),
            Operation::AllGather | Operation::Gather => inputs.concat(),
            Operation::Broadcast => inputs[self.root].clone(),
            Operation::AllToAll => (0..ranks).flat_map(part).collect(),
            Operation::Scatter => part(self.root),
            _ => Vec::new(),
        }
    }
}

/// Each pair passes up to `capacity` elements, which the receiver packs in rank order.
pub fn uneven_all_to_all(world: &mut World, capacity: usize) -> Vec<Expectation> {
    let ranks = world.size();
    let mut part = |_| {
        let count = world.random.below(capacity + 1);
        random_values(world, count)
    };
    let parts = Vec::from_iter((0..ranks).map(|_| Vec::from_iter((0..ranks).map(&mut part))));
    let queue = |owner: usize| {
        let received = Vec::from_iter(parts.iter().map(|from| from[owner].clone()));
        let chunk = |peer: usize| (peer + owner + 1) % ranks;
        let mut table = vec![[0; 8]; ranks];
        for peer in 0..ranks {
            let [input, output] = [&parts[owner], &received]
                .map(|list| [list[..peer].concat().len() as u32, 0, list[peer].len() as u32, 0]);
            table[chunk(peer)].copy_from_slice(&[input, output].concat());
        }
        let values = received.concat();
        let [input, address, extents] =
            [parts[owner].concat(), vec![0; values.len()], table.concat()]
                .map(|words| world.memory.allocate(Access::Private { owner }, bytes_of(&words)));
        let (operation, data_type, operator) = (Operation::AllToAll, DataType::U32, Operator::Sum);
        let count = capacity as u64;
        let signature = Signature { sequence: 0, operation, data_type, operator, root: 0, count };
        let call = Collective { extents, ..Collective::new(signature, input, address) };
        let mut work = Box::new(world.plan(owner, &call)[0]);
        work.links.iter_mut().for_each(|link| link.chunk = chunk(link.rank as usize) as u32);
        world.queue(owner, Launch::Plan(work));
        Expectation { address, values, label: format!("rank {owner} of {ranks}") }
    };
    (0..ranks).map(queue).collect()
}

/// One end of a message.
#[derive(Clone, Copy)]
pub struct End {
    pub peer: usize,
    pub direction: u32,
    pub address: u64,
    pub count: usize,
}

/// The buffers of a message: the sender's end, the receiver's, and what the receiver must get.
pub fn message(world: &mut World, from: usize, to: usize, count: usize) -> (End, End, Expectation) {
    let values = random_values(world, count);
    let input = world.memory.allocate(Access::Private { owner: from }, bytes_of(&values));
    let output = world.memory.allocate(Access::Private { owner: to }, vec![0xCD; 4 * count]);
    (
        End { peer: to, direction: ROUTE_SEND, address: input, count },
        End { peer: from, direction: ROUTE_RECEIVE, address: output, count },
        Expectation {
            address: output,
            values,
            label: format!("{count} elements from {from} to {to}"),
        },
    )
}

/// Queues these ends as one group.
pub fn queue_group(world: &mut World, rank: usize, ends: &[End]) {
    let mut ends = ends.to_vec();
    ends.sort_by_key(|end| (end.peer, end.direction));
    let (mut routes, mut transfers) = (Vec::new(), Vec::new());
    for route in ends.chunk_by(|a, b| (a.peer, a.direction) == (b.peer, b.direction)) {
        let first = transfers.len();
        for end in route {
            let mut transfer = world.agreed.transfer(
                [rank as u32, end.peer as u32],
                Operation::Send,
                DataType::U32,
                end.count as u64,
            );
            *(if end.direction == ROUTE_SEND {
                &mut transfer.input
            } else {
                &mut transfer.output
            }) = end.address;
            transfers.push(transfer);
        }
        routes.push(Route {
            link: world.link(rank, route[0].peer),
            direction: route[0].direction,
            first: first as u32,
            end: transfers.len() as u32,
            channels: transfers[first..].iter().map(|transfer| transfer.channels).max().unwrap(),
        });
    }
    world.queue(rank, Launch::Batch(routes, transfers));
}

/// Runs what is queued, and checks it.
pub fn run_and_check(world: &mut World, expectations: &[Expectation]) {
    world.run().unwrap();
    expectations.iter().for_each(|expectation| expectation.check(world));
}
