//! One rank of a loaded library. `wccl perf` times these calls, so they allocate nothing.

use crate::library::{Comm, Library, MISSING, Result, Stream, UniqueId};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use wccl_core::{DataType, Operation};

/// `NCCL_WIN_COLL_SYMMETRIC`.
const SYMMETRIC_WINDOW: c_int = 1;

/// `ncclConfig_t` as of NCCL 2.21. Later releases fill in their defaults for the rest.
#[repr(C)]
pub struct Config {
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

impl Config {
    pub fn with_blocks(least: Option<usize>, most: Option<usize>) -> Self {
        const UNSET: c_int = c_int::MIN;
        Self {
            size: size_of::<Self>(),
            magic: 0xcafe_beef,
            version: 22100,
            blocking: UNSET,
            cluster_size: UNSET,
            least_blocks: least.map_or(UNSET, |blocks| blocks as c_int),
            most_blocks: most.map_or(UNSET, |blocks| blocks as c_int),
            network: null(),
            split_share: UNSET,
        }
    }
}

/// The arguments of one call, in forms that can also be wrong. Those that it lacks are ignored.
#[derive(Clone, Copy)]
pub struct Call {
    pub operation: Operation,
    pub send: *mut c_void,
    pub recv: *mut c_void,
    pub bias: *mut c_void,
    pub count: usize,
    pub data_type: c_int,
    pub operator: c_int,
    /// Or the peer.
    pub root: c_int,
}

/// Of an all-to-all-v, in elements: counts and offsets to send, then counts and offsets to receive.
pub type Parts<'a> = [&'a [usize]; 4];

/// A rank's factor in a premultiplied sum.
#[derive(Clone, Copy)]
pub enum Scalar {
    Bits(u64),
    InMemory(*mut c_void),
}

struct Region {
    address: *mut c_void,
    handle: *mut c_void,
    is_window: bool,
}

/// It lives until [`Self::close`]: after an error, destroying it could hang.
pub struct Communicator<'a> {
    library: &'a Library,
    comm: Comm,
    regions: Vec<Region>,
}

impl<'a> Communicator<'a> {
    /// The null handle, whose every call the library should refuse.
    pub fn null(library: &'a Library) -> Self {
        Self { library, comm: null_mut(), regions: Vec::new() }
    }

    /// Joins on the calling thread's current device.
    pub fn join(
        library: &'a Library,
        id: [u8; 128],
        rank: usize,
        size: usize,
        mut config: Option<Config>,
    ) -> Result<Self> {
        let (mut new, id, rank, size) = (Self::null(library), UniqueId(id), rank as _, size as _);
        // SAFETY: the pointers are to locals.
        library.check(unsafe {
            match config.as_mut().map(std::ptr::from_mut) {
                Some(at) => library.comm_init_rank_config(&mut new.comm, size, id, rank, at.cast()),
                None => library.comm_init_rank(&mut new.comm, size, id, rank),
            }
        })?;
        Ok(new)
    }

    pub fn split(&self, color: c_int, key: c_int) -> Result<Self> {
        let (library, mut new) = (self.library, Self::null(self.library));
        // SAFETY: the communicator is alive and the pointer is to a local.
        let code = unsafe { library.comm_split(self.comm, color, key, &mut new.comm, null_mut()) };
        library.check(code).map(|()| new)
    }

