//! Tuning for GPUs whose fences write back and invalidate whole caches, as AMD's do.
//!
//! Each bulk step pays for such fences, so there the bulk memory goes to fewer channels with longer
//! slots, and a block moves each. Lines need no fence, and keep all their channels.

use crate::{descriptor::Bank, tuning::Agreement};

/// What a step of a long call moves at least on such a GPU.
pub const FENCE_BYTES: u32 = 32 << 10;

impl Agreement {
    /// The same memory, laid out so that each step of a long call moves `fence_bytes`.
    #[must_use]
    pub fn amortising_fences(mut self, fence_bytes: u32) -> Self {
        /// So many channels are halved for any length of slot, down to one for a block of four.
        const MANY: u32 = 65;
        let longest = self.tuning.bulk_slot.max(fence_bytes);
        let merge = |bank: &mut Bank| {
            let are_many = |bank: &Bank| bank.bulk_channels >= MANY.max(bank.channels / 4 + 1);
            while bank.bulk_channels > 1 && (bank.bulk_bytes < fence_bytes || are_many(bank)) {
                bank.bulk_channels /= 2;
                bank.bulk_bytes = longest.min(2 * bank.bulk_bytes);
            }
        };
        merge(&mut self.geometry.transfers);
        merge(&mut self.geometry.exchanges);
        merge(&mut self.geometry.collectives);
        self.geometry.near.iter_mut().for_each(merge);
        Self { fence_bytes, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        DataType,
        Operation::{self, *},
        Operator,
        descriptor::{Link, Work},
        placement::{Placement, Reach},
        plan::Collective,
        signature::Signature,
    };

    fn plan(agreed: &Agreement, operation: Operation, count: u64) -> Work {
        let (data_type, operator) = (DataType::U8, Operator::Sum);
        let signature = Signature { sequence: 0, operation, data_type, operator, root: 0, count };
        let call = Collective::new(signature, 0, 0);
        let mut work = Work::default();
        agreed.plan(1, &call, |_| Link::default(), &mut work);
        work
    }

    #[test]
    fn every_step_of_a_long_call_moves_enough_for_its_fences_in_no_more_memory() {
        const COUNT: u64 = 256 << 20;
        for reach in [Reach::Device, Reach::Host, Reach::Network] {
            for (ranks, workers) in (2..=20).flat_map(|n| [7, 128, 224, 1024].map(|w| (n, w))) {
                let plain = Agreement::new(Placement::uniform(ranks, reach), workers, None);
                let agreed = plain.amortising_fences(FENCE_BYTES);
                assert!(agreed.geometry.bytes() <= plain.geometry.bytes());
                assert!(agreed.geometry.transfer_bytes() <= plain.geometry.transfer_bytes());
                assert!(
                    agreed.transfer([0, 1], Send, DataType::U8, COUNT).tile_bytes >= FENCE_BYTES
                );
                for operation in [AllReduce, AllGather, ReduceScatter, Broadcast] {
                    let work = plan(&agreed, operation, COUNT);
                    for step in &work.steps[..work.step_count.into()] {
                        let peers = ((step.sources | step.dests) & !(1 << work.own)).count_ones();
                        assert!(peers * work.task.tile >= FENCE_BYTES, "{operation} {agreed:?}");
                    }
                }
            }
        }
    }
}
