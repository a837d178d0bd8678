//! Reductions chosen to reach as much of the kernels as they can in a few seconds.
//!
//! The matrix crosses what a user can vary. This follows what the kernels branch on: the kernel for
//! each type and number of ranks, lines or vectors, a bias, tracing, late peers and failure.

use std::{env, fs, iter::repeat, process, ptr, thread, time::Duration};

use wccl::DataType::{self, Bf16, F16, F32, I32};
use wccl::Operation::{self, AllGather, AllReduce, AllReduceBias, AllReduceNorm, Reduce};
use wccl::Operator::{self, PreMulSum, Sum};
use wccl::{Backend, Buffer, Call, Communicator, Device, Stream, UniqueId};
use wccl_conformance::matrix::Values;
use wccl_conformance::oracle::{Format, Norm, Reduction};
use wccl_conformance::random::mix;

use crate::workload::config;

pub const GPUS: usize = 9;
/// A type for each family of kernels.
const FAMILIES: [DataType; 4] = [F32, F16, Bf16, I32];
const MOST_BYTES: usize = 2 << 20;
/// Inputs repeat after this many elements, which spares the oracle.
const PERIOD: usize = 509;
/// Long enough for a waiting wave to report itself, if the machine is not too busy.
pub const LATENESS: Duration = Duration::from_millis(60);

#[derive(Clone, Copy, Debug)]
struct Case {
    operation: Operation,
    data_type: DataType,
    operator: Operator,
    values: Values,
    bytes: usize,
}

fn sum(operation: Operation, data_type: DataType, bytes: usize) -> Case {
    Case { operation, data_type, operator: Sum, values: Values::Random, bytes }
}

fn codes(bytes: &[u8], size: usize) -> Vec<u64> {
    let code = |bytes: &[u8]| bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte));
    bytes.chunks(size).map(code).collect()
}

impl Case {
    /// Buffer 0 is the input and 1 the bias.
    fn value(&self, rank: usize, buffer: usize, index: usize) -> u64 {
        let key = mix((2 * rank + buffer + 64 * self.bytes) as u64, index as u64);
        self.values.draw(self.data_type, self.operator, key)
    }

    fn scalar(&self, rank: usize) -> u64 {
        self.values.scalar(self.data_type, rank as u64)
    }

    fn repeated(&self, element: impl Fn(usize) -> u64) -> Vec<u8> {
        let bytes = |index| element(index).to_le_bytes().into_iter().take(self.data_type.size());
        let period = Vec::from_iter((0..PERIOD).flat_map(bytes).take(self.bytes));
        let mut bytes = period.repeat(self.bytes.div_ceil(period.len()));
        bytes.truncate(self.bytes);
        bytes
    }

    fn expected(&self, rank: usize, ranks: usize) -> Vec<u8> {
        if self.operation == AllGather {
            let part = |from| self.repeated(|index| self.value(from, 0, index));
            return (0..ranks).flat_map(part).collect();
        }
        let scalars = &Vec::from_iter((0..ranks).map(|rank| self.scalar(rank)));
        let Self { data_type, operator, .. } = *self;
        self.repeated(|index| {
            let values = &Vec::from_iter((0..ranks).map(|rank| self.value(rank, 0, index)));
            let bias = (self.operation == AllReduceBias).then(|| self.value(rank, 1, index));
            Reduction { data_type, operator, values, scalars, bias }.in_rank_order()
        })
    }

    fn agree(&self, got: &[u8], wanted: &[u8]) -> bool {
        let (size, format) = (self.data_type.size(), Format::of(self.data_type));
        let is_nan = |code| format.is_some_and(|format| format.decode(code).is_nan());
        let mut pairs = codes(got, size).into_iter().zip(codes(wanted, size));
        pairs.all(|(x, y)| x == y || is_nan(x) && is_nan(y))
    }
}

struct Member {
    comm: Communicator,
    stream: Stream,
    /// Input, bias and output.
    buffers: [Buffer<u8>; 3],
}

