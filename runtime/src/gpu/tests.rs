//! Launch order, staging and releases, shown with a kernel that stays until the host dismisses it.
//!
//! Each test runs on the stand-in CUDA driver and on AMD's HIP runtime over the stand-in HSA layer.
//! `real_gpu` runs them all on hardware.

use super::{sharing::Attendance, *};
use crate::{Backend, ErrorKind, Result};
use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};
use wccl_rigs::Rig;

/// Numbered kernels, launched through one `Order`, that tell when they have started.
struct Guests {
    device: Device,
    order: Order,
    kernel: Kernel,
    words: Memory,
    streams: [Stream; 2],
}

impl Guests {
    fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            order: Order::new(device).unwrap(),
            kernel: device.kernel("sharing", "wccl_attend").unwrap(),
            words: device.allocate(MemoryKind::Pinned, 4096).unwrap(),
            streams: [(); 2].map(|()| Stream::new(device).unwrap()),
        }
    }

    fn word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: a word of our pinned memory, which kernels reach only atomically.
        unsafe { AtomicU32::from_ptr(self.words.host_pointer().unwrap().cast::<u32>().add(index)) }
    }

    fn launch(&mut self, guest: u64, stream: usize) -> Result<()> {
        let arrived = self.words.address() + 8 * guest;
        let grid = Grid::new(1, self.device.info().unwrap().wave_width);
        let mut turn = self.order.begin(&self.streams[stream])?;
        // SAFETY: the kernel's own argument, and each test drains its launches.
        unsafe { turn.launch(&self.kernel, grid, &Attendance { arrived, dismissed: arrived + 4 }) }
    }

    fn capture(&mut self, record: impl FnOnce(&mut Self) -> Result<()>) -> Graph {
        // SAFETY: the stream outlives the capture.
        let stream = unsafe { Stream::from_raw(&self.device, self.streams[0].as_raw()) };
        Graph::capture(&stream, || record(self)).unwrap()
    }

    fn replay(&self, graph: &Graph, stream: usize) {
        // SAFETY: the graph uses only our words.
        unsafe { graph.replay(&self.streams[stream]) }.unwrap();
    }

    fn await_arrival(&self, guest: usize) {
        eventually("a kernel starts", || self.word(2 * guest).load(Ordering::Relaxed) != 0);
    }

    /// Dismisses the kernels one by one, and checks that none starts while an earlier one stays.
    fn expect_one_at_a_time(&self, count: usize) {
        for guest in 0..count {
            self.await_arrival(guest);
            std::thread::sleep(Duration::from_millis(30));
            let early =
                (guest + 1..count).find(|later| self.word(2 * later).load(Ordering::Relaxed) != 0);
            let is_done = self.order.launches().are_done().unwrap();
            self.word(2 * guest + 1).store(1, Ordering::Relaxed);
            assert_eq!((early, is_done), (None, false), "while kernel {guest} ran");
        }
        self.order.launches().wait().unwrap();
        self.streams.iter().for_each(|stream| stream.synchronize().unwrap());
        (0..2 * count).for_each(|word| self.word(word).store(0, Ordering::Relaxed));
    }

    /// The address of memory staged for a launch of `guest`.
    fn stage(&mut self, guest: u64, stream: usize, bytes: usize) -> u64 {
        let arrived = self.words.address() + 8 * guest;
        let mut turn = self.order.begin(&self.streams[stream]).unwrap();
        let (memory, address) = turn.stage(bytes).unwrap();
        memory.fill(0xab);
        let grid = Grid::new(1, self.device.info().unwrap().wave_width);
        // SAFETY: the kernel's own argument, and each test drains its launches.
        unsafe { turn.launch(&self.kernel, grid, &Attendance { arrived, dismissed: arrived + 4 }) }
            .unwrap();
        address
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        (0..1024).for_each(|word| self.word(word).store(1, Ordering::Relaxed));
    }
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "timed out until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

