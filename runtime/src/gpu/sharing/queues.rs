//! Under HIP, hardware queues of their own for the streams that its pool has no room for.

use crate::{
    Result,
    gpu::{context::Gpu, driver::abi::RawStream},
};
use std::sync::atomic::Ordering::Relaxed;

/// HIP's pool has four hardware queues, and the null stream takes one.
const FREE_QUEUES: usize = 3;

impl Gpu {
    /// A stream with a queue of its own, or else a place in the pool until [`Self::leave_pool`].
    pub fn stream_apart(&self) -> Result<Option<RawStream>> {
        let sharers = self.sharing.side_by_side.load(Relaxed);
        let own_queue = self.driver.vendor.own_queue();
        let room =
            if sharers > 1 && own_queue.is_some() { sharers.min(FREE_QUEUES) } else { usize::MAX };
        let count = |others| (others < room).then_some(others + 1);
        let is_pooled = self.sharing.pooled_streams.fetch_update(Relaxed, Relaxed, count).is_ok();
        let Some(create) = own_queue.filter(|_| !is_pooled) else { return Ok(None) };
        let every_unit = vec![u32::MAX; self.info.compute_units.div_ceil(32) as usize];
        let mut raw = RawStream::default();
        // SAFETY: the pointers are to locals, and the length is that of the mask.
        self.call("create a stream with a hardware queue of its own", |_| unsafe {
            create(&mut raw, every_unit.len() as u32, every_unit.as_ptr())
        })?;
        Ok(Some(raw))
    }

    pub fn leave_pool(&self) {
        self.sharing.pooled_streams.fetch_sub(1, Relaxed);
    }
}