impl Member {
    fn fill(&mut self, case: &Case) {
        for buffer in 0..1 + usize::from(case.operation == AllReduceBias) {
            let bytes = case.repeated(|index| case.value(self.comm.rank(), buffer, index));
            self.buffers[buffer].slice_mut(..case.bytes).copy_from(&bytes).unwrap();
        }
    }

    fn call(&self, case: &Case) -> wccl::Result<()> {
        let [input, bias, output] = self.buffers.each_ref().map(|buffer| buffer.as_ptr().cast());
        let call = Call::new(case.operation, case.data_type, case.bytes / case.data_type.size());
        let mut call = call.operator(case.operator).input(input).output(output).bias(bias).root(0);
        if case.operator == PreMulSum {
            call = call.scalar(case.scalar(self.comm.rank()));
        }
        // SAFETY: the buffers are large enough for every case, and outlive the call.
        unsafe { self.comm.on(&self.stream).call(&call) }
    }

    fn output(&self, bytes: usize) -> Vec<u8> {
        self.buffers[2].slice(..bytes).to_vec().unwrap()
    }
}

/// A communicator's ranks, each on a GPU of its own.
pub fn on_gpus(ranks: usize, settings: &[(&str, &str)]) -> Vec<Communicator> {
    let mut config = config();
    settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
    let gpus = Vec::from_iter((0..ranks).map(|gpu| Device::open(Backend::Hip, gpu).unwrap()));
    Communicator::local(&gpus, &config).unwrap()
}

/// Ranks that are all called from one thread.
struct Team(Vec<Member>);

impl Team {
    fn new(ranks: usize, settings: &[(&str, &str)]) -> Self {
        Self::of(on_gpus(ranks, &[&[("blocks", "1"), ("threads", "128")], settings].concat()))
    }

