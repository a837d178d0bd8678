//! All that crosses between C++ and Rust. The items in `wccl` are public; `wccl::bridge` is not.

// cxx cannot see doc comments on unsafe functions. Theirs are where they are defined.
#![allow(clippy::missing_safety_doc)]

use wccl_boundary::log::set_callback_at as set_log_callback;

use crate::{calls::*, communicator::*, convert::*, device::*};

#[cxx::bridge(namespace = "wccl::bridge")]
pub mod ffi {
    /// The class of a failure.
    #[namespace = "wccl"]
    enum ErrorKind {
        InvalidArgument,
        InvalidUsage,
        Unsupported,
        Gpu,
        System,
        Remote,
        Mismatch,
        Timeout,
        Aborted,
        Internal,
    }

    /// What runs a rank's calls. `Auto` is `WCCL_BACKEND`, or else the first that has a device.
    #[namespace = "wccl"]
    enum Backend {
        Auto,
        Hip,
        Cuda,
        Cpu,
    }

    /// How data gets to a peer. `None` is for the rank itself, and for no rank.
    #[namespace = "wccl"]
    enum Transport {
        None,
        P2p,
        Shm,
        Tcp,
        Rdma,
    }

    /// The type of a buffer's elements.
    #[namespace = "wccl"]
    enum DataType {
        I8,
        U8,
        I32,
        U32,
        I64,
        U64,
        F16,
        F32,
        F64,
        Bf16,
        F8E4M3,
        F8E5M2,
        F8E4M3Fnuz,
        F8E5M2Fnuz,
    }

    /// How a reduction combines values.
    #[namespace = "wccl"]
    enum Operator {
        Sum,
        Prod,
        Max,
        Min,
        Avg,
    }

    /// `Rows` is NumPy's axis 0, down each column. `Columns` is axis 1, along each row.
    #[namespace = "wccl"]
    enum Axis {
        Rows,
        Columns,
    }

    /// How serious a log line is.
    #[namespace = "wccl"]
    #[repr(i32)]
    enum LogLevel {
        Error = 1,
        Warn,
        Info,
        Debug,
        Trace,
    }

    /// What is known about a GPU.
    #[namespace = "wccl"]
    struct GpuInfo {
        name: String,
        architecture: String,
        bus_id: String,
        wave_width: u32,
        compute_units: u32,
        integrated: bool,
    }

    /// This process's place in a job that mpirun, srun or torchrun started.
    #[namespace = "wccl"]
    struct Launcher {
        rank: usize,
        size: usize,
        local_rank: usize,
    }

    struct Failure {
        kind: ErrorKind,
        has_rank: bool,
        rank: usize,
    }

    /// In a `Span`, `Auto` stands for the device of the call.
    #[derive(Clone, Copy, PartialEq)]
    struct Device {
        backend: Backend,
        index: usize,
    }

    #[derive(Clone, Copy)]
    struct Span {
        device: Device,
        address: usize,
        len: usize,
    }

    enum Scalar {
        None,
        Bits,
        At,
    }

    struct Reduction {
        op: Operator,
        scalar: Scalar,
        bits: u64,
        at: Span,
    }

