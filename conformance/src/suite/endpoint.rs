//! One rank's communicator in some library, as the cases use it.

use super::routed::Choices;
use super::step::{NormChoices, Seat, Step};
use crate::matrix::Fault;
use std::{ffi::c_void, ptr::null_mut};
use wccl::{Operation, Operator, Role, Stream};
use wccl_nccl_loader::{self as nccl, Scalar};

/// A call that a library turned down.
#[derive(Debug)]
pub struct Refusal {
    /// Whether the result code blames an argument.
    pub invalid_argument: bool,
    pub message: String,
}

/// A communicator. Errors are messages for the report.
pub trait Endpoint {
    fn seat(&self) -> Result<Seat, String>;

    fn supports(&self, operation: Operation) -> bool;

    /// Queues the calls, as a group if there are several.
    ///
    /// # Safety
    /// Their pointers are null or valid until the stream has run them.
    unsafe fn issue(&self, calls: &[Call], stream: &Stream) -> Result<(), Refusal>;

    /// The asynchronous error.
    fn status(&self) -> Result<(), String>;

    fn split(&self, color: usize, key: i32) -> Result<Box<dyn Endpoint>, String>;

    /// Memory from the library's allocator, registered until the communicator closes.
    fn registered(&mut self, bytes: usize, as_window: bool) -> Result<*mut u8, String>;

    fn close(self: Box<Self>) -> Result<(), String>;
}

/// The arguments of one call, in forms that can also be wrong.
#[derive(Clone)]
pub struct Call {
    pub arguments: nccl::Call,
    pub scalar: Option<Scalar>,
    /// Of an all-to-all-v: counts and indices to send, then counts and indices to receive.
    pub parts: [Vec<usize>; 4],
    pub null_comm: bool,
    /// Of a fused norm, whose residual is the bias: its width, its weight and its scales.
    pub norm: Option<(NormChoices, usize, [*mut c_void; 2])>,
    /// Of a dispatch or a combine: the width of its rows, and its buffers by role.
    pub routing: Option<(Choices, usize, [*mut c_void; Role::ALL.len()])>,
}

impl Call {
    /// The calls that make up a step whose arena is at `base`.
    pub fn all_of(step: &Step, base: *mut u8) -> Vec<Self> {
        use Operation::*;
        let (work, Seat { rank, size }) = (step.work, step.seat);
        let at = |offset: usize| base.wrapping_add(offset).cast();
        // Clients pass null for a buffer that the call does not use.
        let unless = |unused: bool, offset| {
            if unused && step.choice(4, 2) == 0 { null_mut() } else { at(offset) }
        };
        let unused_off_root = |operations: [Operation; 2]| {
            work.count == 0 || rank != step.root() && operations.contains(&work.operation)
        };
        let scalar =
            (work.operator == Some(Operator::PreMulSum)).then(|| match step.choice(5, 2) {
                0 => Scalar::Bits(step.scalar_of(rank)),
                _ => Scalar::InMemory(at(step.scalar)),
            });
        let arguments = nccl::Call {
            operation: work.operation,
            send: unless(unused_off_root([Broadcast, Scatter]), step.send),
            recv: unless(unused_off_root([Reduce, Gather]), step.recv),
            bias: at(step.bias),
            count: work.count,
            data_type: work.data_type as i32,
            operator: work.operator.unwrap_or(Operator::Sum) as i32,
            root: step.root() as i32,
        };
        let norm = work
            .operation
            .row()
            .norms
            .then(|| (step.norm(), work.width, [step.weight, step.scales].map(at)));
        let parts = Default::default();
        let mut call = Self { arguments, scalar, parts, null_comm: false, norm, routing: None };
        if work.routes.is_some() {
            return call.routed(step, step.places.map(at));
        }
        if matches!(work.operation, AllGatherV | ReduceScatterV) {
            let list =
                |which: usize| Vec::from_iter((0..size).map(|peer| step.listed_part(peer)[which]));
            call.parts = [0, 1, 0, 1].map(list);
        }
        if work.operation == AllToAllV {
            for (out, back) in (0..size).map(|peer| (step.part(rank, peer), step.part(peer, rank)))
            {
                let numbers = [out.count, out.send_index, back.count, back.recv_index];
                call.parts.iter_mut().zip(numbers).for_each(|(list, number)| list.push(number));
            }
        }
        if work.operation != Send {
            return vec![call];
        }
        let (to, from) = step.partners();
        let transfer = |operation, peer| Self {
            arguments: nccl::Call { operation, root: peer as i32, ..arguments },
            ..call.clone()
        };
        let mut calls = vec![transfer(Send, to), transfer(Recv, from)];
        calls.rotate_left(step.choice(6 + rank as u64, 2));
        calls
    }

