//! What only NCCL's interface asks of a rank.

use super::Communicator;
use crate::{Result, engine::GpuExecutor};

impl Communicator {
    /// The first half of closing: waits for the calls made so far and for their delivery. No call
    /// may follow.
    #[doc(hidden)]
    pub fn deliver(&self) -> Result<()> {
        self.synchronize()?;
        self.connected(|links| links.fabric.close())?;
        self.status()
    }

    /// The bytes that this rank has allocated on its GPU.
    #[doc(hidden)]
    pub fn gpu_bytes(&self) -> usize {
        if self.device().is_cpu() {
            return 0;
        }
        self.connected(|links| Ok(GpuExecutor::MARK_BYTES + links.fabric.gpu_bytes())).unwrap_or(0)
    }
}