    /// Two hosts of three.
    fn on_hosts() -> Self {
        let id = &UniqueId::new().unwrap();
        let join = |rank: usize| {
            let mut config = config();
            (config.blocks, config.threads) = (Some(1), Some(128));
            config.host_label = Some((rank / 3).to_string());
            let gpu = Device::open(Backend::Hip, rank).unwrap();
            Communicator::join(id, rank, 6, &gpu, &config).unwrap()
        };
        Self::of(thread::scope(|scope| {
            let threads = Vec::from_iter((0..6).map(|rank| scope.spawn(move || join(rank))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        }))
    }

    fn of(comms: Vec<Communicator>) -> Self {
        let member = |comm: Communicator| Member {
            stream: Stream::new(comm.device()).unwrap(),
            buffers: [(); 3].map(|()| Buffer::shareable(comm.device(), MOST_BYTES).unwrap()),
            comm,
        };
        Self(comms.into_iter().map(member).collect())
    }

    fn check(&mut self, case: Case) {
        self.check_late(case, 1, Duration::ZERO);
    }

    /// Every rank makes the call so many times, and rank 0 last.
    fn check_late(&mut self, case: Case, times: usize, lateness: Duration) {
        let ranks = self.0.len();
        self.0.iter_mut().for_each(|member| member.fill(&case));
        for member in self.0.iter().rev() {
            if member.comm.rank() == 0 {
                thread::sleep(lateness);
            }
            (0..times).for_each(|_| member.call(&case).unwrap());
        }
        self.0.iter().for_each(|member| member.comm.synchronize().unwrap());
        let receivers = if case.operation == Reduce { 1 } else { ranks };
        for (rank, member) in self.0.iter().enumerate().take(receivers) {
            let wanted = case.expected(rank, ranks);
            let got = member.output(wanted.len());
            assert!(got == wanted || case.agree(&got, &wanted), "rank {rank} of {ranks}: {case:?}");
        }
    }

    fn with_and_without_bias(&mut self, types: &[DataType], bytes: usize) {
        for &data_type in types {
            [AllReduce, AllReduceBias]
                .into_iter()
                .for_each(|it| self.check(sum(it, data_type, bytes)));
        }
    }

    /// With ordinary values and with special ones by turns, so that every type gets both.
    fn every_type_and_operator(&mut self, operation: Operation, bytes: usize) {
        for &data_type in DataType::ALL {
            for (turn, &operator) in Operator::ALL.iter().enumerate() {
                let values = [Values::Special, Values::Random][turn % 2];
                self.check(Case { operation, data_type, operator, values, bytes });
            }
        }
    }

    /// The rank's first row of input is its weight, and its bias the residual. Scales end the output.
    fn norm(&mut self, data_type: DataType, [rows, width]: [usize; 2], quantises: bool) {
        const SCALES: usize = MOST_BYTES - 4096;
        let (ranks, size) = (self.0.len(), data_type.size());
        let case = sum(AllReduce, data_type, rows * width * size);
        self.0
            .iter_mut()
            .for_each(|member| member.fill(&Case { operation: AllReduceBias, ..case }));
        for member in &self.0 {
            let [input, residual, output] = member.buffers.each_ref().map(Buffer::as_ptr);
            let scales = if quantises { output.wrapping_add(SCALES) } else { ptr::null_mut() };
            let call = Call::new(AllReduceNorm, data_type, rows * width).input(input.cast());
            let call = call.norm(input.cast(), width, 1e-5, 1.0).residual(residual.cast());
            let call = call.output(output.cast()).scales(scales.cast());
            // SAFETY: the buffers are large enough for every case, and outlive the call.
            unsafe { member.comm.on(&member.stream).call(&call) }.unwrap();
        }
        self.0.iter().for_each(|member| member.comm.synchronize().unwrap());
        let sums = codes(&case.expected(0, ranks), size);
        for (rank, member) in self.0.iter().enumerate() {
            let given = |buffer| codes(&case.repeated(|at| case.value(rank, buffer, at)), size);
            let (format, weight) = (Format::of(data_type).unwrap(), &given(0)[..width]);
            let norm = Norm { format, weight, epsilon: 1e-5, weight_offset: 1.0 };
            let fp8 = Format::of(member.comm.device().fp8()).unwrap();
            let finish = |row: Vec<u64>| if quantises { norm.quantise(&row, fp8).1 } else { row };
            let added = norm.add(&sums, &given(1));
            let wanted =
                Vec::from_iter(added.chunks(width).flat_map(|row| finish(norm.apply(row))));
            let size = if quantises { 1 } else { size };
            let got = codes(&member.output(rows * width * size), size);
            assert!(
                got == wanted,
                "rank {rank} of {ranks}: {rows} x {width} {data_type}, {quantises}"
            );
        }
    }

    fn norms(&mut self, shapes: &[[usize; 2]]) {
        for (data_type, &shape) in FAMILIES[..3].iter().flat_map(|&it| repeat(it).zip(shapes)) {
            [false, true].into_iter().for_each(|quantises| self.norm(data_type, shape, quantises));
        }
    }

    /// Rank 0 calls with another count, and every rank's output is filled with ones.
    fn mismatch(self, case: Case) {
        for (rank, member) in self.0.iter().enumerate() {
            _ = member.call(&Case { bytes: case.bytes + 8 * usize::from(rank == 0), ..case });
        }
        assert!(self.0.iter().all(|member| member.comm.synchronize().is_err()), "{case:?}");
        self.0[0].stream.synchronize().unwrap();
        assert!(self.0[0].output(case.bytes).iter().all(|&byte| byte == 0xFF), "{case:?}");
    }
}

const TWO_SHOT: (&str, &str) = ("algo", "twoshot");
pub const DIRECT: (&str, &str) = ("transport", "p2p");
/// Through host memory, calls use vectors from a smaller size.
const HOSTED: (&str, &str) = ("transport", "shm");

fn short_calls(ranks: usize) {
    let mut team = Team::new(ranks, &[DIRECT]);
    for bytes in [256, 512, 4000, 4004, 9000] {
        team.with_and_without_bias(&FAMILIES, bytes);
    }
    team.every_type_and_operator(AllReduce, 520);
    team.norms(&[[1, 128], [1, 1032], [1, 4096]]);
    for bytes in [256, 4000, 4004] {
        team.check_late(sum(AllGather, I32, bytes), 3, LATENESS);
    }
    // Two warps then have tiles of two rows.
    team.with_and_without_bias(&FAMILIES[..3], 1000);
    for data_type in FAMILIES {
        team.check_late(sum(AllReduce, data_type, 256), 1, LATENESS);
        team.check_late(sum(Reduce, data_type, 256), 3, LATENESS);
        team.check_late(sum(AllReduce, data_type, 9000), 1, LATENESS);
    }

    let file = env::temp_dir().join(format!("wccl-tour-{}.json", process::id()));
    let traced = ("trace_file", file.to_str().unwrap());
    let mut team = Team::new(ranks, &[DIRECT, TWO_SHOT, traced]);
    for bytes in [4000 * ranks, 4004 * ranks, 9000 * ranks] {
        team.with_and_without_bias(&FAMILIES, bytes);
    }
    team.norms(&[[1, 256], [3, 1024]]);
    team.check(sum(AllGather, I32, 4000));
    drop(team);
    _ = fs::remove_file(file);

    for data_type in FAMILIES {
        Team::new(ranks, &[DIRECT]).mismatch(sum(AllReduce, data_type, 256));
    }
    Team::new(ranks, &[DIRECT]).mismatch(sum(AllGather, I32, 256));
}

fn in_place(ranks: usize) {
    let mut team = Team::new(ranks, &[DIRECT, TWO_SHOT]);
    let buffers = |member: &Member| member.buffers.each_ref().map(|it| member.comm.register(it));
    let _held = Vec::from_iter(team.0.iter().flat_map(buffers).map(Result::unwrap));
    team.with_and_without_bias(&FAMILIES[..3], 140 << 10);
    if ranks == 2 {
        team.norms(&[[3, 1031], [4, 20_000]]);
        // A ragged sum is not quick, and all but the plain sums work in place only when longer.
        team.with_and_without_bias(&FAMILIES[..3], (140 << 10) + 4);
        team.check(sum(AllReduceBias, F32, 1600 << 10));
        team.check_late(sum(AllGather, I32, 800 << 10), 1, LATENESS);
        for (data_type, kib) in FAMILIES.into_iter().zip([140, 140, 140, 1600]) {
            team.check_late(sum(AllReduce, data_type, kib << 10), 1, LATENESS);
        }
    }
}

pub fn run() {
    for ranks in [2, 4, 8] {
        short_calls(ranks);
        in_place(ranks);
    }
    // Sums are unrolled for up to 2, 4, 8 and 16 inputs, of which a bias is one.
    for ranks in [2, 3, 7, GPUS] {
        Team::new(ranks, &[HOSTED]).with_and_without_bias(&FAMILIES[..3], 40_004);
    }
    // Only an average over a number that is no power of two divides.
    for ranks in [2, 3] {
        let mut team = Team::new(ranks, &[HOSTED]);
        team.every_type_and_operator(AllReduceBias, 34_008 / (ranks - 1) / 8 * 8);
    }
    Team::new(2, &[HOSTED]).norms(&[[3, 8192], [1, 20_000], [1, 20_001]]);
    // Folds pass from host to host unrounded.
    let mut team = Team::on_hosts();
    for &data_type in DataType::ALL.iter().filter(|it| it.is_float() && it.size() < 4) {
        team.check(sum(AllReduce, data_type, 20_008));
    }
    team.check(sum(AllReduceBias, F32, 600_000));
    drop(team);
    for ranks in [3, 7] {
        Team::new(ranks, &[DIRECT]).every_type_and_operator(AllReduce, 264);
    }
    for data_type in FAMILIES {
        Team::new(2, &[HOSTED]).mismatch(sum(AllReduce, data_type, 40_000));
    }
    Team::new(2, &[HOSTED]).mismatch(sum(AllGather, I32, 40_000));
}