    /// The dispatch, and then the combine if the step is one.
    fn routed(self, step: &Step, mut places: [*mut c_void; Role::ALL.len()]) -> Vec<Self> {
        let (choices, tokens) = (step.routed(), step.tokens(step.seat.rank));
        for role in
            [Role::TokenWeights, Role::ReceivedWeights].into_iter().filter(|_| !choices.has_weights)
        {
            places[role as usize] = null_mut();
        }
        if choices.scales == 0 {
            places[Role::TokenScales as usize] = null_mut();
        }
        let call =
            |operation, ([from, to], data_type, width): ([Role; 2], wccl::DataType, usize)| {
                let (send, recv) = (places[from as usize], places[to as usize]);
                let (count, data_type) = (tokens * width, data_type as i32);
                let arguments =
                    nccl::Call { operation, send, recv, count, data_type, ..self.arguments };
                Self { arguments, routing: Some((choices, width, places)), ..self.clone() }
            };
        let rows = ([Role::Input, Role::Output], step.work.data_type, step.work.width);
        let combine =
            (step.work.operation == Operation::Combine).then(|| call(Operation::Combine, rows));
        [call(Operation::Dispatch, step.dispatched())].into_iter().chain(combine).collect()
    }

    /// One of the root's calls with a bad argument, and words of which the error must have one.
    pub fn spoiled(step: &Step, base: *mut u8, fault: Fault) -> (Self, &'static [&'static str]) {
        let mut calls = Self::all_of(step, base);
        let unaffected = if fault == Fault::NullRecv { Operation::Send } else { Operation::Recv };
        calls.retain(|call| call.arguments.operation != unaffected);
        let mut call = calls.remove(0);
        let arguments = &mut call.arguments;
        match fault {
            Fault::NullSend => arguments.send = null_mut(),
            Fault::NullRecv => arguments.recv = null_mut(),
            Fault::NullBias => arguments.bias = null_mut(),
            Fault::NullComm => call.null_comm = true,
            Fault::NegativeRoot => arguments.root = -1,
            Fault::LargeRoot => arguments.root = step.seat.size as i32,
            Fault::UnknownType => arguments.data_type = 77,
            Fault::UnknownOperator => arguments.operator = 77,
            Fault::HugeCount => {
                arguments.count = usize::MAX / 2;
                call.parts.iter_mut().step_by(2).for_each(|counts| counts.fill(usize::MAX / 2));
            }
        }
        if matches!(fault, Fault::NullComm | Fault::UnknownType | Fault::UnknownOperator) {
            // Making the operator would be refused first.
            call.scalar = None;
            arguments.operator =
                if fault == Fault::UnknownOperator { arguments.operator } else { 0 };
        }
        let words: &[&str] = match fault {
            Fault::NullSend => &["send", "input"],
            Fault::NullRecv => &["recv", "receive", "output"],
            Fault::NullBias => &["bias"],
            Fault::NullComm => &["comm"],
            Fault::NegativeRoot | Fault::LargeRoot => &["root", "peer"],
            Fault::UnknownType => &["type"],
            Fault::UnknownOperator => &["op"],
            Fault::HugeCount => &["count"],
        };
        (call, words)
    }
}