macro_rules! gpu_tests {
    ($(fn $name:ident($device:ident) $body:block)*) => {
        $(#[test]
        fn $name() {
            let check = |$device: &Device| $body;
            for rig in [wccl_rigs::Rig::cuda(&[32]), wccl_rigs::Rig::hip(&["gfx1151"])] {
                rig.run(|| check(&Device::current(None).unwrap()));
            }
        })*

        #[test]
        #[ignore = "needs a GPU"]
        fn real_gpu() {
            let device = &Device::current(None).unwrap();
            assert!(!device.is_cpu(), "there is no GPU");
            $(
                eprintln!("{}", stringify!($name));
                let $device = device;
                $body
            )*
        }
    };
}
pub(crate) use gpu_tests;

gpu_tests! {
    fn eager_launches_on_two_streams_take_turns(device) {
        let mut guests = Guests::new(device);
        for (guest, stream) in [0, 1, 1, 0].into_iter().enumerate() {
            guests.launch(guest as u64, stream).unwrap();
        }
        guests.expect_one_at_a_time(4);
    }

    fn replays_take_turns_with_eager_launches_and_each_other(device) {
        let mut guests = Guests::new(device);
        let first = guests.capture(|guests| (1..4).try_for_each(|guest| guests.launch(guest, 0)));
        let second = guests.capture(|guests| guests.launch(4, 0));
        for _ in 0..2 {
            guests.launch(0, 0).unwrap();
            guests.replay(&first, 1);
            guests.replay(&second, 0);
            guests.launch(5, 1).unwrap();
            guests.expect_one_at_a_time(6);
        }
    }

    fn staged_memory_is_reused_only_after_its_launch(device) {
        let mut guests = Guests::new(device);
        let held = [0, 1, 2].map(|guest| guests.stage(guest, 0, 1 << 15));
        assert!(held[0] != held[1] && held[1] != held[2] && held[0] != held[2]);
        guests.expect_one_at_a_time(3);
        assert!(held.contains(&guests.stage(0, 0, 1 << 15)));
        guests.expect_one_at_a_time(1);
    }

    fn staged_memory_lasts_as_long_as_its_graph(device) {
        let (mut guests, mut held) = (Guests::new(device), 0);
        guests.word(1).store(1, Ordering::Relaxed);
        let graph = guests.capture(|guests| {
            // More than the first slab, so that a new one is allocated under capture.
            held = guests.stage(0, 0, 4 << 20);
            Ok(())
        });
        guests.replay(&graph, 0);
        guests.order.launches().wait().unwrap();
        assert_ne!(guests.stage(0, 0, 4 << 20), held);
        guests.order.launches().wait().unwrap();
        drop(graph);
        eventually("the graph gives its memory back", || {
            let address = guests.stage(0, 0, 4 << 20);
            guests.order.launches().wait().unwrap();
            address == held
        });
    }

    fn staging_breaks_no_capture_on_another_stream(device) {
        let mut guests = Guests::new(device);
        (0..2).for_each(|guest| _ = guests.stage(guest, 0, 64));
        let graph = guests.capture(|guests| {
            guests.stage(2, 1, 64);
            guests.launch(3, 0)
        });
        guests.replay(&graph, 0);
        guests.expect_one_at_a_time(4);
    }

    fn staged_memory_is_reused_while_later_launches_run(device) {
        let mut guests = Guests::new(device);
        let held = [0, 1].map(|guest| guests.stage(guest, guest as usize, 64));
        guests.await_arrival(0);
        assert!(!held.contains(&guests.stage(2, 0, 64)));
        guests.word(1).store(1, Ordering::Relaxed);
        guests.await_arrival(1);
        assert_eq!(guests.stage(3, 0, 64), held[0]);
        assert!(!held.contains(&guests.stage(4, 0, 64)));
        (1..5).for_each(|guest| guests.word(2 * guest + 1).store(1, Ordering::Relaxed));
        guests.order.launches().wait().unwrap();
    }

    fn a_graph_keeps_things_until_its_last_replay_is_over(device) {
        let (mut guests, thing) = (Guests::new(device), Arc::new(()));
        let graph = guests.capture(|guests| {
            guests.order.begin(&guests.streams[0])?.capture().unwrap().keep(thing.clone())?;
            guests.launch(0, 0)
        });
        guests.replay(&graph, 0);
        // HIP may wait for the replay here.
        let dropping = std::thread::spawn(|| drop(graph));
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(Arc::strong_count(&thing), 2);
        guests.expect_one_at_a_time(1);
        dropping.join().unwrap();
        eventually("the graph lets go", || Arc::strong_count(&thing) == 1);
    }

    fn dropping_memory_does_not_wait_for_a_stuck_collective(device) {
        let mut guests = Guests::new(device);
        let buffer = Buffer::<u8>::zeroed(device, 1 << 20).unwrap();
        let address = buffer.as_ptr() as u64;
        guests.launch(0, 0).unwrap();
        guests.await_arrival(0);
        let dropping = std::thread::spawn(|| drop(buffer));
        eventually("the drop returns", || dropping.is_finished());
        assert!(device.allocation_of(address).is_ok());
        guests.expect_one_at_a_time(1);
        drop(guests);
        assert!(device.allocation_of(address).is_err());
    }

    fn a_waiting_thread_holds_up_no_launch_and_no_drop_and_waits_for_no_later_launch(device) {
        let mut guests = Guests::new(device);
        let buffer = Buffer::<u8>::zeroed(device, 16).unwrap();
        guests.launch(0, 0).unwrap();
        guests.await_arrival(0);
        let launches = guests.order.launches();
        let waiting = std::thread::spawn(move || launches.wait().unwrap());
        std::thread::sleep(Duration::from_millis(100));
        drop(buffer);
        guests.launch(1, 1).unwrap();
        assert!(!waiting.is_finished());
        // Should that thread have begun late, it waits for kernel 1 too, but never for the newest.
        let mut newest = 1;
        eventually("the wait ends", || {
            guests.word(2 * newest - 1).store(1, Ordering::Relaxed);
            guests.await_arrival(newest);
            std::thread::sleep(Duration::from_millis(50));
            newest += 1;
            guests.launch(newest as u64, 0).unwrap();
            waiting.is_finished()
        });
        (0..=newest).for_each(|guest| guests.word(2 * guest + 1).store(1, Ordering::Relaxed));
        guests.order.launches().wait().unwrap();
    }

    fn allocating_frees_nothing_that_was_put_off(device) {
        let mut guests = Guests::new(device);
        let buffer = Buffer::<u8>::zeroed(device, 4 << 20).unwrap();
        let address = buffer.as_ptr() as u64;
        guests.launch(0, 0).unwrap();
        drop(buffer);
        guests.expect_one_at_a_time(1);
        let other = Buffer::<u8>::zeroed(device, 16).unwrap();
        guests.stage(0, 0, 4 << 20);
        guests.expect_one_at_a_time(1);
        assert_eq!(device.allocation_of(address).unwrap(), (address, 4 << 20));
        drop(other);
        assert!(device.allocation_of(address).is_err());
    }

    fn memory_comes_and_goes_during_a_capture(device) {
        let mut guests = Guests::new(device);
        guests.launch(0, 0).unwrap();
        guests.expect_one_at_a_time(1);
        let graph = guests.capture(|guests| {
            drop(Buffer::<u8>::zeroed(device, 16)?);
            guests.launch(0, 0)
        });
        guests.replay(&graph, 1);
        guests.expect_one_at_a_time(1);
    }

    fn an_eager_launch_can_be_made_while_another_stream_captures(device) {
        let mut guests = Guests::new(device);
        guests.launch(0, 0).unwrap();
        let graph = guests.capture(|guests| guests.launch(2, 0).and_then(|()| guests.launch(1, 1)));
        guests.replay(&graph, 0);
        guests.expect_one_at_a_time(3);
    }

    fn order_outlives_the_stream_of_an_earlier_launch(device) {
        let mut guests = Guests::new(device);
        guests.launch(0, 1).unwrap();
        guests.expect_one_at_a_time(1);
        let graph = guests.capture(|guests| guests.launch(0, 0));
        guests.streams[1] = Stream::new(device).unwrap();
        guests.replay(&graph, 0);
        guests.launch(1, 1).unwrap();
        guests.expect_one_at_a_time(2);
    }

    fn a_failed_capture_leaves_the_stream_usable(device) {
        let stream = Stream::new(device).unwrap();
        let error = Graph::capture(&stream, || Err(crate::Error::invalid("no"))).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        let from = Buffer::from_slice(device, &[1, 2, 3]).unwrap();
        let mut to = Buffer::<i32>::zeroed(device, 4).unwrap();
        stream.copy(&from, to.slice_mut(1..)).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(to.to_vec().unwrap(), [0, 1, 2, 3]);
    }

    fn host_memory_and_impossible_sizes_are_refused(device) {
        let mut buffer = Buffer::<u64>::zeroed(device, 2).unwrap();
        let error = Stream::null(device).copy(&[1, 2], &mut buffer).unwrap_err();
        assert!(error.to_string().contains("from is on cpu"), "{error}");
        let kind = |len| Buffer::<u64>::zeroed(device, len).unwrap_err().kind();
        assert_eq!([kind(usize::MAX), kind(1 << 50)], [ErrorKind::InvalidArgument, ErrorKind::System]);
    }

    fn two_streams_run_side_by_side(device) {
        device.prove_side_by_side(2).unwrap();
    }
}

