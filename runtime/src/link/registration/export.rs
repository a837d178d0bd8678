//! Whether peers may use a range, and what they need to map it.

use std::ops::Range;

use super::registry::{Exported, Registry};
use crate::{
    Backend, Error, Result,
    gpu::Purpose,
    link::shared::{Block, Ticket},
};

impl Registry {
    pub(super) fn export(&self, range: Range<u64>, purpose: Purpose) -> Result<Exported> {
        let (device, has_importers) = (&self.device, self.other_processes().next().is_some());
        let block = Block::holding(&range).filter(|block| block.is_host() == device.is_cpu());
        let writable = device.backend() != Backend::Hip || block.is_some();
        if !writable && !self.reads_coarse {
            return Err(Error::invalid("these GPUs can share only memory from wccl's allocator"));
        }
        let (ticket, loan) = match block {
            Some(block) if device.is_cpu() => (Some((block.ticket(device), block.start())), None),
            None if device.is_cpu() && !has_importers => (None, None),
            None if device.is_cpu() => {
                let why = "other processes can map only host memory from wccl's allocator";
                return Err(Error::invalid(why));
            }
            _ => {
                let (allocation, Range { start, end }) = device.allocation_around(&range)?;
                let bytes = (end - start) as usize;
                let ticket = match block {
                    Some(block) => (block.ticket(device), block.start()),
                    // Memory that cannot be exported is not opened by peer access either.
                    None => {
                        (Ticket::Gpu { start, bytes, handle: Ok(device.export(start)?) }, start)
                    }
                };
                let lend = || device.loans()?.lend(allocation, bytes, purpose, self.is_bounded);
                (Some(ticket), has_importers.then(lend).transpose()?)
            }
        };
        let ticket = ticket.map(|(ticket, start)| (ticket, (range.start - start) as usize));
        Ok(Exported { range, writable, ticket, loan })
    }
}
