//! One rank's communicator in some library, as the cases use it.

use super::step::{Seat, Step};
use crate::matrix::Fault;
use std::ffi::c_void;
use std::ptr::null_mut;
use wccl::{Operation, Operator, Stream};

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

/// A rank's factor in a premultiplied sum.
#[derive(Clone, Copy)]
pub enum Scalar {
    Bits(u64),
    InMemory(*mut c_void),
}

/// The arguments of one call, in forms that can also be wrong.
#[derive(Clone)]
pub struct Call {
    pub operation: Operation,
    pub send: *mut c_void,
    pub recv: *mut c_void,
    pub bias: *mut c_void,
    pub count: usize,
    pub data_type: i32,
    pub operator: i32,
    pub scalar: Option<Scalar>,
    /// Or the peer.
    pub root: i32,
    /// Of an all-to-all-v: counts and indices to send, then counts and indices to receive.
    pub parts: [Vec<usize>; 4],
    pub null_comm: bool,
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
        let mut call = Self {
            operation: work.operation,
            send: unless(unused_off_root([Broadcast, Scatter]), step.send),
            recv: unless(unused_off_root([Reduce, Gather]), step.recv),
            bias: at(step.bias),
            count: work.count,
            data_type: work.data_type as i32,
            operator: work.operator.unwrap_or(Operator::Sum) as i32,
            scalar,
            root: step.root() as i32,
            parts: Default::default(),
            null_comm: false,
        };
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
        let receive = Self { operation: Recv, root: from as i32, ..call.clone() };
        let mut calls = vec![Self { root: to as i32, ..call }, receive];
        calls.rotate_left(step.choice(6 + rank as u64, 2));
        calls
    }

    /// One of the root's calls with a bad argument, and words of which the error must have one.
    pub fn spoiled(step: &Step, base: *mut u8, fault: Fault) -> (Self, &'static [&'static str]) {
        let mut calls = Self::all_of(step, base);
        let unaffected = if fault == Fault::NullRecv { Operation::Send } else { Operation::Recv };
        calls.retain(|call| call.operation != unaffected);
        let mut call = calls.remove(0);
        match fault {
            Fault::NullSend => call.send = null_mut(),
            Fault::NullRecv => call.recv = null_mut(),
            Fault::NullBias => call.bias = null_mut(),
            Fault::NullComm => call.null_comm = true,
            Fault::NegativeRoot => call.root = -1,
            Fault::LargeRoot => call.root = step.seat.size as i32,
            Fault::UnknownType => call.data_type = 77,
            Fault::UnknownOperator => call.operator = 77,
            Fault::HugeCount => {
                call.count = usize::MAX / 2;
                call.parts.iter_mut().step_by(2).for_each(|counts| counts.fill(usize::MAX / 2));
            }
        }
        if matches!(fault, Fault::NullComm | Fault::UnknownType | Fault::UnknownOperator) {
            // Making the operator would be refused first.
            call.scalar = None;
            call.operator = if fault == Fault::UnknownOperator { call.operator } else { 0 };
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
