//! Long calls in graphs, which register their buffers by themselves.

use std::{
    ffi::c_void,
    fs, mem, ptr, thread,
    time::{Duration, Instant},
};

use wccl::{Backend, Buffer, Communicator, Config, Device, Graph, Operator, SliceMut, Stream};
use wccl_core::tuning::{Reach, Tuning};
use wccl_job::{Job, Rank, device};
use wccl_rigs::Rig;

use crate::{gpu::on_rig, in_place::steps, one_host::start_each, workout::*};

/// Too long for two ranks' one-shot, which cannot write over its input, in a size that nothing else has.
pub const COUNT: usize = Tuning::of(Reach::Device).pair_one_shot_bytes as usize * 3 / 4 + 5 * 1024;

pub fn rig(part: impl FnOnce(&Rank)) -> Job {
    on_rig(&Job::new(part), Rig::cuda(&[32]))
}

/// One of two ranks, which sum a buffer in place.
pub struct Summer {
    pub comm: Communicator,
    pub stream: Stream,
    pub buffer: Buffer<f32>,
}

impl Summer {
    pub fn new(comm: Communicator) -> Self {
        let (stream, buffer) = (Stream::new(comm.device()), Buffer::zeroed(comm.device(), COUNT));
        Self { stream: stream.unwrap(), buffer: buffer.unwrap(), comm }
    }

    pub fn capture(&mut self, calls: usize) -> Graph {
        let Self { comm, stream, buffer } = self;
        let call = |_| comm.on(stream).all_reduce(&mut *buffer, Operator::Sum);
        Graph::capture(stream, || (0..calls).try_for_each(call)).unwrap()
    }

    /// Replays a graph of one call, or makes the call.
    pub fn sum(&mut self, graph: Option<&Graph>, seed: usize) {
        self.buffer.slice_mut(..).copy_from(&values(2, self.comm.rank(), seed, COUNT)).unwrap();
        match graph {
            // SAFETY: each test keeps the buffer and the communicator of the graphs that it replays.
            Some(graph) => unsafe { graph.replay(&self.stream) }.unwrap(),
            None => self.comm.on(&self.stream).all_reduce(&mut self.buffer, Operator::Sum).unwrap(),
        }
        check("all-reduce", &self.stream, &self.buffer, &sum(2, seed, COUNT));
    }

    pub fn meet(&self) {
        self.comm.on(&self.stream).barrier().and_then(|()| self.comm.synchronize()).unwrap();
    }
}

/// Sums once, in the way that the case names. A job of one process has threads for ranks.
fn sum_once(me: &Rank) {
    let run = |summer: &mut Summer| {
        let registration = (me.case == "registered").then(|| summer.comm.register(&summer.buffer));
        let graph = me.case.contains("graph").then(|| summer.capture(1));
        summer.sum(graph.as_ref().filter(|_| me.case == "graph"), 0);
        drop(registration);
    };
    if me.size == 2 {
        return run(&mut Summer::new(join(me).0));
    }
    let device = Device::current(None).unwrap();
    let ranks = Communicator::local(&[device.clone(), device], &Config::default()).unwrap();
    let mut summers = Vec::from_iter(ranks.into_iter().map(Summer::new));
    thread::scope(|scope| summers.iter_mut().for_each(|summer| _ = scope.spawn(|| run(summer))));
}

fn only_a_replay_is_in_place(job: &Job, processes: usize) {
    let of = |job: &Job, case| steps(job, |job| job.start(processes, case));
    let (fifos, in_place) = (of(job, "eager"), of(job, "registered"));
    assert_ne!(fifos, in_place);
    assert_eq!(of(job, "graph"), in_place);
    assert_eq!(of(job, "eager beside a graph"), fifos);
    assert_eq!(of(&job.with([("WCCL_GRAPH_REGISTER", "off")]), "graph"), fifos);
    if processes == 2 {
        let one_is_off =
            |job: &Job| start_each(job, &[&[], &[("NCCL_GRAPH_REGISTER", "0")]], "graph");
        assert_eq!(steps(job, one_is_off), fifos);
    }
}

#[test]
fn processes_replay_in_place_unless_one_says_no() {
    only_a_replay_is_in_place(&rig(sum_once), 2);
}

#[test]
fn threads_take_the_path_of_processes() {
    only_a_replay_is_in_place(&rig(sum_once), 1);
}

#[test]
fn host_memory_takes_the_fifos() {
    let job = rig(|me| {
        let (comm, stream) = join(me);
        let mut host = values(2, me.rank, 0, COUNT);
        let start = host.as_mut_ptr();
        // SAFETY: the stand-in's kernels reach any memory, and this outlives the replay.
        let buffer = unsafe { SliceMut::from_raw_parts(comm.device(), start, COUNT) };
        let graph = Graph::capture(&stream, || comm.on(&stream).all_reduce(buffer, Operator::Sum));
        // SAFETY: as above.
        unsafe { graph.unwrap().replay(&stream) }.and(comm.synchronize()).unwrap();
        assert!(host == sum(2, 0, COUNT));
    });
    job.start(2, "").iter_mut().for_each(|rank| assert_eq!(rank.finish(), ""));
}