#[test]
fn a_gpu_without_kernels_is_named_with_those_that_have_them() {
    Rig::cuda(&[32]).architecture("sm_61").run(|| {
        let error = Device::current(None).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert!(["sm_61", "sm_75"].iter().all(|name| error.to_string().contains(name)), "{error}");
    });
}

#[test]
fn a_graph_under_hip_stays_one_chain_with_one_record() {
    use driver::{Library, abi::*};
    type Edges = unsafe extern "C" fn(RawGraph, *mut RawNode, *mut RawNode, *mut usize) -> Code;
    type Kind = unsafe extern "C" fn(RawNode, *mut u32) -> Code;
    const KERNEL: u32 = 0;
    const WAIT: u32 = 6;
    const RECORD: u32 = 7;
    Rig::hip(&["gfx1151"]).run(|| {
        let device = Device::open(Backend::Hip, 0).unwrap();
        let (mut guests, hip) = (Guests::new(&device), Library::loaded(Backend::Hip).unwrap());
        let graph = guests.capture(|guests| {
            let mut seen = Vec::new();
            for guest in [0, 2, 4] {
                guests.launch(guest, 0)?;
                seen.push(tail::last_captured(device.require_gpu()?, guests.streams[0].raw)?);
                let arrived = guests.words.address() + 8 * (guest + 1);
                let theirs = Attendance { arrived, dismissed: arrived + 4 };
                // SAFETY: the kernel's own argument, and the test drains its launches.
                unsafe { guests.kernel.launch(&guests.streams[0], Grid::new(1, 32), &theirs) }?;
            }
            let graph = Capture::on(device.require_gpu()?, guests.streams[0].raw)?.unwrap().graph;
            let ([mut from, mut to], mut count) = ([[RawNode::default(); 32]; 2], 32);
            // SAFETY: the signatures in HIP's header, and the lists have room for `count` nodes.
            let kind = unsafe {
                let edges: Edges = hip.function(&[(Backend::Hip, "hipGraphGetEdges")])?;
                assert_eq!(edges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count), SUCCESS);
                hip.function::<Kind>(&[(Backend::Hip, "hipGraphNodeGetType")])?
            };
            let (from, to) = (&from[..count], &to[..count]);
            let root = from.iter().find(|node| !to.contains(node)).copied();
            let next = |node: &RawNode| Some(to[from.iter().position(|it| it == node)?]);
            let chain = Vec::from_iter(std::iter::successors(root, next));
            assert_eq!(chain.len(), count + 1, "the graph forks");
            let kinds = chain.iter().map(|&node| {
                let mut found = u32::MAX;
                // SAFETY: a node of the graph, and a local.
                assert_eq!(unsafe { kind(node, &mut found) }, SUCCESS);
                found
            });
            let expected = [&[WAIT][..], &[KERNEL; 5], &[RECORD, KERNEL, KERNEL]].concat();
            assert_eq!(Vec::from_iter(kinds), expected);
            // An event that the program captured after a call stands for that call still.
            assert_eq!(seen, [chain[1], chain[3], chain[7]]);
            Ok(())
        });
        guests.replay(&graph, 1);
        guests.word(11).store(1, Ordering::Relaxed);
        guests.expect_one_at_a_time(5);
    });
}

