//! One library: its functions, and what their result codes mean.

use crate::object::Object;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use wccl_core::Operation;

/// `ncclResult_t`.
pub(crate) type Code = c_int;
/// `ncclComm_t`.
pub(crate) type Comm = *mut c_void;
/// `cudaStream_t` or `hipStream_t`.
pub(crate) type Stream = *mut c_void;
type In = *const c_void;
type Out = *mut c_void;

/// `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct UniqueId(pub [u8; 128]);

/// `ncclInvalidArgument`.
const INVALID_ARGUMENT: Code = 4;
/// What a method returns when the library does not export its function.
pub(crate) const MISSING: Code = -1;

/// A call that a library turned down.
#[derive(Debug)]
pub struct Failure {
    /// Whether the result code blames an argument.
    pub invalid_argument: bool,
    message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

macro_rules! functions {
    ($($method:ident = $symbol:literal ($($argument:ident: $type:ty),*);)*) => {
        struct Functions { $($method: Option<unsafe extern "C" fn($($type),*) -> Code>,)* }

        impl Functions {
            fn find(object: &Object) -> Result<Self, String> {
                Ok(Self { $($method: find(object, $symbol)?.map(|address| {
                    // SAFETY: this is the signature that the NCCL ABI gives the name.
                    unsafe { std::mem::transmute::<Out, unsafe extern "C" fn($($type),*) -> Code>(address) }
                }),)* })
            }
        }

        #[allow(clippy::too_many_arguments)]
        impl Library {
            /// Whether the library exports one of the functions that have a method here.
            pub(crate) fn exports(&self, symbol: &CStr) -> bool {
                $((symbol == $symbol && self.functions.$method.is_some()))||*
            }
            $(
                /// Calls the function of the like name, or returns [`MISSING`].
                ///
                /// # Safety
                /// The arguments are what `nccl.h` asks for.
                #[inline]
                pub(crate) unsafe fn $method(&self, $($argument: $type),*) -> Code {
                    // SAFETY: the caller vouches for the arguments.
                    self.functions.$method.map_or(MISSING, |call| unsafe { call($($argument),*) })
                }
            )*
        }
    };
}

functions! {
    get_version = c"ncclGetVersion"(version: *mut c_int);
    get_unique_id = c"ncclGetUniqueId"(id: *mut UniqueId);
    comm_init_rank = c"ncclCommInitRank"(comm: *mut Comm, size: c_int, id: UniqueId, rank: c_int);
    comm_init_rank_config = c"ncclCommInitRankConfig"(
        comm: *mut Comm, size: c_int, id: UniqueId, rank: c_int, config: Out);
    comm_split = c"ncclCommSplit"(comm: Comm, color: c_int, key: c_int, new: *mut Comm, config: Out);
    comm_destroy = c"ncclCommDestroy"(comm: Comm);
    comm_count = c"ncclCommCount"(comm: Comm, count: *mut c_int);
    comm_user_rank = c"ncclCommUserRank"(comm: Comm, rank: *mut c_int);
    comm_get_async_error = c"ncclCommGetAsyncError"(comm: Comm, error: *mut Code);
    mem_alloc = c"ncclMemAlloc"(address: *mut Out, bytes: usize);
    mem_free = c"ncclMemFree"(address: Out);
    comm_register = c"ncclCommRegister"(comm: Comm, address: Out, bytes: usize, handle: *mut Out);
    comm_deregister = c"ncclCommDeregister"(comm: Comm, handle: Out);
    comm_window_register = c"ncclCommWindowRegister"(
        comm: Comm, address: Out, bytes: usize, window: *mut Out, flags: c_int);
    comm_window_deregister = c"ncclCommWindowDeregister"(comm: Comm, window: Out);
    red_op_create_pre_mul_sum = c"ncclRedOpCreatePreMulSum"(
        op: *mut c_int, scalar: Out, data_type: c_int, on_host: c_int, comm: Comm);
    red_op_destroy = c"ncclRedOpDestroy"(op: c_int, comm: Comm);
    group_start = c"ncclGroupStart"();
    group_end = c"ncclGroupEnd"();
    all_reduce = c"ncclAllReduce"(
        send: In, recv: Out, count: usize, data_type: c_int, op: c_int, comm: Comm, stream: Stream);
    all_reduce_with_bias = c"ncclAllReduceWithBias"(
        send: In, recv: Out, count: usize, data_type: c_int, op: c_int, comm: Comm, stream: Stream,
        bias: In);
    reduce_scatter = c"ncclReduceScatter"(
        send: In, recv: Out, count: usize, data_type: c_int, op: c_int, comm: Comm, stream: Stream);
    reduce = c"ncclReduce"(
        send: In, recv: Out, count: usize, data_type: c_int, op: c_int, root: c_int, comm: Comm,
        stream: Stream);
    broadcast = c"ncclBroadcast"(
        send: In, recv: Out, count: usize, data_type: c_int, root: c_int, comm: Comm, stream: Stream);
    gather = c"ncclGather"(
        send: In, recv: Out, count: usize, data_type: c_int, root: c_int, comm: Comm, stream: Stream);
    scatter = c"ncclScatter"(
        send: In, recv: Out, count: usize, data_type: c_int, root: c_int, comm: Comm, stream: Stream);
    all_gather = c"ncclAllGather"(
        send: In, recv: Out, count: usize, data_type: c_int, comm: Comm, stream: Stream);
    all_to_all = c"ncclAlltoAll"(
        send: In, recv: Out, count: usize, data_type: c_int, comm: Comm, stream: Stream);
    all_to_all_v = c"ncclAllToAllv"(
        send: In, send_counts: *const usize, send_offsets: *const usize,
        recv: Out, recv_counts: *const usize, recv_offsets: *const usize,
        data_type: c_int, comm: Comm, stream: Stream);
    send = c"ncclSend"(
        send: In, count: usize, data_type: c_int, peer: c_int, comm: Comm, stream: Stream);
    recv = c"ncclRecv"(
        recv: Out, count: usize, data_type: c_int, peer: c_int, comm: Comm, stream: Stream);
}

/// Falls back on RCCL's own spelling of all-to-all.
fn find(object: &Object, symbol: &CStr) -> Result<Option<Out>, String> {
    match object.symbol(symbol)? {
        None if symbol == c"ncclAlltoAll" => object.symbol(c"ncclAllToAll"),
        found => Ok(found),
    }
}

/// A library with the NCCL ABI. It stays loaded until the process ends.
pub struct Library {
    functions: Functions,
    last_error: Option<unsafe extern "C" fn(Comm) -> *const c_char>,
    path: PathBuf,
    is_wccl: bool,
}

impl Library {
    /// Loads the file, and checks that each NCCL symbol resolves into it.
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::of(Object::open(path)?)
    }