#[test]
#[ignore = "needs a GPU"]
fn silicon_processes_replay_in_place() {
    only_a_replay_is_in_place(&Job::new(sum_once).on_real_gpu(), 2);
}

/// How many GPU buffers of this size the process has mapped, its own included.
pub fn mapped_buffers(bytes: usize) -> usize {
    let size = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(end, 16).ok()? - usize::from_str_radix(start, 16).ok()?)
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let buffers = maps.lines().filter(|line| line.contains("wccl-rig-memory"));
    buffers.filter(|line| size(line) == Some(bytes.next_multiple_of(4096))).count()
}

/// Frees memory, which is when a process unmaps, until so many buffers of this size are mapped.
#[track_caller]
pub fn await_mapped(bytes: usize, expected: usize) {
    let deadline = Instant::now() + Duration::from_secs(20);
    loop {
        drop(Buffer::<u8>::zeroed(&device(), 1).unwrap());
        match mapped_buffers(bytes) {
            found if found == expected => return,
            found => assert!(Instant::now() < deadline, "{found} buffers, not {expected}"),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
fn await_buffers(expected: usize) {
    await_mapped(4 * COUNT, expected);
}

/// Runs two ranks. Rank 0 is told of each of these lines of rank 1.
pub fn in_turns(job: &Job, lines: &[&str]) {
    let mut ranks = job.start(2, "");
    for line in lines {
        ranks[1].expect(line);
        ranks[0].tell("");
    }
    ranks.iter_mut().for_each(|rank| _ = rank.finish());
}

fn finish_all(job: &Job) {
    in_turns(job, &[]);
}

#[test]
fn graphs_share_one_mapping_which_goes_with_the_last() {
    finish_all(&rig(|me| {
        let mut summer = Summer::new(join(me).0);
        let (first, second) = (summer.capture(50), summer.capture(1));
        summer.meet();
        await_buffers(2);
        drop(first);
        summer.sum(Some(&second), 0);
        await_buffers(2);
        summer.meet();
        drop((second, summer.buffer));
        await_buffers(0);
        summer.comm.on(&summer.stream).barrier().unwrap();
    }));
}

/// Captures what `meanwhile` does in the mode that forbids the most, to every thread.
fn capture_globally(stream: &Stream, meanwhile: impl FnOnce()) {
    let (library, begin, end) = match stream.device().backend() {
        Backend::Hip => (c"libamdhip64.so.6", c"hipStreamBeginCapture", c"hipStreamEndCapture"),
        _ => (c"libcuda.so.1", c"cuStreamBeginCapture_v2", c"cuStreamEndCapture"),
    };
    type Function = unsafe extern "C" fn(*mut c_void, *mut usize) -> i32;
    // SAFETY: each takes a stream and then a mode, which is 0 here, or where to put the graph.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let [begin, end] = [begin, end].map(|name| {
            mem::transmute::<*mut c_void, Function>(libc::dlsym(library, name.as_ptr()))
        });
        assert_eq!(begin(stream.as_raw(), ptr::null_mut()), 0);
        meanwhile();
        assert_eq!(end(stream.as_raw(), &mut 0), 0, "the capture is broken");
    }
}

/// Rank 1 sees what rank 0 has it map, in the midst of a capture of its own.
fn map_during_a_capture(me: &Rank) {
    let mut summer = Summer::new(join(me).0);
    let Summer { comm, stream, buffer } = &mut summer;
    let mut part = Buffer::<f32>::zeroed(comm.device(), COUNT / 2).unwrap();
    let scatter = || comm.on(stream).reduce_scatter((&*buffer, &mut part), Operator::Sum);
    if me.rank == 1 {
        capture_globally(stream, || {
            for buffers in [1, 2, 1] {
                await_buffers(buffers);
                me.say("seen");
            }
        });
    } else {
        me.hear();
        let graph = Graph::capture(stream, scatter).unwrap();
        me.hear();
        drop(graph);
        me.hear();
    }
    let of = |rank| values(2, rank, 0, COUNT);
    buffer.slice_mut(..).copy_from(&of(me.rank)).unwrap();
    let scatter = || comm.on(stream).reduce_scatter((&*buffer, &mut part), Operator::Sum);
    let graph = Graph::capture(stream, scatter).unwrap();
    // SAFETY: the buffers and the communicator outlive the replay.
    unsafe { graph.replay(stream) }.unwrap();
    check("reduce-scatter", stream, &part, &sum(2, 0, COUNT)[me.rank * COUNT / 2..][..COUNT / 2]);
    // AMD's rig would end a kernel that wrote to the peer's coarse memory.
    let graph = summer.capture(1);
    summer.sum(Some(&graph), 1);
}

