//! The same calls, through another library with NCCL's ABI.

use super::{Member, copy, scalar_bits};
use crate::perf::{
    crew::Seat,
    parse::BlockRange,
    program::{Addresses, Parts, Series, Step, Work},
};
use anyhow::Result;
use std::{
    ffi::{c_char, c_int, c_void},
    ptr::{null, null_mut},
};
use wccl::{Error, ErrorKind, Operation, Operator, Stream};
use wccl_nccl_loader::{Code, Comm, Library, MISSING, SYMMETRIC_WINDOW, UniqueId};

/// `ncclConfig_t` as of NCCL 2.21. Later releases fill in their defaults for the rest.
#[repr(C)]
struct PeerConfig {
    size: usize,
    magic: u32,
    version: u32,
    blocking: c_int,
    cluster_size: c_int,
    least_blocks: c_int,
    most_blocks: c_int,
    network: *const c_char,
    split_share: c_int,
}

impl PeerConfig {
    fn new(blocks: Option<BlockRange>) -> Self {
        const UNSET: c_int = c_int::MIN;
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: 22100,
            blocking: UNSET,
            cluster_size: UNSET,
            least_blocks: blocks.and_then(|range| range.least).map_or(UNSET, |n| n as c_int),
            most_blocks: blocks.map_or(UNSET, |range| range.most as c_int),
            network: null(),
            split_share: UNSET,
        }
    }
}

pub struct Peer<'a> {
    library: &'a Library,
    comm: Comm,
    rank: usize,
    /// The code of the current work's operator.
    operator: c_int,
    operator_is_made: bool,
    /// Each registered buffer, with its window.
    windows: Vec<(*mut c_void, *mut c_void)>,
}

impl<'a> Peer<'a> {
    pub fn join(library: &'a Library, blocks: Option<BlockRange>, seat: &Seat) -> Result<Self> {
        let id = seat.share_id(|| {
            let mut id = UniqueId([0; 128]);
            // SAFETY: the only pointer is to a local.
            check(library, unsafe { library.get_unique_id(&mut id) })?;
            Ok(id.0)
        })?;
        let (mut comm, mut config) = (null_mut(), PeerConfig::new(blocks));
        let (ranks, rank, config) = (seat.ranks as c_int, seat.rank as c_int, &raw mut config);
        // SAFETY: the only pointers are to locals.
        check(library, unsafe {
            library.comm_init_rank_config(&mut comm, ranks, UniqueId(id), rank, config.cast())
        })?;
        let (rank, windows) = (seat.rank, Vec::new());
        Ok(Self { library, comm, rank, operator: 0, operator_is_made: false, windows })
    }

    /// # Safety
    /// The buffers last until the stream has been drained.
    unsafe fn collective(
        &self,
        operation: Operation,
        buffers: Addresses,
        count: usize,
        series: &Series,
        stream: *mut c_void,
    ) -> Code {
        let (Self { library, comm, operator, .. }, kind) = (self, series.data_type as c_int);
        let (input, output, root) =
            (buffers.input as _, buffers.output as _, series.root.unwrap_or(0) as c_int);
        let (comm, op) = (*comm, *operator);
        // SAFETY: the caller's promise.
        unsafe {
            match operation {
                Operation::AllReduce => {
                    library.all_reduce(input, output, count, kind, op, comm, stream)
                }
                Operation::AllReduceBias => library.all_reduce_with_bias(
                    input,
                    output,
                    count,
                    kind,
                    op,
                    comm,
                    stream,
                    buffers.bias as _,
                ),
                Operation::AllGather => {
                    library.all_gather(input, output, count, kind, comm, stream)
                }
                Operation::ReduceScatter => {
                    library.reduce_scatter(input, output, count, kind, op, comm, stream)
                }
                Operation::Broadcast => {
                    library.broadcast(input, output, count, kind, root, comm, stream)
                }
                Operation::Reduce => {
                    library.reduce(input, output, count, kind, op, root, comm, stream)
                }
                Operation::AllToAll => library.all_to_all(input, output, count, kind, comm, stream),
                Operation::Gather => library.gather(input, output, count, kind, root, comm, stream),
                Operation::Scatter => {
                    library.scatter(input, output, count, kind, root, comm, stream)
                }
                _ => MISSING,
            }
        }
    }

