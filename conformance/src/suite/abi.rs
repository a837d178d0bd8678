//! A communicator reached through the NCCL ABI.

use super::endpoint::{Call, Endpoint, Refusal, Scalar};
use super::step::Seat;
use std::ffi::c_void;
use std::ptr::null_mut;
use wccl::{DataType, Operation, Stream};
use wccl_nccl_loader::{Code, Comm, INVALID_ARGUMENT, Library, SYMMETRIC_WINDOW, UniqueId};

struct Region {
    address: *mut c_void,
    handle: *mut c_void,
    is_window: bool,
}

pub struct AbiEndpoint {
    library: &'static Library,
    comm: Comm,
    regions: Vec<Region>,
}

impl AbiEndpoint {
    pub fn unique_id(library: &Library) -> Result<[u8; 128], String> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: the pointer is to a local.
        library.check(unsafe { library.get_unique_id(&mut id) }).map(|()| id.0)
    }

    /// Joins on the calling thread's current device.
    pub fn join(library: &'static Library, id: [u8; 128], seat: Seat) -> Result<Self, String> {
        let (mut comm, size, rank) = (null_mut(), seat.size as i32, seat.rank as i32);
        // SAFETY: the pointer is to a local.
        library.check(unsafe { library.comm_init_rank(&mut comm, size, UniqueId(id), rank) })?;
        Ok(Self { library, comm, regions: Vec::new() })
    }

    /// # Safety
    /// As for [`Endpoint::issue`].
    unsafe fn grouped(&self, body: impl FnOnce() -> Code) -> Code {
        // SAFETY: neither takes arguments.
        let codes = unsafe { [self.library.group_start(), body(), self.library.group_end()] };
        first_error(codes)
    }

    /// # Safety
    /// As for [`Endpoint::issue`].
    unsafe fn call(&self, call: &Call, stream: *mut c_void) -> Code {
        let Call { send, recv, bias, count, root, operator: mut op, .. } = *call;
        let (library, comm) = (self.library, if call.null_comm { null_mut() } else { self.comm });
        let kind = abi_type(call.data_type);
        // SAFETY: the communicator is alive, and the caller vouches for the pointers.
        unsafe {
            let created = match call.scalar {
                None => 0,
                Some(Scalar::InMemory(at)) => {
                    library.red_op_create_pre_mul_sum(&mut op, at, kind, 0, comm)
                }
                Some(Scalar::Bits(mut bits)) => library.red_op_create_pre_mul_sum(
                    &mut op,
                    (&raw mut bits).cast(),
                    kind,
                    1,
                    comm,
                ),
            };
            let code = match call.operation {
                _ if created != 0 => return created,
                Operation::AllReduce => {
                    library.all_reduce(send, recv, count, kind, op, comm, stream)
                }
                Operation::AllReduceBias => {
                    library.all_reduce_with_bias(send, recv, count, kind, op, comm, stream, bias)
                }
                Operation::ReduceScatter => {
                    library.reduce_scatter(send, recv, count, kind, op, comm, stream)
                }
                Operation::Reduce => {
                    library.reduce(send, recv, count, kind, op, root, comm, stream)
                }
                Operation::Broadcast => {
                    library.broadcast(send, recv, count, kind, root, comm, stream)
                }
                Operation::Gather => library.gather(send, recv, count, kind, root, comm, stream),
                Operation::Scatter => library.scatter(send, recv, count, kind, root, comm, stream),
                Operation::AllGather => library.all_gather(send, recv, count, kind, comm, stream),
                Operation::AllToAll => library.all_to_all(send, recv, count, kind, comm, stream),
                Operation::AllToAllV => self.all_to_all_v(call, comm, stream),
                Operation::Send => library.send(send, count, kind, root, comm, stream),
                Operation::Recv => library.recv(recv, count, kind, root, comm, stream),
                _ => wccl_nccl_loader::MISSING,
            };
            // Clients destroy the operator at once, even inside a group.
            first_error([code, call.scalar.map_or(0, |_| library.red_op_destroy(op, comm))])
        }
    }

    /// NCCL has no such function, so there it is the group that its users write.
    ///
    /// # Safety
    /// As for [`Endpoint::issue`].
    unsafe fn all_to_all_v(&self, call: &Call, comm: Comm, stream: *mut c_void) -> Code {
        let (library, kind, send, recv) =
            (self.library, abi_type(call.data_type), call.send, call.recv);
        let [sent, from, received, to] = &call.parts;
        let size = DataType::from_code(kind as u32).map_or(1, DataType::size);
        // SAFETY: the communicator is alive, and the caller vouches for the pointers.
        unsafe {
            if library.is_wccl() || library.exports(c"ncclAllToAllv") {
                let [a, b, c, d] = [sent, from, received, to].map(|list| list.as_ptr());
                return library.all_to_all_v(send, a, b, recv, c, d, kind, comm, stream);
            }
            let pair = |peer: usize| {
                let send = send.wrapping_byte_add(from[peer] * size);
                let recv = recv.wrapping_byte_add(to[peer] * size);
                [
                    library.send(send, sent[peer], kind, peer as i32, comm, stream),
                    library.recv(recv, received[peer], kind, peer as i32, comm, stream),
                ]
            };
            self.grouped(|| first_error((0..sent.len()).flat_map(pair)))
        }
    }
}

