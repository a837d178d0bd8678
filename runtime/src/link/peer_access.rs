//! How far apart two GPUs may be for peer access. Across a processor's host bridges it is often
//! slower than host memory, and on some boards it loses data. The limits are NCCL's and RCCL's.

use crate::{
    Backend, Device, Error, ErrorKind, Result,
    gpu::{Interconnect, Slot, has_amd_processors},
    values::Distance,
};

/// What one end finds between its GPU and another of the host.
pub(super) struct Gap {
    pub distance: Distance,
    /// Whether the driver has said if a fabric joins the two.
    is_certain: bool,
    backend: Backend,
}

impl Gap {
    pub fn between(device: &Device, ours: &str, theirs: &str) -> Self {
        // Partitions of a card differ in the last digit at most.
        let is_one_card = ours.split('.').next() == theirs.split('.').next();
        let interconnect = device.interconnect(theirs);
        let distance = match interconnect {
            Some(Interconnect::NvLink | Interconnect::Xgmi) => Distance::Fabric,
            None if is_one_card => Distance::Fabric,
            _ => Slot::of_gpu(ours).distance(&Slot::of_gpu(theirs)),
        };
        Self { distance, is_certain: interconnect.is_some(), backend: device.backend() }
    }

    /// For a communicator with so many `gpus` on this host. `level` is `NCCL_P2P_LEVEL`.
    pub fn check(&self, gpus: usize, level: Option<Distance>) -> Result<()> {
        let (distance, limit) = (self.distance, level.unwrap_or_else(|| self.usual_limit(gpus)));
        if distance <= limit {
            return Ok(());
        }
        let whose = if level.is_some() { "" } else { " on such a machine, unless it is set" };
        let message =
            format_args!("their GPUs are {distance} apart, and NCCL_P2P_LEVEL is {limit}{whose}");
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    fn usual_limit(&self, gpus: usize) -> Distance {
        let is_trusted = (self.backend == Backend::Hip || gpus <= 2) && has_amd_processors();
        // To give up what may be a fabric would cost the most, so there the join test decides.
        if is_trusted || !self.is_certain { Distance::System } else { Distance::Switches }
    }
}
