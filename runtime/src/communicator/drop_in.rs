//! What only NCCL's interface asks of a rank.

use super::Communicator;
use crate::{Result, engine::Engine, sync::lock};

impl Communicator {
    /// The first half of closing: waits for the calls made so far and for their delivery. No call
    /// may follow.
    #[doc(hidden)]
    pub fn deliver(&self) -> Result<()> {
        if let Engine::Cpu(engine) = self.engine() {
            self.status()?;
            engine.drain();
        }
        self.synchronize()?;
        self.connected(|links| {
            let delivered = links.fabric.close().and(links.watchdog.finish());
            links.mesh.finish_calls();
            delivered
        })?;
        self.status()
    }

    /// The bytes that this rank has allocated on its GPU.
    #[doc(hidden)]
    pub fn gpu_bytes(&self) -> usize {
        let Engine::Gpu(engine) = self.engine() else { return 0 };
        let executor = lock(engine).as_ref().map_or(0, |engine| engine.executor.gpu_bytes());
        executor + self.connected(|links| Ok(links.fabric.gpu_bytes())).unwrap_or(0)
    }
}
