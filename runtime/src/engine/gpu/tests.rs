//! What the kernels do that no call's result shows, or that no public call asks of them.

use std::{thread, time::Duration};

use wccl_core::{
    descriptor::{Extent, FIRST_MARK, MARK_QUICK},
    plan::Collective,
    status::StatusView,
};

use super::*;
use crate::{
    Algorithm, Buffer, Call, Communicator, Config, DataType, Experts, Operation, Operator, Parts,
    Role,
    engine::{Engine, agenda::Launch},
    gpu::tests::gpu_tests,
    sync::lock,
};

const SLOTS: usize = 1 << 19;

struct Rank {
    comm: Communicator,
    stream: Stream,
    input: Buffer<f32>,
    output: Buffer<f32>,
}

fn value(rank: usize, index: usize) -> f32 {
    (index % 1009 + 2000 * rank) as f32
}

fn ranks(device: &Device, size: usize, algorithm: Option<Algorithm>) -> Vec<Rank> {
    let config = Config { timeout: Some(Duration::from_secs(60)), algorithm, ..Config::default() };
    let rank = |comm: Communicator| {
        let [mut input, output] = [(); 2].map(|()| Buffer::shareable(device, SLOTS).unwrap());
        let values = Vec::from_iter((0..SLOTS).map(|index| value(comm.rank(), index)));
        input.slice_mut(..).copy_from(&values).unwrap();
        Rank { comm, stream: Stream::new(device).unwrap(), input, output }
    };
    Communicator::local(&vec![device.clone(); size], &config)
        .unwrap()
        .into_iter()
        .map(rank)
        .collect()
}

impl Rank {
    fn with_engine<T>(&self, body: impl FnOnce(&mut GpuEngine) -> T) -> T {
        let Engine::Gpu(engine) = self.comm.engine() else { panic!("not on a GPU") };
        body(lock(engine).as_mut().unwrap())
    }

    fn call(&self, call: Call) {
        let call = call.input(self.input.as_ptr().cast()).output(self.output.as_ptr().cast());
        // SAFETY: the buffers are long enough for every call here, and outlive it.
        unsafe { self.comm.on(&self.stream).call(&call) }.unwrap();
    }

    /// Whether the first worker ended the last call in its quick attempt.
    fn was_quick(&self) -> bool {
        let marks = self.with_engine(|engine| engine.executor.dispatcher.marks.address());
        let mut mark = 0u32;
        // SAFETY: one word of the marks, into a local.
        unsafe {
            self.comm.device().copy(&raw mut mark as u64, marks + 4 * u64::from(FIRST_MARK), 4)
        }
        .unwrap();
        mark == MARK_QUICK
    }

    fn collective(&self, operation: Operation, count: usize) -> Collective {
        let (data_type, operator, count) = (DataType::F32, Operator::Sum, count as u64);
        let signature = Signature { sequence: 0, operation, data_type, operator, root: 0, count };
        Collective::new(signature, self.input.as_ptr() as u64, self.output.as_ptr() as u64)
    }

    fn launch(&self, call: Collective) {
        self.launch_with(call, &[]);
    }

    fn launch_with(&self, call: Collective, extents: &[Extents]) {
        self.with_engine(|GpuEngine { descriptors, executor, agenda }| {
            let stream = self.stream.as_raw() as usize;
            agenda.clear();
            agenda.extents.extend(extents);
            agenda.launches.push(Launch { stream, turn: 0, content: Content::Plan(call) });
            // SAFETY: the rank's own stream and buffers, and each test waits for its launches.
            unsafe { executor.launch(descriptors, agenda, 0) }.unwrap();
        });
    }

    fn results(&self, count: usize) -> Vec<f32> {
        self.comm.synchronize().unwrap();
        self.output.slice(..count).to_vec().unwrap()
    }
}

/// Rank 0 comes last, so its attempt finds the others there, unless the machine holds them up.
fn completes_quickly(ranks: &[Rank], call: impl Fn(usize) -> Call<'static>) -> bool {
    (0..50).any(|_| {
        ranks[1..].iter().for_each(|rank| rank.call(call(rank.comm.rank())));
        thread::sleep(Duration::from_millis(20));
        ranks[0].call(call(0));
        ranks.iter().for_each(|rank| rank.comm.synchronize().unwrap());
        ranks[0].was_quick()
    })
}

fn sums(ranks: usize, start: usize, count: usize) -> Vec<f32> {
    (start..start + count).map(|index| (0..ranks).map(|rank| value(rank, index)).sum()).collect()
}

