//! Ranks on several hosts, and more than 16 on one, get the bits of a fold in rank order.

use std::{thread, time::Duration};

use wccl::DataType::{Bf16, F8E4M3, F16, F32, I32};
use wccl::Operation::{self, *};
use wccl::Operator::{self, Avg, Max, PreMulSum, Sum};
use wccl::{Call, Communicator, Config, DataType, Device, Graph, Group, Result, Stream, UniqueId};
use wccl_conformance::{matrix::Values, oracle::Reduction, random::mix};

use crate::{Rank, in_threads};

/// Inputs repeat after this many elements, which spares the oracle.
const PERIOD: usize = 251;

#[derive(Clone, Copy, Debug)]
struct Case(Operation, DataType, Operator, usize);

const CASES: &[Case] = &[
    Case(AllReduce, F32, Sum, 3),
    Case(AllReduce, Bf16, Sum, 1030),
    Case(AllReduce, F16, PreMulSum, 77),
    Case(AllReduceBias, Bf16, Sum, 300),
    Case(AllReduce, F32, Sum, 300_001),
    Case(AllReduce, Bf16, PreMulSum, 200_003),
    Case(AllReduce, F8E4M3, Avg, 400_000),
    Case(AllReduceBias, F16, Sum, 280_000),
    Case(Reduce, Bf16, Max, 300_000),
    Case(ReduceScatter, F32, Sum, 40_001),
    Case(ReduceScatter, Bf16, Avg, 5),
    Case(AllGather, I32, Sum, 30_001),
    Case(AllGather, F16, Sum, 3),
    Case(Broadcast, I32, Sum, 100_001),
    Case(Scan, Bf16, Sum, 90_001),
    Case(ExclusiveScan, F8E4M3, Sum, 6003),
];

impl Case {
    /// Ranks past the last stand for the biases.
    fn value(self, rank: usize, index: usize) -> u64 {
        Values::Random.draw(self.1, self.2, mix(rank as u64, (index % PERIOD) as u64))
    }

    fn scalar(self, rank: usize) -> u64 {
        Values::Random.scalar(self.1, rank as u64)
    }

    fn bytes(self, start: usize, count: usize, element: impl Fn(usize) -> u64) -> Vec<u8> {
        let bytes = |index| element(index).to_le_bytes().into_iter().take(self.1.size());
        let period = Vec::from_iter((start..start + PERIOD).flat_map(bytes));
        period.into_iter().cycle().take(count * self.1.size()).collect()
    }

    fn expected(self, rank: usize, size: usize, root: usize) -> Vec<u8> {
        let Self(operation, data_type, operator, count) = self;
        let copy = |from| self.bytes(0, count, |index| self.value(from, index));
        let fold = |ranks: usize, start| {
            let scalars = &Vec::from_iter((0..ranks).map(|rank| self.scalar(rank)));
            self.bytes(start, count, |index| {
                let values = &Vec::from_iter((0..ranks).map(|rank| self.value(rank, index)));
                let bias = (operation == AllReduceBias).then(|| self.value(size + rank, index));
                Reduction { data_type, operator, values, scalars, bias }.in_rank_order()
            })
        };
        match operation {
            AllGather => (0..size).flat_map(copy).collect(),
            Broadcast => copy(root),
            Reduce if rank != root => Vec::new(),
            ReduceScatter => fold(size, rank * count),
            Scan => fold(rank + 1, 0),
            ExclusiveScan => fold(rank, 0),
            _ => fold(size, 0),
        }
    }

    /// On a GPU it runs a second time, from a graph.
    fn check(self, rank: &Rank, registers: bool, meet: &dyn Fn()) -> Result<()> {
        let Self(operation, data_type, operator, count) = self;
        let (own, size) = (rank.comm.rank(), rank.comm.size());
        let root = size / 2;
        let inputs = count * operation.extents(size as u32, own == root).0 as usize;
        let input = rank.buffer(self.bytes(0, inputs, |index| self.value(own, index)));
        let bias = rank.buffer(self.bytes(0, count, |index| self.value(size + own, index)));
        let expected = self.expected(own, size, root);
        let outputs = [(); 2].map(|()| rank.buffer(vec![0u8; expected.len()]));
        let registered = [&input, &outputs[0]].into_iter().filter(|_| registers);
        let _registrations = Vec::from_iter(registered.map(|it| rank.comm.register(it).unwrap()));
        meet();
        let call = |output: usize| {
            let call = Call::new(operation, data_type, count).operator(operator).root(root);
            let call = call.input(input.as_ptr().cast()).bias(bias.as_ptr().cast());
            let call = call.output(outputs[output].as_ptr().cast());
            let call = if operator == PreMulSum { call.scalar(self.scalar(own)) } else { call };
            // SAFETY: the buffers have the call's lengths, and outlive it.
            unsafe { rank.queue().call(&call) }
        };
        call(0)?;
        let graph =
            (!rank.comm.device().is_cpu()).then(|| Graph::capture(&rank.stream, || call(1)));
        match &graph.transpose()? {
            Some(graph) => {
                // SAFETY: its buffers outlive the replay.
                unsafe { graph.replay(&rank.stream) }?;
                rank.stream.synchronize()?;
            }
            None => call(1)?,
        }
        assert!(outputs.iter().all(|it| rank.read(it) == expected), "{self:?} among {size}");
        meet();
        Ok(())
    }
}

