//! A communicator reached through the NCCL ABI.

use super::endpoint::{Call, Endpoint, Refusal};
use super::step::Seat;
use super::text;
use wccl::{DataType, Operation, Stream};
use wccl_nccl_loader::{self as nccl, Communicator};

/// # Safety
/// As for [`Endpoint::issue`].
unsafe fn make(communicator: &Communicator, call: &Call, stream: &Stream) -> nccl::Result<()> {
    let null = Communicator::null(communicator.library());
    let communicator = if call.null_comm { &null } else { communicator };
    let mut arguments = call.arguments;
    arguments.data_type = abi_type(arguments.data_type);
    // SAFETY: the caller's promise.
    let made = unsafe {
        if let Some(scalar) = call.scalar {
            arguments.operator = communicator.premultiplied_sum(scalar, arguments.data_type)?;
        }
        if arguments.operation == Operation::AllToAllV {
            let parts = call.parts.each_ref().map(Vec::as_slice);
            communicator.all_to_all_v(&arguments, parts, stream.as_raw())
        } else {
            communicator.call(&arguments, stream.as_raw())
        }
    };
    // Clients destroy the operator at once, even inside a group.
    made.and(call.scalar.map_or(Ok(()), |_| communicator.destroy_operator(arguments.operator)))
}

/// The ABI has one pair of codes for fp8, and the GPU decides which family they mean.
fn abi_type(code: i32) -> i32 {
    match DataType::from_code(code as u32) {
        Some(DataType::F8E4M3Fnuz) => DataType::F8E4M3 as i32,
        Some(DataType::F8E5M2Fnuz) => DataType::F8E5M2 as i32,
        _ => code,
    }
}

impl Endpoint for Communicator<'static> {
    fn seat(&self) -> Result<Seat, String> {
        self.rank_and_size().map(|(rank, size)| Seat { rank, size }).map_err(text)
    }

    fn supports(&self, operation: Operation) -> bool {
        self.library().is_wccl() || self.library().has(operation)
    }

    unsafe fn issue(&self, calls: &[Call], stream: &Stream) -> Result<(), Refusal> {
        // SAFETY: the caller's promise.
        let all = || calls.iter().try_for_each(|call| unsafe { make(self, call, stream) });
        let issued = if calls.len() == 1 { all() } else { self.group(all) };
        issued.map_err(|why| Refusal { invalid_argument: why.invalid_argument, message: text(why) })
    }

    fn status(&self) -> Result<(), String> {
        Communicator::status(self).map_err(text)
    }

    fn split(&self, color: usize, key: i32) -> Result<Box<dyn Endpoint>, String> {
        Ok(Box::new(Communicator::split(self, color as i32, key).map_err(text)?))
    }

    fn registered(&mut self, bytes: usize, is_window: bool) -> Result<*mut u8, String> {
        Communicator::registered(self, bytes, is_window).map_err(text)
    }

    fn close(self: Box<Self>) -> Result<(), String> {
        Communicator::close(*self).map_err(text)
    }
}