/// The ABI has one pair of codes for fp8, and the GPU decides which family they mean.
fn abi_type(code: i32) -> i32 {
    match DataType::from_code(code as u32) {
        Some(DataType::F8E4M3Fnuz) => DataType::F8E4M3 as i32,
        Some(DataType::F8E5M2Fnuz) => DataType::F8E5M2 as i32,
        _ => code,
    }
}

fn first_error(codes: impl IntoIterator<Item = Code>) -> Code {
    codes.into_iter().find(|&code| code != 0).unwrap_or(0)
}

impl Endpoint for AbiEndpoint {
    fn seat(&self) -> Result<Seat, String> {
        let (library, mut rank, mut size) = (self.library, -1, -1);
        // SAFETY: the communicator is alive and the pointers are to locals.
        library.check(first_error(unsafe {
            [library.comm_user_rank(self.comm, &mut rank), library.comm_count(self.comm, &mut size)]
        }))?;
        Ok(Seat { rank: rank as usize, size: size as usize })
    }

    fn supports(&self, operation: Operation) -> bool {
        let newer_symbol = match operation {
            Operation::AllReduceBias => c"ncclAllReduceWithBias",
            Operation::AllToAll => c"ncclAlltoAll",
            Operation::Gather => c"ncclGather",
            Operation::Scatter => c"ncclScatter",
            _ => return true,
        };
        self.library.is_wccl() || self.library.exports(newer_symbol)
    }

    unsafe fn issue(&self, calls: &[Call], stream: &Stream) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        let code = unsafe {
            let all = || first_error(calls.iter().map(|call| self.call(call, stream.as_raw())));
            if calls.len() == 1 { all() } else { self.grouped(all) }
        };
        let invalid_argument = code == INVALID_ARGUMENT;
        self.library.check(code).map_err(|message| Refusal { invalid_argument, message })
    }

    fn status(&self) -> Result<(), String> {
        let mut error = 0;
        // SAFETY: the communicator is alive and the pointer is to a local.
        let code = unsafe { self.library.comm_get_async_error(self.comm, &mut error) };
        self.library.check(first_error([code, error]))
    }

    fn split(&self, color: usize, key: i32) -> Result<Box<dyn Endpoint>, String> {
        let (library, mut comm) = (self.library, null_mut());
        // SAFETY: the communicator is alive and the pointer is to a local.
        let code =
            unsafe { library.comm_split(self.comm, color as i32, key, &mut comm, null_mut()) };
        library.check(code)?;
        Ok(Box::new(Self { library, comm, regions: Vec::new() }))
    }

    fn registered(&mut self, bytes: usize, is_window: bool) -> Result<*mut u8, String> {
        let (library, mut address, mut handle) = (self.library, null_mut(), null_mut());
        // SAFETY: the communicator is alive, the pointers are to locals, and the memory is new.
        unsafe {
            library.check(library.mem_alloc(&mut address, bytes))?;
            library.check(match is_window {
                true => library.comm_window_register(
                    self.comm,
                    address,
                    bytes,
                    &mut handle,
                    SYMMETRIC_WINDOW,
                ),
                false => library.comm_register(self.comm, address, bytes, &mut handle),
            })?;
        }
        self.regions.push(Region { address, handle, is_window });
        Ok(address.cast())
    }

    fn close(self: Box<Self>) -> Result<(), String> {
        let (library, comm) = (self.library, self.comm);
        // SAFETY: no work is queued, and each handle and allocation is released once.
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