    fn of(object: Object) -> Result<Self, String> {
        let library = Self {
            functions: Functions::find(&object)?,
            last_error: object.symbol(c"ncclGetLastError")?.map(|address| {
                // SAFETY: this is the signature that the NCCL ABI gives the name.
                unsafe { std::mem::transmute::<Out, unsafe extern "C" fn(_) -> _>(address) }
            }),
            is_wccl: object.symbol(c"wcclDropInVersion")?.is_some(),
            path: object.path,
        };
        if !library.exports(c"ncclCommInitRank") {
            return Err(format!("{} does not export ncclCommInitRank", library.path.display()));
        }
        Ok(library)
    }

    /// Loads a library to compare wccl with, which therefore may not be wccl.
    pub fn open_reference(path: &Path) -> Result<Self, String> {
        let library = Self::open(path)?;
        if library.is_wccl {
            return Err(format!("{} is wccl's own drop-in, not NCCL or RCCL", path.display()));
        }
        Ok(library)
    }

    /// Loads the file once more, with global variables of its own.
    pub fn open_copy(&self) -> Result<Self, String> {
        Ok(Self { path: self.path.clone(), ..Self::of(Object::open_copy(&self.path)?)? })
    }

    /// The file, with its links resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether this is wccl's drop-in.
    pub fn is_wccl(&self) -> bool {
        self.is_wccl
    }

    /// The version that the library reports, such as `2.32.3`.
    pub fn version(&self) -> String {
        let mut code = 0;
        // SAFETY: the pointer is to a local integer.
        unsafe { self.get_version(&mut code) };
        format!("{}.{}.{}", code / 10000, code / 100 % 100, code % 100)
    }

    /// False for the newer operations, if the library lacks their function.
    pub fn has(&self, operation: Operation) -> bool {
        match operation {
            Operation::AllReduceBias => self.exports(c"ncclAllReduceWithBias"),
            Operation::AllToAll => self.exports(c"ncclAlltoAll"),
            Operation::Gather => self.exports(c"ncclGather"),
            Operation::Scatter => self.exports(c"ncclScatter"),
            _ => true,
        }
    }

    pub fn unique_id(&self) -> Result<[u8; 128]> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: the pointer is to a local.
        self.check(unsafe { self.get_unique_id(&mut id) }).map(|()| id.0)
    }

    #[inline]
    pub(crate) fn check(&self, code: Code) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(self.failure(code)) }
    }

    #[cold]
    fn failure(&self, code: Code) -> Failure {
        let message = match code {
            MISSING => format!("{} lacks the function", self.path.display()),
            _ => format!("{}: {}", code_name(code), self.last_message()),
        };
        Failure { invalid_argument: code == INVALID_ARGUMENT, message }
    }

    fn last_message(&self) -> String {
        // SAFETY: the function ignores its argument.
        let text = self.last_error.map(|get| unsafe { get(std::ptr::null_mut()) });
        text.filter(|text| !text.is_null()).map_or_else(String::new, |text| {
            // SAFETY: a message that is not null ends in a zero.
            unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
        })
    }
}

/// The name that `nccl.h` gives a result code.
fn code_name(code: Code) -> &'static str {
    const NAMES: [&str; 9] = [
        "ncclSuccess",
        "ncclUnhandledCudaError",
        "ncclSystemError",
        "ncclInternalError",
        "ncclInvalidArgument",
        "ncclInvalidUsage",
        "ncclRemoteError",
        "ncclInProgress",
        "ncclTimeout",
    ];
    NAMES.get(code as usize).unwrap_or(&"an unknown result")
}
