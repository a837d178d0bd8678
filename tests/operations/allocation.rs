//! A warm call allocates nothing.

use crate::{Rank, in_threads, ranks_with};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wccl::{
    Backend, Buffer, Config, Device, Experts, Group, Operator, Parts, Result, Routing, SliceMut,
    Transport,
};
use wccl_rigs::Rig;

struct Counting;

static IN_PROCESS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static IN_THREAD: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it passes everything to the system's allocator. Reallocation defaults to `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IN_PROCESS.fetch_add(1, Relaxed);
        IN_THREAD.set(IN_THREAD.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn every_call<'a>(
    rank: &'a Rank,
    group: &mut Group<'a>,
    input: &'a Buffer<f32>,
    output: &'a Buffer<f32>,
    tables: &mut [Buffer<i32>; 4],
) -> Result<()> {
    let (half, peer, sum) = (input.len() / 2, 1 - rank.comm.rank(), Operator::Sum);
    // SAFETY: the buffer outlives the group, and only this rank's calls use it, one at a time.
    let out =
        || unsafe { SliceMut::from_raw_parts(output.device(), output.as_ptr(), output.len()) };
    rank.queue().all_reduce((input, out()), sum)?;
    rank.queue().all_reduce_bias(out(), input, sum)?;
    rank.queue().all_gather(out())?;
    rank.queue().reduce_scatter(out(), Operator::Avg)?;
    rank.queue().broadcast(out(), 0)?;
    rank.queue().reduce(out(), Operator::Max, 1)?;
    rank.queue().all_to_all((input, out()))?;
    let (counts, offsets) = ([half, half], [0, half]);
    let parts = Parts::new(&counts, &offsets);
    rank.queue().all_to_all_v(input, parts, out(), parts)?;
    rank.queue().all_gather_v(input.slice(..half), out(), parts)?;
    rank.queue().reduce_scatter_v(input, parts, out().slice_mut(..half), Operator::Sum)?;
    let experts = Experts { count: 2, top_k: 1, capacity: 1 };
    let [ids, handle, received, counts] = tables;
    let routing = Routing::new(experts, &*ids, &mut *handle).received(received, counts);
    rank.queue().dispatch(input.slice(..half), out(), routing)?;
    rank.queue().combine(input, out().slice_mut(..half), Routing::new(experts, &*ids, handle))?;
    rank.queue().gather(out(), 0)?;
    rank.queue().scatter(out(), 1)?;
    rank.queue().scan(out())?;
    rank.queue().barrier()?;
    // Enough to overflow the kernel's arguments.
    let mut rest = out();
    for _ in 0..100 {
        let (part, later) = rest.split_at(1);
        group.on(&rank.comm, &rank.stream).send(input.slice(..1), peer)?;
        group.on(&rank.comm, &rank.stream).recv(part, peer)?;
        rest = later;
    }
    group.run()?;
    rank.comm.synchronize()
}

fn warm_calls_allocate_nothing(device: &Device, transport: Option<Transport>) {
    const ROUNDS: usize = 6;
    let mut config = Config::default();
    config.transport = transport;
    in_threads(ranks_with(device, 2, config), |rank, meet| {
        let buffers = [128, 40_000].map(|count| [(); 2].map(|()| rank.buffer(vec![1.0; count])));
        let mut tables = [1, 4, 2, 3].map(|len| rank.buffer(vec![0; len]));
        let mut group = Group::new();
        let mut run = |rounds: usize| {
            meet();
            let mut all = buffers.iter().cycle().take(2 * rounds);
            all.try_for_each(|[input, output]| {
                every_call(rank, &mut group, input, output, &mut tables)
            })
            .map(|()| meet())
        };
        run(2)?;
        let before = (IN_THREAD.get(), IN_PROCESS.load(Relaxed));
        assert!(before.0 > 0, "the allocator does not count");
        run(ROUNDS)?;
        let (here, anywhere) = (IN_THREAD.get() - before.0, IN_PROCESS.load(Relaxed) - before.1);
        meet();
        assert_eq!(here, 0, "allocations by the caller on {device} over {transport:?}");
        // Watchdogs exchange heartbeats on their own clock. A round has 60 calls.
        assert!(anywhere < ROUNDS * 26, "{anywhere} allocations on {device} over {transport:?}");
        Ok(())
    });
}

/// Being inside the rig also keeps other tests out of the count.
#[test]
fn warm_calls_allocate_nothing_on_the_cpu_and_at_both_widths() {
    Rig::cuda(&[32, 64]).run(|| {
        let gpu = |index| Device::open(Backend::Cuda, index).unwrap();
        let tcp = Some(Transport::Tcp);
        for (device, transport) in
            [(Device::cpu(), None), (Device::cpu(), tcp), (gpu(0), None), (gpu(1), tcp)]
        {
            warm_calls_allocate_nothing(&device, transport);
        }
    });
}

#[test]
#[ignore = "needs a GPU, and --test-threads 1"]
fn real_gpu_warm_calls_allocate_nothing() {
    crate::on_real_gpu(|device| warm_calls_allocate_nothing(device, None));
}