#[test]
fn mapping_and_unmapping_break_no_capture_of_either_vendor() {
    let job = Job::new(map_during_a_capture);
    let amd = job.with(Rig::hip(&["gfx942"]).compute_units(&[2]).environment());
    for job in [on_rig(&job, Rig::cuda(&[32])), amd.with([("WCCL_BACKEND", "hip")])] {
        in_turns(&job, &["seen"; 3]);
    }
}

#[test]
fn many_captures_use_one_mapping_and_leave_nothing_behind() {
    finish_all(&rig(|me| {
        let mut summer = Summer::new(join(me).0);
        for _ in 0..200 {
            drop(summer.capture(2));
        }
        let graph = summer.capture(1);
        summer.sum(Some(&graph), 0);
        assert_eq!(mapped_buffers(4 * COUNT), 2, "each capture has made a mapping of its own");
        drop(graph);
        await_buffers(1);
        summer.meet();
    }));
}

#[test]
fn an_address_that_is_allocated_again_is_mapped_again() {
    finish_all(&rig(|me| {
        let mut summer = Summer::new(join(me).0);
        let (_old_graph, address) = (summer.capture(1), summer.buffer.as_ptr());
        summer.meet();
        // Or the mapping of the peer's buffer might take the address.
        await_buffers(2);
        drop(summer.buffer);
        let tries = (0..16).map(|_| Buffer::zeroed(summer.comm.device(), COUNT).unwrap());
        let same = Vec::from_iter(tries).into_iter().find(|buffer| buffer.as_ptr() == address);
        summer.buffer = same.expect("the test needs the same address");
        summer.sum(None, 0);
        let graph = summer.capture(1);
        summer.sum(Some(&graph), 1);
        await_buffers(2);
        summer.meet();
    }));
}

#[test]
fn a_mapping_outlasts_a_waiting_call_and_not_a_closed_peer() {
    let job = rig(|me| {
        let mut summer = Summer::new(join(me).0);
        if me.rank == 0 {
            let graph = summer.capture(1);
            me.hear();
            drop(graph);
            me.hear();
            (0..2).for_each(|_| summer.meet());
            me.hear();
            let graph = summer.capture(1);
            me.hear();
            summer.comm.close().unwrap();
            me.hear();
            return drop(graph);
        }
        await_buffers(2);
        summer.comm.on(&summer.stream).barrier().unwrap();
        me.say("waiting");
        thread::sleep(Duration::from_millis(300));
        // Closing the mapping now would hold up this launch until the first has ended.
        summer.comm.on(&summer.stream).barrier().unwrap();
        for buffers in [2, 1, 2, 1] {
            await_buffers(buffers);
            me.say("seen");
        }
    });
    in_turns(&job, &["waiting", "seen", "seen", "seen", "seen"]);
}

/// Rank 1 replays, gives up and puts its buffer to other use, all before rank 0 replays.
fn replay_late(me: &Rank) {
    let mut summer = Summer::new(join(me).0);
    let graph = summer.capture(1);
    summer.meet();
    summer.buffer.slice_mut(..).copy_from(&vec![1.0; COUNT]).unwrap();
    if me.rank == 0 {
        me.hear();
    }
    // SAFETY: the buffer and the communicator outlive the replay.
    unsafe { graph.replay(&summer.stream) }.unwrap();
    if me.rank == 0 {
        assert!(summer.comm.synchronize().is_err());
        return me.say("failed");
    }
    thread::sleep(Duration::from_millis(500));
    summer.comm.abort();
    assert!(summer.comm.synchronize().is_err());
    summer.buffer.slice_mut(..).copy_from(&vec![5.0; COUNT]).unwrap();
    me.say("reused");
    me.hear();
    check("the buffer's new use", &summer.stream, &summer.buffer, &vec![5.0; COUNT]);
}

#[test]
fn a_late_peer_leaves_the_buffer_of_a_failed_rank_alone() {
    let mut ranks = rig(replay_late).start(2, "");
    ranks[1].expect("reused");
    ranks[0].tell("");
    ranks[0].expect("failed");
    ranks.iter_mut().for_each(|rank| _ = rank.finish());
}

#[test]
fn a_stopped_peer_is_waited_for_once() {
    const CAPTURES: u32 = 40;
    let job = rig(|me| {
        let mut summer = Summer::new(join(me).0);
        summer.meet();
        me.say("joined");
        me.hear();
        let start = Instant::now();
        for _ in 0..CAPTURES {
            summer.buffer = Buffer::zeroed(summer.comm.device(), COUNT).unwrap();
            drop(summer.capture(1));
        }
        let graph = summer.capture(1);
        assert!(start.elapsed() < Duration::from_secs(1) * CAPTURES / 2);
        me.say("captured");
        summer.sum(Some(&graph), 0);
    });
    let mut ranks = job.start(2, "");
    ranks.iter_mut().for_each(|rank| _ = rank.expect("joined"));
    ranks[1].signal(libc::SIGSTOP);
    ranks[0].tell("");
    ranks[0].expect("captured");
    ranks[1].signal(libc::SIGCONT);
    ranks[1].tell("");
    ranks.iter_mut().for_each(|rank| _ = rank.finish());
}