/// Hosts of these sizes, with these ranks on the device and the others on the CPU.
pub fn on_hosts(device: &Device, sizes: &[usize], on_device: &[usize]) -> Vec<Rank> {
    on_hosts_with(device, sizes, on_device, &Config::default())
}

pub fn on_hosts_with(
    device: &Device,
    sizes: &[usize],
    on_device: &[usize],
    config: &Config,
) -> Vec<Rank> {
    let hosts = Vec::from_iter(sizes.iter().enumerate().flat_map(|(host, &n)| vec![host; n]));
    let (id, cpu) = (UniqueId::new().unwrap(), Device::cpu());
    let join = |rank: usize| {
        let mut config = config.clone();
        config.timeout = Some(Duration::from_secs(120));
        config.host_label = Some(hosts[rank].to_string());
        let device = if on_device.contains(&rank) { device } else { &cpu };
        Communicator::join(&id, rank, hosts.len(), device, &config).unwrap()
    };
    let comms: Vec<_> = thread::scope(|scope| {
        let threads = Vec::from_iter((0..hosts.len()).map(|rank| scope.spawn(move || join(rank))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    comms
        .into_iter()
        .map(|comm| Rank { stream: Stream::new(comm.device()).unwrap(), comm })
        .collect()
}

fn every_case(ranks: Vec<Rank>) {
    in_threads(ranks, |rank, meet| CASES.iter().try_for_each(|it| it.check(rank, false, meet)));
}

pub fn hosts_with_registered_buffers_give_the_oracles_bits(device: &Device) {
    let cases = [
        Case(AllReduce, Bf16, Sum, 900_001),
        Case(AllReduce, F32, Avg, 400_000),
        Case(Reduce, F16, Sum, 800_000),
        Case(ReduceScatter, F32, Sum, 200_001),
    ];
    let ranks = on_hosts(device, &[2, 2, 2], &[0, 1, 2, 3]);
    in_threads(ranks, |rank, meet| cases.iter().try_for_each(|it| it.check(rank, true, meet)));
}

pub fn equal_hosts_give_the_oracles_bits(device: &Device) {
    every_case(on_hosts(device, &[3, 3], &[0, 2, 3]));
}

pub fn unequal_hosts_past_16_ranks_give_the_oracles_bits(device: &Device) {
    every_case(on_hosts(device, &[5, 8, 4], &[0, 5, 12]));
}

pub fn one_host_past_16_ranks_gives_the_oracles_bits(device: &Device) {
    every_case(on_hosts(device, &[17], &[1, 2, 16]));
}

pub fn a_group_sends_within_its_host_and_beyond(device: &Device) {
    in_threads(on_hosts(device, &[1, 2, 1], &[0, 1, 2]), |rank, meet| {
        let own = rank.comm.rank();
        let message =
            |from: usize, to: usize, count| (0..count).map(move |at| at + (4 * from + to) as u32);
        for (count, peers) in [(9, 0..4), (200_003, 0..4), (9, 1..3), (70_000, 1..3)] {
            let peers = Vec::from_iter(peers.clone().filter(|_| peers.contains(&own)));
            let sent = Vec::from_iter(peers.iter().map(|&to| rank.buffer(message(own, to, count))));
            let mut received =
                Vec::from_iter(peers.iter().map(|_| rank.buffer((0..count).map(|_| 0u32))));
            meet();
            let mut group = Group::new();
            for ((&peer, sent), received) in peers.iter().zip(&sent).zip(&mut received) {
                group.on(&rank.comm, &rank.stream).send(sent, peer)?;
                group.on(&rank.comm, &rank.stream).recv(received, peer)?;
            }
            group.run()?;
            drop(group);
            for (&from, buffer) in peers.iter().zip(&received) {
                assert!(rank.read(buffer).into_iter().eq(message(from, own, count)), "from {from}");
            }
            meet();
        }
        Ok(())
    });
}