    struct Parts<'a> {
        counts: &'a [usize],
        offsets: &'a [usize],
    }

    #[derive(Clone, Copy)]
    struct Norm {
        epsilon: f32,
        weight_offset: f32,
        output_type: DataType,
    }

    #[derive(Clone, Copy)]
    struct Experts {
        count: usize,
        top_k: usize,
        capacity: usize,
    }

    /// The spans and their parts come in the order of the operation's arguments.
    struct Call<'a> {
        operation: u8,
        data_type: DataType,
        spans: &'a [Span],
        parts: &'a [Parts<'a>],
        reduction: &'a Reduction,
        rank: usize,
        norm: Norm,
        experts: Experts,
    }

    struct Shape {
        rows: usize,
        columns: usize,
        axis: Axis,
        stride: usize,
        output_stride: usize,
    }

    struct Job {
        data_type: DataType,
        shape: Shape,
        input: Span,
        output: Span,
    }

    extern "Rust" {
        fn last_failure() -> Failure;
        fn version() -> &'static str;
        unsafe fn set_log_callback(function: usize, context: usize);
        fn narrow(data_type: DataType, value: f64) -> Result<u64>;
        fn widen(data_type: DataType, bits: u64) -> Result<f64>;

        fn count_devices(backend: Backend) -> Result<usize>;
        fn open_device(backend: Backend, index: usize) -> Result<Device>;
        fn current_device(backend: Backend) -> Result<Device>;
        fn device_name(device: Device) -> Result<String>;
        fn device_fp8(device: Device) -> Result<DataType>;
        fn gpu_info(device: Device) -> Result<Vec<GpuInfo>>;

        type Stream;
        fn new_stream(device: Device) -> Result<Box<Stream>>;
        unsafe fn borrow_stream(device: Device, raw: usize) -> Result<Box<Stream>>;
        fn device(self: &Stream) -> Device;
        fn raw(self: &Stream) -> usize;
        fn synchronize(self: &Stream) -> Result<()>;
        fn is_idle(self: &Stream) -> Result<bool>;
        unsafe fn copy(
            stream: *const Stream,
            data_type: DataType,
            from: Span,
            to: Span,
        ) -> Result<()>;

        type Buffer;
        fn new_buffer(
            device: Device,
            data_type: DataType,
            len: usize,
            shareable: bool,
        ) -> Result<Box<Buffer>>;
        fn address(self: &Buffer) -> usize;

        type Graph;
        unsafe fn capture(stream: &Stream, function: usize, argument: usize) -> Result<Box<Graph>>;
        unsafe fn replay(self: &Graph, stream: &Stream) -> Result<()>;

        type DeviceLog;
        fn new_device_log(
            device: Device,
            warps: usize,
            bytes_per_warp: usize,
        ) -> Result<Box<DeviceLog>>;
        fn handle(self: &DeviceLog) -> u64;
        fn read_text(self: &mut DeviceLog) -> Result<String>;

        type Config;
        fn new_config() -> Box<Config>;
        fn duplicate(self: &Config) -> Box<Config>;
        fn set(self: &mut Config, name: &[u8], value: &[u8]) -> Result<()>;
        fn cancel(self: &Config);

        type Communicator;
        fn new_unique_id() -> Result<[u8; 128]>;
        fn detect_launcher() -> Result<Vec<Launcher>>;
        fn join(
            id: &[u8; 128],
            rank: usize,
            size: usize,
            device: Device,
            config: &Config,
        ) -> Result<Box<Communicator>>;
        fn connect(
            address: &[u8],
            rank: usize,
            size: usize,
            device: Device,
            config: &Config,
        ) -> Result<Box<Communicator>>;
        fn from_env(device: Device, config: &Config) -> Result<Box<Communicator>>;
        fn local(devices: &[Device], config: &Config) -> Result<Vec<Communicator>>;
        fn split(
            self: &Communicator,
            has_color: bool,
            color: u32,
            key: i32,
            config: &Config,
        ) -> Result<Vec<Communicator>>;
        fn shrink(
            self: &Communicator,
            exclude: &[usize],
            config: &Config,
        ) -> Result<Box<Communicator>>;
        fn grow(
            self: &Communicator,
            id: &[u8],
            size: usize,
            config: &Config,
        ) -> Result<Box<Communicator>>;
        fn duplicate(self: &Communicator) -> Box<Communicator>;
        fn rank(self: &Communicator) -> usize;
        fn size(self: &Communicator) -> usize;
        fn device(self: &Communicator) -> Device;
        fn transport(self: &Communicator, peer: usize) -> Transport;
        fn status(self: &Communicator) -> Result<()>;
        fn synchronize(self: &Communicator) -> Result<()>;
        fn abort(self: &Communicator);
        fn close(self: &Communicator) -> Result<()>;

        type Registration;
        unsafe fn register_span(
            self: &Communicator,
            data_type: DataType,
            span: Span,
        ) -> Result<Box<Registration>>;
        fn is_mapped(self: &Registration) -> bool;

        type Group;
        fn new_group() -> Box<Group>;
        fn run(self: &mut Group) -> Result<()>;
        fn clear(self: &mut Group);
        unsafe fn submit(
            communicator: &Communicator,
            stream: &Stream,
            group: *mut Group,
            call: &Call,
        ) -> Result<()>;

        type Primitives;
        fn new_primitives(device: Device) -> Result<Box<Primitives>>;
        unsafe fn reduce(self: &Primitives, stream: &Stream, job: &Job, op: Operator)
        -> Result<()>;
        unsafe fn cumsum(
            self: &Primitives,
            stream: &Stream,
            job: &Job,
            exclusive: bool,
            reverse: bool,
        ) -> Result<()>;
    }
}