    pub fn library(&self) -> &'a Library {
        self.library
    }

    pub fn rank_and_size(&self) -> Result<(usize, usize)> {
        let (library, mut rank, mut size) = (self.library, -1, -1);
        // SAFETY: the communicator is alive and the pointers are to locals.
        unsafe {
            library.check(library.comm_user_rank(self.comm, &mut rank))?;
            library.check(library.comm_count(self.comm, &mut size))?;
        }
        Ok((rank as usize, size as usize))
    }

    /// The asynchronous error.
    pub fn status(&self) -> Result<()> {
        let (library, mut error) = (self.library, 0);
        // SAFETY: the communicator is alive and the pointer is to a local.
        library.check(unsafe { library.comm_get_async_error(self.comm, &mut error) })?;
        library.check(error)
    }

    /// The code of a new operator, for [`Self::destroy_operator`].
    ///
    /// # Safety
    /// A scalar in memory is valid until the calls that use the operator have run.
    pub unsafe fn premultiplied_sum(&self, mut scalar: Scalar, data_type: c_int) -> Result<c_int> {
        let (library, mut operator) = (self.library, 0);
        let (at, on_host) = match &mut scalar {
            Scalar::Bits(bits) => (std::ptr::from_mut(bits).cast(), 1),
            Scalar::InMemory(at) => (*at, 0),
        };
        // SAFETY: the caller's promise. A scalar on the host is read before the call returns.
        library.check(unsafe {
            library.red_op_create_pre_mul_sum(&mut operator, at, data_type, on_host, self.comm)
        })?;
        Ok(operator)
    }

    pub fn destroy_operator(&self, operator: c_int) -> Result<()> {
        // SAFETY: the communicator is alive, and the library checks the code.
        self.library.check(unsafe { self.library.red_op_destroy(operator, self.comm) })
    }

    /// Makes the calls of `body` as one group.
    #[inline]
    pub fn group(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let library = self.library;
        // SAFETY: neither takes arguments.
        unsafe {
            library.check(library.group_start())?;
            body().and(library.check(library.group_end()))
        }
    }

    /// Any operation but all-to-all-v.
    ///
    /// # Safety
    /// The call's pointers are null, or valid until the stream has run it.
    #[inline(always)]
    pub unsafe fn call(&self, call: &Call, stream: Stream) -> Result<()> {
        use Operation::*;
        let Call { send, recv, bias, count, data_type: kind, operator: op, root, .. } = *call;
        let (library, comm) = (self.library, self.comm);
        // SAFETY: the communicator is alive, and the caller vouches for the pointers.
        library.check(unsafe {
            match call.operation {
                AllReduce => library.all_reduce(send, recv, count, kind, op, comm, stream),
                AllReduceBias => {
                    library.all_reduce_with_bias(send, recv, count, kind, op, comm, stream, bias)
                }
                ReduceScatter => library.reduce_scatter(send, recv, count, kind, op, comm, stream),
                Reduce => library.reduce(send, recv, count, kind, op, root, comm, stream),
                Broadcast => library.broadcast(send, recv, count, kind, root, comm, stream),
                Gather => library.gather(send, recv, count, kind, root, comm, stream),
                Scatter => library.scatter(send, recv, count, kind, root, comm, stream),
                AllGather => library.all_gather(send, recv, count, kind, comm, stream),
                AllToAll => library.all_to_all(send, recv, count, kind, comm, stream),
                Send => library.send(send, count, kind, root, comm, stream),
                Recv => library.recv(recv, count, kind, root, comm, stream),
                _ => MISSING,
            }
        })
    }

    /// RCCL's function. NCCL has none, so there it is [`Self::send_and_receive`].
    ///
    /// # Safety
    /// As for [`Self::call`], and each list has a number for each rank.
    pub unsafe fn all_to_all_v(&self, call: &Call, parts: Parts, stream: Stream) -> Result<()> {
        let (library, Call { send, recv, data_type: kind, .. }) = (self.library, *call);
        let [a, b, c, d] = parts.map(<[usize]>::as_ptr);
        // SAFETY: the communicator is alive, and the caller vouches for the rest.
        unsafe {
            if !library.is_wccl() && !library.exports(c"ncclAllToAllv") {
                return self.send_and_receive(call, parts, stream);
            }
            library.check(library.all_to_all_v(send, a, b, recv, c, d, kind, self.comm, stream))
        }
    }

    /// An all-to-all-v as NCCL's users write it: one group, with a send and a receive for each rank.
    ///
    /// # Safety
    /// As for [`Self::call`].
    pub unsafe fn send_and_receive(&self, call: &Call, parts: Parts, stream: Stream) -> Result<()> {
        let [sent, from, received, to] = parts;
        let size = DataType::from_code(call.data_type as u32).map_or(1, DataType::size);
        let pair = |peer: usize| {
            let send = call.send.wrapping_byte_add(from[peer] * size);
            let recv = call.recv.wrapping_byte_add(to[peer] * size);
            let call = Call { send, recv, root: peer as c_int, ..*call };
            // SAFETY: the caller's promise.
            unsafe {
                self.call(&Call { operation: Operation::Send, count: sent[peer], ..call }, stream)?;
                self.call(
                    &Call { operation: Operation::Recv, count: received[peer], ..call },
                    stream,
                )
            }
        };
        self.group(|| (0..sent.len()).try_for_each(pair))
    }

    /// Memory from the library's allocator, registered until the communicator closes.
    pub fn registered(&mut self, bytes: usize, is_window: bool) -> Result<*mut u8> {
        let (library, comm) = (self.library, self.comm);
        let (mut address, mut handle) = (null_mut(), null_mut());
        // SAFETY: the communicator is alive, the pointers are to locals, and the memory is new.
        unsafe {
            library.check(library.mem_alloc(&mut address, bytes))?;
            library.check(if is_window {
                library.comm_window_register(comm, address, bytes, &mut handle, SYMMETRIC_WINDOW)
            } else {
                library.comm_register(comm, address, bytes, &mut handle)
            })?;
        }
        self.regions.push(Region { address, handle, is_window });
        Ok(address.cast())
    }

    /// Call it once all streams have been drained.
    pub fn close(self) -> Result<()> {
        let (library, comm) = (self.library, self.comm);
        // SAFETY: each handle and allocation is released once.
        unsafe {
            for Region { address, handle, is_window } in self.regions {
                library.check(match is_window {
                    true => library.comm_window_deregister(comm, handle),
                    false => library.comm_deregister(comm, handle),
                })?;
                library.check(library.mem_free(address))?;
            }
            library.check(library.comm_destroy(comm))
        }
    }
}