    /// One group of sends and receives. Each is a peer, an address and a count.
    ///
    /// # Safety
    /// The buffers last until the stream has been drained.
    unsafe fn exchange(
        &self,
        pairs: impl Iterator<Item = [(usize, u64, usize); 2]>,
        series: &Series,
        stream: *mut c_void,
    ) -> wccl::Result<()> {
        let (library, comm, kind) = (self.library, self.comm, series.data_type as c_int);
        // SAFETY: the caller's promise.
        unsafe {
            check(library, library.group_start())?;
            for [(to, input, sent), (from, output, received)] in pairs {
                check(library, library.send(input as _, sent, kind, to as c_int, comm, stream))?;
                check(
                    library,
                    library.recv(output as _, received, kind, from as c_int, comm, stream),
                )?;
            }
            check(library, library.group_end())
        }
    }

    /// # Safety
    /// The step's buffers last until the stream has been drained.
    unsafe fn take(&self, step: &Step, series: &Series, stream: &Stream) -> wccl::Result<()> {
        let part = |base: u64, parts: &Parts, peer: usize| {
            (
                peer,
                base + (parts.offsets[peer] * series.data_type.size()) as u64,
                parts.counts[peer],
            )
        };
        // SAFETY: the caller's promise.
        unsafe {
            match *step {
                Step::Copy { input, output, bytes } => copy(stream, input, output, bytes),
                Step::Collective { operation, buffers, count } => check(
                    self.library,
                    self.collective(operation, buffers, count, series, stream.as_raw()),
                ),
                Step::Exchange { input, to, output, from, count } => {
                    let pair = [(to, input, count), (from, output, count)];
                    self.exchange([pair].into_iter(), series, stream.as_raw())
                }
                Step::AllToAllV { input, ref sent, output, ref received } => {
                    let pair = |peer| [part(input, sent, peer), part(output, received, peer)];
                    self.exchange((0..series.ranks).map(pair), series, stream.as_raw())
                }
            }
        }
    }
}

impl Member for Peer<'_> {
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()> {
        // SAFETY: a work's buffers last until its stream has been drained.
        work.steps.iter().try_for_each(|step| unsafe { self.take(step, &work.series, stream) })
    }

    fn prepare(&mut self, work: &mut Work) -> Result<()> {
        let (library, data_type) = (self.library, work.series.data_type);
        // NCCL has no bias. It is timed doing the all-reduce alone, which is in its favour.
        if !library.exports(c"ncclAllReduceWithBias") && work.bias.take().is_some() {
            work.output[0].bias_source = None;
            if let Step::Collective { operation, .. } = &mut work.steps[0] {
                *operation = Operation::AllReduce;
            }
        }
        if self.operator_is_made {
            // SAFETY: made below, for this communicator.
            check(library, unsafe { library.red_op_destroy(self.operator, self.comm) })?;
        }
        self.operator = work.series.operator.unwrap_or(Operator::Sum) as c_int;
        self.operator_is_made = work.series.operator == Some(Operator::PreMulSum);
        if self.operator_is_made {
            let mut bits = scalar_bits(data_type, self.rank);
            let (scalar, kind) = ((&raw mut bits).cast(), data_type as c_int);
            // SAFETY: a scalar on the host is read before the call returns.
            check(library, unsafe {
                library.red_op_create_pre_mul_sum(&mut self.operator, scalar, kind, 1, self.comm)
            })?;
        }
        Ok(())
    }

    fn allocate_registered(&mut self, bytes: usize) -> Result<Option<u64>> {
        let (library, mut address, mut window) = (self.library, null_mut(), null_mut());
        let bytes = bytes.next_multiple_of(2 << 20);
        // SAFETY: the range is the library's own allocation, and the rest are locals.
        unsafe {
            check(library, library.mem_alloc(&mut address, bytes))?;
            check(
                library,
                library.comm_window_register(
                    self.comm,
                    address,
                    bytes,
                    &mut window,
                    SYMMETRIC_WINDOW,
                ),
            )?;
        }
        self.windows.push((address, window));
        Ok(Some(address as u64))
    }

    fn status(&self) -> Result<()> {
        let mut code = 0;
        // SAFETY: the only pointer is to a local.
        check(self.library, unsafe { self.library.comm_get_async_error(self.comm, &mut code) })?;
        Ok(check(self.library, code)?)
    }

    fn rounds_averages(&self) -> bool {
        true
    }

    fn close(self: Box<Self>) -> Result<()> {
        let library = self.library;
        // SAFETY: each is ours, and every stream has been drained.
        unsafe {
            for &(_, window) in &self.windows {
                check(library, library.comm_window_deregister(self.comm, window))?;
            }
            check(library, library.comm_destroy(self.comm))?;
            Ok(self
                .windows
                .iter()
                .try_for_each(|&(address, _)| check(library, library.mem_free(address)))?)
        }
    }
}

fn check(library: &Library, code: Code) -> wccl::Result<()> {
    library
        .check(code)
        .map_err(|why| Error::new(ErrorKind::Gpu, format!("the other library failed: {why}")))
}