gpu_tests! {
    fn quick_sums_complete(device) {
        for size in [2, 3] {
            let ranks = ranks(device, size, None);
            for data_type in [DataType::I32, DataType::Bf16, DataType::F16, DataType::F32] {
                let sum = |_| Call::new(Operation::AllReduce, data_type, 32);
                assert!(completes_quickly(&ranks, sum), "{data_type} among {size}");
            }
            assert_eq!(ranks[0].results(32), sums(size, 0, 32));
            let sum = |_| Call::new(Operation::AllReduce, DataType::F32, 32).scalar(0);
            ranks.iter().for_each(|rank| rank.call(sum(0)));
            ranks[0].comm.synchronize().unwrap();
            assert!(!ranks[0].was_quick(), "a premultiplied sum has no quick attempt");
        }
    }

    fn quick_transfers_complete(device) {
        let ranks = ranks(device, 2, None);
        for operations in [[Operation::Recv, Operation::Send], [Operation::Send, Operation::Recv]] {
            let end = |rank: usize| Call::new(operations[rank], DataType::F32, 32).peer(1 - rank);
            assert!(completes_quickly(&ranks, end), "{}", operations[0]);
        }
        assert_eq!(ranks[0].results(32), Vec::from_iter((0..32).map(|index| value(1, index))));
    }

    fn quick_sums_in_place_complete(device) {
        const COUNT: usize = 32 << 10;
        let ranks = ranks(device, 2, Some(Algorithm::TwoShot));
        let buffers = ranks.iter().flat_map(|it| [&it.input, &it.output].map(|to| it.comm.register(to)));
        let _held = Vec::from_iter(buffers.map(Result::unwrap));
        assert!(completes_quickly(&ranks, |_| Call::new(Operation::AllReduce, DataType::F32, COUNT)));
        assert_eq!(ranks[0].results(COUNT), sums(2, 0, COUNT));
    }

    fn quick_pulls_complete(device) {
        const COUNT: usize = 128 << 10;
        let ranks = ranks(device, 2, None);
        let _held = Vec::from_iter(ranks.iter().map(|it| it.comm.register(&it.input).unwrap()));
        assert!(completes_quickly(&ranks, |_| Call::new(Operation::AllReduce, DataType::F32, COUNT)));
        assert_eq!(ranks[0].results(COUNT), sums(2, 0, COUNT));
    }

    fn quick_norms_complete(device) {
        let (ranks, weight) = (ranks(device, 2, None), Buffer::<f32>::zeroed(device, 64).unwrap());
        let call = Call::new(Operation::AllReduceNorm, DataType::F32, 64);
        assert!(completes_quickly(&ranks, |_| call.norm(weight.as_ptr().cast(), 64, 1.0, 0.0)));
    }

    fn quick_dispatches_and_combines_complete(device) {
        for size in [2, 3] {
            let ranks = ranks(device, size, None);
            let zeros = |_| [(); 4].map(|()| Buffer::<i32>::zeroed(device, 16).unwrap());
            let tables = Vec::from_iter((0..size).map(zeros));
            for (operation, roles) in [(Operation::Dispatch, 4), (Operation::Combine, 2)] {
                let call = |rank: usize| {
                    let experts = Experts { count: size, top_k: 2, capacity: 1 };
                    let bare = Call::new(operation, DataType::F32, 32).routing(experts, 32, 0);
                    let named = [Role::Ids, Role::Handle, Role::ReceivedIds, Role::Counts];
                    let buffers = named.into_iter().zip(&tables[rank]).take(roles);
                    buffers.fold(bare, |call, (role, it)| call.buffer_at(role, it.as_ptr().cast()))
                };
                assert!(completes_quickly(&ranks, call), "{operation} among {size}");
            }
        }
    }

    // Or peers would hear of a mismatch.
    fn a_call_behind_a_failed_one_leaves_the_journal_alone(device) {
        let handle = Buffer::<i32>::zeroed(device, 4).unwrap();
        let gather = |count| Call::new(Operation::AllGather, DataType::F32, count);
        let combine = Call::new(Operation::Combine, DataType::F32, 0)
            .routing(Experts { count: 2, top_k: 1, capacity: 1 }, 8, 0)
            .buffer_at(Role::Handle, handle.as_ptr().cast());
        let parts = Parts::new(&[4, 4], &[0, 4]);
        let uneven = Call::new(Operation::AllToAllV, DataType::F32, 0).parts(parts, parts);
        let long = gather(SLOTS / 2);
        for (behind, registers) in
            [(gather(8), false), (long, false), (long, true), (combine, false), (uneven, false)]
        {
            let ranks = ranks(device, 2, None);
            let rank = &ranks[0];
            let _held = registers.then(|| [&rank.input, &rank.output].map(|it| rank.comm.register(it)));
            rank.call(Call::new(Operation::AllReduce, DataType::F32, 8));
            rank.call(behind);
            rank.comm.abort();
            rank.stream.synchronize().unwrap();
            let status = rank.with_engine(|engine| engine.descriptors.work.executor.status);
            // SAFETY: the communicator keeps its status, which is in pinned host memory.
            let last = StatusView(unsafe { &*(status as *const _) }).last_collective();
            assert_eq!(last.map(|call| call.operation), Some(Operation::AllReduce), "{behind:?}");
        }
    }

    fn tiles_may_be_rows_of_any_length(device) {
        let ranks = ranks(device, 3, None);
        for (row, rows) in [(3, 50), (72, 9), (577, 300), (2880, 64)] {
            let count = row as usize * rows;
            for rank in &ranks {
                rank.launch(Collective { row, ..rank.collective(Operation::AllReduce, count) });
            }
            assert!(ranks.iter().all(|rank| rank.results(count) == sums(3, 0, count)), "{row}");
        }
    }

    fn extents_are_read_on_the_device(device) {
        let ranks = ranks(device, 3, None);
        for capacity in [10, 150_000] {
            let count = |from: usize, to: usize| capacity * [3, 0, 1, 2][(from + 2 * to) % 4] / 3;
            let sent = |from, to| (0..to).map(|to| count(from, to) + 1).sum::<usize>();
            let received = |from, to| (0..from).map(|from| count(from, to)).sum::<usize>();
            let extent = |start: usize, count: usize| Extent { start: start as u64, count: count as u64 };
            for (own, rank) in ranks.iter().enumerate() {
                let table = [0, 1, 2].map(|peer| Extents {
                    input: extent(sent(own, peer), count(own, peer)),
                    output: extent(received(peer, own), count(peer, own)),
                });
                let call = rank.collective(Operation::AllToAll, capacity);
                rank.launch_with(Collective { extents: 1, ..call }, &table);
            }
            for (to, rank) in ranks.iter().enumerate() {
                let part = |from| (0..count(from, to)).map(move |at| value(from, sent(from, to) + at));
                let expected = Vec::from_iter((0..3).flat_map(part));
                assert!(rank.results(expected.len()) == expected, "rank {to}, {capacity}");
            }
        }
    }
}
