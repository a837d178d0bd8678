//! The one matrix of cases. It does not depend on the seed, which only changes the data.

mod case;
mod scope;
mod sections;
mod thresholds;
mod values;

pub use case::{Case, Fault, Mode, Routes, Setting, Work, parts};
pub use scope::{RANKS, Scope, Subject};
pub use values::Values;

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use wccl::{Backend, DataType, Operation};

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
