//! Which cases one communicator gets.
//!
//! Each section crosses the dimensions that it is about in full, and draws the others.

use super::thresholds::thresholds;
use super::{Case, Fault, Mode, RANKS, Routes, Scope, Setting, Subject, Values, Work};
use crate::oracle::Bound;
use crate::random::mix;
use std::collections::HashSet;
use wccl::{Algorithm, DataType, Operation, Operator};
use wccl_core::{descriptor::MAX_ROUTED_RANKS, signature::HOT_TYPES};

/// The largest buffer of a case at a threshold.
const MOST_BYTES: usize = 48 << 20;
const MOST_NORMED: usize = 640 << 10;
const WIDTHS: [usize; 13] = [1, 2, 7, 64, 130, 576, 1031, 2880, 4096, 7168, 8192, 32767, 32768];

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
                if setting.compress.is_some() {
                    sections.compressed();
                    continue;
                }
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
                sections.norms();
                if setting.algorithm.is_none() {
                    sections.routings();
                }
            }
        }
        let mut seen = HashSet::new();
        cases.retain(|case| seen.insert(*case));
        cases
    }
}

struct Sections<'a> {
    scope: &'a Scope,
    ranks: usize,
    setting: Setting,
    cases: &'a mut Vec<Case>,
    /// Advances with every draw, whether or not the case is kept.
    draws: u64,
}

