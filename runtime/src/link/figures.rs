//! What ranks have measured of their links, and the tuning that all of them take from it.

use wccl_core::{cost::Figures, tuning::Agreement};

use crate::{
    Result,
    bootstrap::{
        Control,
        wire::{Reader, Writer},
    },
};

/// For the slowest kind of mapped link, and for the network.
#[derive(Clone, Copy, Default)]
pub(super) struct Measured {
    pub mapped: Option<Figures>,
    pub network: Option<Figures>,
}

impl Measured {
    /// Collective. The best that any rank has found.
    pub fn agree(self, control: &Control) -> Result<Self> {
        let mut writer = Writer::default();
        for figures in [self.mapped, self.network] {
            let [latency, rate] =
                figures.map_or([0; 2], |it| [it.nanoseconds, it.megabytes_per_second]);
            writer.u32(latency).u32(rate);
        }
        let mut agreed = Self::default();
        for message in control.all_gather(&writer.0)? {
            let mut reader = Reader(&message);
            for best in [&mut agreed.mapped, &mut agreed.network] {
                let found =
                    Figures { nanoseconds: reader.u32()?, megabytes_per_second: reader.u32()? };
                if found.megabytes_per_second > 0 {
                    *best = Some(best.map_or(found, |best| best.best(found)));
                }
            }
        }
        Ok(agreed)
    }

    pub fn tune(self, agreed: &mut Agreement) {
        let (reach, near) = (agreed.placement.reach, agreed.placement.near);
        if let Some(figures) = if reach.is_network() { self.network } else { self.mapped } {
            agreed.tuning = agreed.tuning.measured(reach, figures);
        }
        if let Some(figures) = self.mapped {
            agreed.near_tuning = agreed.near_tuning.measured(near, figures);
        }
    }
}
