//! One rank's part in a call of each kind, judged by the oracle.

use std::time::Duration;

use wccl::DataType::{Bf16, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F16, F32, F64, I32, U8};
use wccl::Operation::{self, *};
use wccl::Operator::{Avg, Max, Sum};
use wccl::{Buffer, Call, Communicator, Config, DataType, Graph, Group, Operator, Result, Stream};
use wccl_conformance::matrix::Values;
use wccl_conformance::oracle::Reduction;
use wccl_conformance::random::mix;

/// The count is for each rank's part. They cover both protocols, every kernel and ragged ends.
const CASES: &[(Operation, DataType, Operator, usize)] = &[
    (AllReduce, F32, Sum, 2),
    (AllReduce, F32, Sum, 150_001),
    (AllReduce, Bf16, Sum, 1024),
    (AllReduce, Bf16, Sum, 70_003),
    (AllReduce, F16, Sum, 5003),
    (AllReduce, F64, Avg, 1201),
    (AllReduceBias, Bf16, Sum, 40_009),
    (AllReduceBias, F8E4M3, Sum, 1031),
    (AllReduceBias, F8E5M2, Sum, 67),
    (AllReduceBias, F8E4M3Fnuz, Sum, 33),
    (AllReduceBias, F8E5M2Fnuz, Max, 1031),
    (ReduceScatter, I32, Max, 3001),
    (AllGather, U8, Sum, 70_001),
    (Broadcast, F32, Sum, 31),
    (AllToAll, F16, Sum, 2003),
    (Send, I32, Sum, 40_009),
];
const MOST_BYTES: usize = 1 << 20;

/// With a time limit, so that a deadlock fails its test.
pub fn config() -> Config {
    let mut config = Config::default();
    config.timeout = Some(Duration::from_secs(60));
    config
}

struct Case {
    operation: Operation,
    data_type: DataType,
    operator: Operator,
    count: usize,
    rank: usize,
    size: usize,
}

impl Case {
    /// Seeds `size` and up stand for the ranks' biases.
    fn value(&self, seed: usize, index: usize) -> u64 {
        Values::Random.draw(self.data_type, self.operator, mix(seed as u64, index as u64))
    }

    fn reduced(&self, index: usize) -> u64 {
        let values = Vec::from_iter((0..self.size).map(|rank| self.value(rank, index)));
        let has_bias = self.operation == AllReduceBias;
        let bias = has_bias.then(|| self.value(self.size + self.rank, index));
        let Self { data_type, operator, .. } = *self;
        Reduction { data_type, operator, values: &values, scalars: &[], bias }.in_rank_order()
    }

    fn expected(&self, index: usize) -> u64 {
        let Self { count, rank, size, .. } = *self;
        match self.operation {
            ReduceScatter => self.reduced(rank * count + index),
            AllGather => self.value(index / count, index % count),
            AllToAll => self.value(index / count, rank * count + index % count),
            Broadcast => self.value(0, index),
            Send => self.value((rank + size - 1) % size, index),
            _ => self.reduced(index),
        }
    }

    /// The bytes of `count` elements, or of as many for each rank in the `wide` operations.
    fn bytes(&self, wide: &[Operation], element: impl Fn(usize) -> u64) -> Vec<u8> {
        let count = self.count * if wide.contains(&self.operation) { self.size } else { 1 };
        let bytes = |index| element(index).to_le_bytes().into_iter().take(self.data_type.size());
        (0..count).flat_map(bytes).collect()
    }
}

/// What a rank allocates, before any kernel spins.
pub struct Workload {
    pub comm: Communicator,
    stream: Stream,
    buffers: [Buffer<u8>; 3],
}

impl Workload {
    pub fn new(comm: Communicator) -> Self {
        let buffers = [(); 3].map(|()| Buffer::zeroed(comm.device(), MOST_BYTES).unwrap());
        Self { stream: Stream::new(comm.device()).unwrap(), buffers, comm }
    }

    /// Runs every case. GPU ranks make every other call by replaying a graph.
    pub fn run(&mut self) -> Result<()> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        for (number, &(operation, data_type, operator, count)) in CASES.iter().enumerate() {
            let case = Case { operation, data_type, operator, count, rank, size };
            for (buffer, seed) in self.buffers.iter_mut().zip([rank, size + rank]) {
                let bytes = case.bytes(&[ReduceScatter, AllToAll], |index| case.value(seed, index));
                buffer.slice_mut(..bytes.len()).copy_from(&bytes)?;
            }
            let in_graph = number % 2 == 1 && !self.comm.device().is_cpu();
            let graph = in_graph.then(|| Graph::capture(&self.stream, || self.call(&case)));
            match graph.transpose()? {
                Some(graph) => {
                    // SAFETY: the buffers and the communicator outlive the replay.
                    unsafe { graph.replay(&self.stream) }.and(self.stream.synchronize())?
                }
                None => self.call(&case)?,
            }
            self.comm.synchronize()?;
            let expected = case.bytes(&[AllGather, AllToAll], |index| case.expected(index));
            let output = self.buffers[2].slice(..expected.len()).to_vec()?;
            let wrong = output.iter().zip(&expected).position(|(got, wanted)| got != wanted);
            assert_eq!(wrong, None, "rank {rank}, {operation} of {count} {data_type}");
        }
        Ok(())
    }

    /// Also runs them in registered buffers, which peers may then use in place.
    pub fn run_registered(
        &mut self,
        allocate: fn(&wccl::Device, usize) -> Result<Buffer<u8>>,
    ) -> Result<()> {
        let mut registrations = Vec::new();
        for buffer in &mut self.buffers {
            *buffer = allocate(self.comm.device(), MOST_BYTES)?;
            registrations.push(self.comm.register(buffer)?);
        }
        self.run()
    }

    fn call(&self, case: &Case) -> Result<()> {
        let [input, bias, output] = self.buffers.each_ref().map(|buffer| buffer.as_ptr().cast());
        let call = |operation| {
            let call = Call::new(operation, case.data_type, case.count).operator(case.operator);
            call.input(input).output(output).bias(bias).root(0)
        };
        let calls = match case.operation {
            Send => vec![
                call(Send).peer((case.rank + 1) % case.size),
                call(Recv).peer((case.rank + case.size - 1) % case.size),
            ],
            operation => vec![call(operation)],
        };
        let mut group = Group::new();
        for call in &calls {
            // SAFETY: the buffers are large enough for every case, and outlive the call.
            unsafe { group.on(&self.comm, &self.stream).call(call) }?;
        }
        group.run()
    }
}

/// Runs the workload with a thread for each rank.
pub fn run_in_threads(comms: Vec<Communicator>) {
    let mut workloads = Vec::from_iter(comms.into_iter().map(Workload::new));
    std::thread::scope(|scope| {
        for workload in &mut workloads {
            scope.spawn(|| workload.run().unwrap());
        }
    });
}