impl Sections<'_> {
    /// Every operation, type and operator, on each kind of values and in each placement.
    fn numbers(&mut self) {
        for work in self.combinations() {
            for count in [0, 1] {
                let work = self.scatter(Work { count, ..work });
                self.add(work, Mode::Plain, 24);
            }
            let kinds = if work.operator.is_some() { &Values::ALL[..] } else { &[Values::Bits] };
            for (count, rarity) in [(7, 24), (1031, 6), (32771, 48)] {
                for &values in kinds {
                    let work = Work { values, ..self.scatter(Work { count, ..work }) };
                    self.add(work, Mode::Plain, rarity);
                }
            }
            for (in_place, misaligned) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                let work =
                    Work { in_place, misaligned, ..self.scatter(Work { count: 257, ..work }) };
                self.add(work, Mode::Plain, 24);
            }
        }
    }

    /// Every operation, type and operator once, to show that a setting changes no bit.
    fn same_bits(&mut self) {
        for work in self.combinations() {
            let count = self.pick(&[1, 61, 1031, 4099, 65537]);
            let work = self.scatter(Work { count, ..work });
            self.add(work, Mode::Plain, 8);
        }
    }

    /// Every operation on either side of every threshold.
    fn thresholds(&mut self) {
        for reach in self.scope.reaches(self.setting) {
            for bytes in thresholds(reach, self.ranks) {
                for operation in self.scope.operations() {
                    let work = self.any(operation, 0);
                    let edge = bytes / work.data_type.size();
                    if bytes * self.parts(operation) > MOST_BYTES {
                        continue;
                    }
                    // Large cases take most of the time, so the quick set has few of them.
                    let rarity =
                        6 + (bytes * self.parts(operation) * self.ranks) as u64 / (256 << 10);
                    for count in edge.saturating_sub(1)..=edge + 1 {
                        self.add(Work { count, ..work }, Mode::Plain, rarity);
                    }
                }
            }
        }
    }

    /// Every operation in every circumstance.
    fn modes(&mut self) {
        use Mode::*;
        let repeats = if self.setting == Setting::default() { 2 } else { 1 };
        for mode in [Grouped, Streams, Graph, Split, Registered, OneRegistered, Window] {
            for operation in self.scope.operations() {
                for (count, rarity) in [(0, 24), (13, 6), (4099, 6), (300_007, 32)].repeat(repeats)
                {
                    let work = self.any(operation, count);
                    // A symmetric window is at the same offset on every rank.
                    self.add(
                        Work { misaligned: work.misaligned && mode != Window, ..work },
                        mode,
                        rarity,
                    );
                }
            }
        }
    }

    /// Each sum that may be compressed, on either side of the least size and well above it.
    fn compressed(&mut self) {
        use {Mode::*, Operation::*};
        for operation in [AllReduce, AllReduceBias, ReduceScatter] {
            for (data_type, values) in
                HOT_TYPES.into_iter().flat_map(|it| Values::ALL.map(|values| (it, values)))
            {
                let least = Bound::LEAST_BYTES.div_ceil(data_type.size() * self.parts(operation));
                for (count, rarity) in
                    [(least - 1, 12), (least, 6), (least + 4099, 4), (300_007, 6)]
                {
                    let work = self.scatter(Work {
                        operator: Some(Operator::Sum),
                        ..Work::moving(operation, data_type, count)
                    });
                    let mode = self.pick(&[Plain, Plain, Grouped, Graph, Split, Registered]);
                    self.add(Work { values, ..work }, mode, rarity);
                }
            }
        }
    }

    /// Each width, with few rows and with many.
    fn norms(&mut self) {
        for operation in self.scope.operations().filter(|&it| it == Operation::AllReduceNorm) {
            for (width, rows) in WIDTHS.into_iter().flat_map(|it| [0, 1, 3, 8, 70].map(|n| (it, n)))
            {
                let work = Work { width, ..self.any(operation, width * rows) };
                let mode = self.pick(&[Mode::Plain, Mode::Plain, Mode::Registered, Mode::Graph]);
                // Most programs' buffers are aligned, and those have kernels of their own.
                let misaligned = work.misaligned && self.pick(&[false, true]);
                self.add(Work { misaligned, ..work }, mode, 8);
            }
        }
    }

    /// Each kind of routing, from one token to many rounds of them.
    fn routings(&mut self) {
        use Mode::*;
        const SHAPES: [(usize, usize); 9] = [
            (1, 7168),
            (1, 9),
            (2, 1031),
            (3, 1),
            (5, 32768),
            (17, 2880),
            (70, 1031),
            (128, 512),
            (2500, 24),
        ];
        if self.scope.subject != Subject::RustApi || self.ranks > MAX_ROUTED_RANKS {
            return;
        }
        for operation in [Operation::Dispatch, Operation::Combine] {
            for (routes, (count, width)) in
                Routes::ALL.into_iter().flat_map(|it| SHAPES.map(|shape| (Some(it), shape)))
            {
                let sums = operation == Operation::Combine;
                let data_type = self.pick(if sums { &HOT_TYPES } else { DataType::ALL });
                let work = Work {
                    width,
                    routes,
                    operator: sums.then_some(Operator::Sum),
                    ..Work::moving(operation, data_type, count)
                };
                let work = self.scatter(work);
                let misaligned = work.misaligned && self.pick(&[false, true]);
                let mode =
                    self.pick(&[Plain, Plain, Graph, Graph, Grouped, Streams, Split, Registered]);
                // The CPU has neither graphs nor streams.
                let case = Case { work, mode, ranks: self.ranks, setting: self.setting };
                let mode = if self.scope.can_run(&case) { mode } else { Plain };
                self.add(Work { misaligned, in_place: false, ..work }, mode, 6);
            }
        }
    }

    /// Gives a norm a type that it takes, and whole rows, not too many for the oracle.
    fn fit_norm(&mut self, work: &mut Work) {
        if !HOT_TYPES.contains(&work.data_type) {
            work.data_type = self.pick(&HOT_TYPES);
        }
        if work.width == 0 {
            work.width =
                self.pick(&WIDTHS[..WIDTHS.partition_point(|&it| it <= work.count.max(1))]);
        }
        work.count = work.count.min(MOST_NORMED) / work.width * work.width;
        // Only then are the sums those of the oracle.
        if self.setting.algorithm == Some(Algorithm::Ring) {
            work.values = Values::Exact;
        }
    }

    /// Every operation with each bad argument that it can be given.
    fn refusals(&mut self) {
        use {Fault::*, Operation::*};
        for operation in self.scope.operations().filter(|&operation| operation != Barrier) {
            let mut faults = vec![NullSend, NullRecv, NullComm, UnknownType, HugeCount];
            if operation == AllReduceBias {
                faults.push(NullBias);
            }
            if matches!(operation, Broadcast | Reduce | Gather | Scatter | Send) {
                faults.extend([NegativeRoot, LargeRoot]);
            }
            if !operators(operation).contains(&None) {
                faults.push(UnknownOperator);
            }
            for fault in faults {
                let work = Work { data_type: DataType::F32, ..self.any(operation, 13) };
                self.add(work, Mode::Refused(fault), if self.ranks == 2 { 1 } else { 12 });
            }
        }
    }

    /// Adds the case to the full matrix, and to the quick set once in `rarity` times.
    fn add(&mut self, mut work: Work, mode: Mode, rarity: u64) {
        use Operation::*;
        work.in_place &= !matches!(work.operation, AllToAllV | Send | Barrier);
        // With no elements, null is no fault.
        if matches!(
            (work.operation, mode),
            (AllGatherV | ReduceScatterV, Mode::Refused(Fault::NullSend | Fault::NullRecv))
        ) {
            return;
        }
        if work.operation == AllReduceNorm {
            self.fit_norm(&mut work);
        }
        let case = Case { work, mode, ranks: self.ranks, setting: self.setting };
        let quick = self.draw().is_multiple_of(rarity);
        if (quick || self.scope.full) && self.scope.can_run(&case) {
            self.cases.push(case);
        }
    }

    fn combinations(&self) -> Vec<Work> {
        let mut all = Vec::new();
        for operation in self.scope.operations().filter(|&it| it != Operation::Barrier) {
            for &data_type in self.scope.data_types() {
                all.extend(
                    operators(operation)
                        .into_iter()
                        .map(|operator| Work { operator, ..Work::moving(operation, data_type, 0) }),
                );
            }
        }
        all
    }

    /// Draws all but the operation and the count.
    fn any(&mut self, operation: Operation, count: usize) -> Work {
        if operation == Operation::Barrier {
            return Work::moving(operation, DataType::U8, 0);
        }
        let work = Work::moving(operation, self.pick(self.scope.data_types()), count);
        let mut work = Work { operator: self.pick(&operators(operation)), ..work };
        // Half of the reductions are the kind that has its own fast path.
        if work.operator.is_some() && self.pick(&[false, true]) {
            work.operator = Some(Operator::Sum);
            work.data_type = self.pick(&[DataType::F32, DataType::F16, DataType::Bf16]);
        }
        self.scatter(work)
    }

    /// Draws the values and the placement.
    fn scatter(&mut self, work: Work) -> Work {
        let values = if work.operator.is_some() { self.pick(&Values::ALL) } else { Values::Bits };
        let [in_place, misaligned] = [(); 2].map(|()| self.pick(&[false, true]));
        Work { values, in_place, misaligned, ..work }
    }

    fn parts(&self, operation: Operation) -> usize {
        let (send, recv) = super::parts(operation, self.ranks);
        send.max(recv)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.draw() as usize % choices.len()]
    }

    fn draw(&mut self) -> u64 {
        self.draws = self.draws.wrapping_add(1);
        mix(0, self.draws)
    }
}

fn operators(operation: Operation) -> Vec<Option<Operator>> {
    use Operation::*;
    match operation {
        AllReduce | AllReduceBias | ReduceScatter | ReduceScatterV | Reduce => {
            Operator::ALL.iter().copied().map(Some).collect()
        }
        Scan | ExclusiveScan | AllReduceNorm => vec![Some(Operator::Sum)],
        _ => vec![None],
    }
}