/// Of the runtimes that have been run, only HIP 7.2 minds.
#[test]
fn the_stream_of_each_warm_up_may_be_destroyed_under_hip() {
    Rig::hip(&["gfx1151"]).run(|| {
        let device = Device::open(Backend::Hip, 0).unwrap();
        let mut guests = Guests::new(&device);
        for _ in 0..3 {
            guests.launch(0, 1).unwrap();
            guests.expect_one_at_a_time(1);
            guests.streams[1] = Stream::new(&device).unwrap();
            let graph = guests.capture(|guests| guests.launch(0, 0));
            guests.replay(&graph, 0);
            guests.expect_one_at_a_time(1);
        }
    });
}

#[test]
fn streams_of_ranks_that_share_a_gpu_share_no_queue_under_hip() {
    Rig::hip(&["gfx1151"]).run(|| {
        let device = Device::open(Backend::Hip, 0).unwrap();
        device.prove_side_by_side(4).unwrap();
        let mut guests = Guests::new(&device);
        // HIP gives the null stream a queue for this.
        drop(guests.capture(|guests| guests.launch(0, 0)));
        let more = [(); 5].map(|()| Stream::new(&device).unwrap());
        for (guest, stream) in guests.streams.iter().chain(&more).enumerate() {
            let arrived = guests.words.address() + 8 * guest as u64;
            let attendance = Attendance { arrived, dismissed: arrived + 4 };
            // SAFETY: the kernel's own argument, in memory whose release waits for it.
            unsafe { guests.kernel.launch(stream, Grid::new(1, 32), &attendance) }.unwrap();
            guests.await_arrival(guest);
        }
        drop(guests);
    });
}

