//! What is under test, and so which settings, operations and types there are cases for.

use super::case::{Case, Fault, Mode, Setting, Work};
use wccl::{Algorithm, Backend, Channel, Compression, DataType, Operation, Operator, Transport};
use wccl_core::tuning::Reach;

/// The sizes of communicator that are run unless others are asked for.
pub const RANKS: [usize; 6] = [1, 2, 3, 4, 7, 8];

/// What is under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// wccl through the NCCL ABI.
    DropIn,
    /// wccl through its Rust API, which has all operations and both families of fp8.
    RustApi,
    /// Some other library with the NCCL ABI.
    Foreign,
}

/// What decides which cases there are.
#[derive(Clone, Debug)]
pub struct Scope {
    pub subject: Subject,
    pub backend: Backend,
    pub ranks: Vec<usize>,
    /// Whether a launcher placed the ranks, perhaps on several hosts.
    pub launched: bool,
    /// The whole matrix, or the quick part of it.
    pub full: bool,
}

impl Scope {
    /// Each setting needs new processes, so it is tried at two sizes, or one in the quick set.
    pub(super) fn tries(&self, setting: usize, ranks: usize) -> bool {
        ranks == [3, 2, 4][setting % 3] || self.full && ranks == [8, 7, 7][setting % 3]
    }

    pub(super) fn settings(&self) -> Vec<Setting> {
        let mut settings = vec![Setting::default()];
        if self.subject == Subject::Foreign {
            return settings;
        }
        let on_gpu = self.backend != Backend::Cpu;
        let channels =
            if on_gpu { &[Some(Channel::Warp), Some(Channel::Block)][..] } else { &[None] };
        for algorithm in Algorithm::ALL.iter().copied().map(Some) {
            settings.extend(channels.iter().map(|&channel| Setting {
                algorithm,
                channel,
                ..Setting::default()
            }));
        }
        // Shared memory is the CPU's default, and cannot join hosts.
        let shm = (on_gpu && !self.launched).then_some(Transport::Shm);
        for transport in [Some(Transport::Tcp), shm].into_iter().filter(Option::is_some) {
            settings.push(Setting { transport, ..Setting::default() });
        }
        for transport in [Some(Transport::Tcp), shm].into_iter().filter(Option::is_some) {
            let forms = [Compression::Int8, Compression::Int4].map(Some);
            settings.extend(forms.map(|compress| Setting {
                transport,
                compress,
                ..Setting::default()
            }));
        }
        settings
    }

    pub(super) fn reaches(&self, setting: Setting) -> Vec<Reach> {
        let (near, far) = match self.backend {
            Backend::Cpu => (Reach::Cpu, Reach::CpuNetwork),
            _ => (Reach::Device, Reach::Network),
        };
        match setting.transport {
            None if self.launched => vec![near, far],
            None => vec![near],
            Some(Transport::Shm) => vec![Reach::Host],
            Some(_) => vec![far],
        }
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = Operation> + use<> {
        use Operation::*;
        let rust = self.subject == Subject::RustApi;
        Operation::ALL.iter().copied().filter(move |operation| match operation {
            // Those two have a section of their own.
            Recv | Dispatch | Combine => false,
            Barrier | Scan | ExclusiveScan | AllReduceNorm | AllGatherV | ReduceScatterV => rust,
            _ => true,
        })
    }

    pub(super) fn data_types(&self) -> &'static [DataType] {
        let in_abi = DataType::F8E5M2 as usize + 1;
        if self.subject == Subject::RustApi { DataType::ALL } else { &DataType::ALL[..in_abi] }
    }

    pub(super) fn can_run(&self, case: &Case) -> bool {
        use Fault::*;
        match (case.mode, self.subject) {
            (Mode::Graph | Mode::Streams, _) => self.backend != Backend::Cpu,
            (
                Mode::Window | Mode::Refused(NullComm | UnknownType | UnknownOperator),
                Subject::RustApi,
            ) => false,
            (Mode::Refused(NegativeRoot), Subject::RustApi) => false,
            (_, Subject::Foreign) => case.is_defined_by_nccl(),
            _ => true,
        }
    }
}

impl Case {
    /// False where NCCL refuses the call or leaves it undefined, so that only wccl is asked.
    pub fn is_defined_by_nccl(&self) -> bool {
        use Fault::*;
        let Work { operation, data_type, operator, in_place, .. } = self.work;
        let is_alone = self.ranks == 1 || self.mode == Mode::Split && self.ranks < 4;
        let is_fp8 = data_type.is_float() && data_type.size() == 1;
        let is_float_average = data_type.is_float() && operator == Some(Operator::Avg);
        let scales = matches!(operator, Some(Operator::Avg | Operator::PreMulSum));
        match self.mode {
            Mode::OneRegistered | Mode::Refused(NullSend | NullRecv | NullBias | HugeCount) => {
                false
            }
            // NCCL 2.32 picks a kernel for windows that it has only for sums.
            Mode::Window if is_float_average && operation == Operation::AllReduce => false,
            _ if is_alone && is_fp8 && scales => false,
            _ => !(in_place && operation == Operation::AllToAll),
        }
    }
}
