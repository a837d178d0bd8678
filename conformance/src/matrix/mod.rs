//! The one matrix of cases. It does not depend on the seed, which only changes the data.

mod case;
mod sections;
mod thresholds;
mod values;

pub use case::{Case, Fault, Mode, Setting, Work};
use sections::Sections;
use std::collections::HashSet;
pub use values::Values;
use wccl::{Algorithm, Backend, Channel, DataType, Operation, Operator, Transport};
use wccl_core::tuning::Reach;

/// The sizes of communicator that are run unless others are asked for.
pub const RANKS: [usize; 6] = [1, 2, 3, 4, 7, 8];

/// What is under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// wccl through the NCCL ABI.
    DropIn,
    /// wccl through its Rust API, which also has barrier, scans and both families of fp8.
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
    /// The cases, with those that share a communicator next to each other.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = Vec::new();
        for (index, setting) in self.settings().into_iter().enumerate() {
            let is_default = setting == Setting::default();
            for &ranks in &self.ranks {
                if !is_default && (ranks == 1 || self.ranks == RANKS && !self.tries(index, ranks)) {
                    continue;
                }
                let draws = ((index << 16 | ranks) as u64) << 32;
                let mut sections =
                    Sections { scope: self, ranks, setting, cases: &mut cases, draws };
                if is_default {
                    sections.numbers();
                    sections.refusals();
                } else {
                    sections.same_bits();
                }
                if setting.algorithm.is_none() {
                    sections.thresholds();
                }
                sections.modes();
            }
        }
        let mut seen = HashSet::new();
        cases.retain(|case| seen.insert(*case));
        cases
    }

    /// Each setting needs new processes, so it is tried at two sizes, or one in the quick set.
    fn tries(&self, setting: usize, ranks: usize) -> bool {
        ranks == [3, 2, 4][setting % 3] || self.full && ranks == [8, 7, 7][setting % 3]
    }

    fn settings(&self) -> Vec<Setting> {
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
                transport: None,
            }));
        }
        // Shared memory is the CPU's default, and cannot join hosts.
        let shm = (on_gpu && !self.launched).then_some(Transport::Shm);
        for transport in [Some(Transport::Tcp), shm].into_iter().filter(Option::is_some) {
            settings.push(Setting { transport, ..Setting::default() });
        }
        settings
    }

    fn reaches(&self, setting: Setting) -> Vec<Reach> {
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

    fn operations(&self) -> impl Iterator<Item = Operation> + use<> {
        use Operation::*;
        let rust = self.subject == Subject::RustApi;
        Operation::ALL.iter().copied().filter(move |operation| match operation {
            Recv => false,
            Barrier | Scan | ExclusiveScan => rust,
            _ => true,
        })
    }

    fn data_types(&self) -> &'static [DataType] {
        let in_abi = DataType::F8E5M2 as usize + 1;
        if self.subject == Subject::RustApi { DataType::ALL } else { &DataType::ALL[..in_abi] }
    }

    fn can_run(&self, case: &Case) -> bool {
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

impl Work {
    /// Out of place and aligned, on any bits.
    pub fn moving(operation: Operation, data_type: DataType, count: usize) -> Self {
        let (values, in_place, misaligned) = (Values::Bits, false, false);
        Self { operation, data_type, operator: None, count, values, in_place, misaligned }
    }
}

/// How many times the count fits an operation's send and receive buffers.
pub fn parts(operation: Operation, ranks: usize) -> (usize, usize) {
    match operation {
        Operation::AllGather | Operation::Gather => (1, ranks),
        Operation::ReduceScatter | Operation::Scatter => (ranks, 1),
        Operation::AllToAll | Operation::AllToAllV => (ranks, ranks),
        _ => (1, 1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(full: bool) -> Scope {
        let (subject, backend) = (Subject::DropIn, Backend::Cuda);
        Scope { subject, backend, ranks: RANKS.to_vec(), launched: false, full }
    }

    #[test]
    fn a_quick_case_is_rerun_alone_by_its_name_in_the_full_matrix() {
        let (quick, full) = (scope(false).cases(), scope(true).cases());
        let all: HashSet<_> = full.iter().collect();
        assert!(quick.iter().all(|case| all.contains(case)));
        for case in quick.iter().step_by(quick.len() / 4) {
            let name = case.to_string();
            assert_eq!(full.iter().filter(|other| other.matches(&name)).count(), 1, "{name}");
        }
    }

    #[test]
    fn both_sets_cross_operations_types_and_operators() {
        // Four reductions with six operators and seven ways to move data, on twelve types.
        let expected = (4 * 6 + 7) * 12;
        let key = |case: &Case| (case.work.operation, case.work.data_type, case.work.operator);
        assert_eq!(scope(false).cases().iter().map(key).collect::<HashSet<_>>().len(), expected);
        let full = scope(true).cases();
        let crossed: HashSet<_> = full.iter().map(|case| (key(case), case.ranks)).collect();
        assert_eq!(crossed.len(), expected * RANKS.len());
    }

    #[test]
    fn filters_take_alternatives_and_negation() {
        let work = Work::moving(Operation::Send, DataType::F16, 7);
        let case = Case { work, mode: Mode::Graph, ranks: 2, setting: Setting::default() };
        assert!(case.matches("graph/ F16, f32 /!ranks=3,ranks=4/sendrecv"));
        assert!(!case.matches("bf16") && !case.matches("count=") && !case.matches("!graph"));
    }
}