#[test]
fn too_few_hardware_queues_are_refused_with_the_setting() {
    Rig::hip(&["gfx1151"]).run(|| {
        let device = Device::open(Backend::Hip, 0).unwrap();
        device.prove_side_by_side(2).unwrap();
        // HIP has four queues unless told otherwise.
        let error = device.prove_side_by_side(5).unwrap_err().to_string();
        assert!(error.contains("GPU_MAX_HW_QUEUES=16"), "{error}");
    });
}

#[test]
fn the_rig_notices_a_collective_kernel_with_its_own_split_of_shared_memory() {
    if !wccl_rigs::is_inside() {
        let stderr = Rig::cuda(&[32]).this_test().output().unwrap().stderr;
        let stderr = String::from_utf8_lossy(&stderr);
        return assert!(stderr.contains("wccl_copy asks for no carve-out"), "{stderr}");
    }
    let device = Device::current(None).unwrap();
    let kernel = device.kernel("collectives", "wccl_copy").unwrap();
    let work = wccl_core::descriptor::Work::default();
    // SAFETY: it has no workers.
    unsafe { kernel.launch(&Stream::null(&device), Grid::new(1, 32), &work) }.unwrap();
}

#[test]
fn calls_leave_the_current_device_as_it_was() {
    Rig::cuda(&[32, 64]).run(|| {
        let [first, second] = [0, 1].map(|index| Device::open(Backend::Cuda, index).unwrap());
        second.make_current().unwrap();
        let mut guests = Guests::new(&first);
        guests.launch(0, 0).unwrap();
        guests.expect_one_at_a_time(1);
        drop(guests);
        assert_eq!(Device::current(None).unwrap(), second);
        assert!(Device::open(Backend::Cuda, 2).unwrap_err().to_string().contains("device 2"));
    });
}
