//! The communication kernels, and which one suits a plan.

use wccl_core::{
    descriptor::{KIND_LINES, QUICK_SUM_THREADS, Routed, SMALL_PORTS, Work},
    signature::{HOT_TYPES, Signature},
};

use super::shape::Shape;
use crate::{Device, Result, gpu::Kernel};

/// One kernel's builds for up to 1, 3 and 7 peers.
struct ByPeers([Kernel; 3]);

impl ByPeers {
    /// `load` gets the most ranks of each.
    fn load(load: impl Fn(u32) -> Result<Kernel>) -> Result<Self> {
        Ok(Self([load(2)?, load(4)?, load(8)?]))
    }

    fn suiting(&self, peers: u32) -> &Kernel {
        &self.0[peers.clamp(1, SMALL_PORTS - 1).ilog2() as usize]
    }
}

/// The kernels for one kind of arithmetic.
struct Family {
    general: Kernel,
    small: ByPeers,
}

/// The kernels of a dispatch, or of a combine.
struct Routers {
    /// They differ in the quick attempt, and all take any number of peers.
    lines: ByPeers,
    bulk: Kernel,
    simple_bulk: Kernel,
}

impl Routers {
    fn load(device: &Device, operation: &str) -> Result<Self> {
        let load =
            |way: &str| device.kernel("routing", &format!("wccl_{operation}_{way}"))?.coexisting();
        let lines = ByPeers::load(|ranks| load(&format!("lines_{ranks}")))?;
        Ok(Self { lines, bulk: load("bulk")?, simple_bulk: load("simple_bulk")? })
    }
}

/// Loaded when joining, since loading can wait for a kernel that spins.
pub(crate) struct Kernels {
    copy: Family,
    /// One for each of the [`HOT_TYPES`].
    sums: Vec<Family>,
    any: Family,
    pub(super) transfers: Kernel,
    dispatch: Routers,
    combine: Routers,
}

impl Kernels {
    pub fn load(device: &Device) -> Result<Self> {
        let load = |name: &str| device.kernel("collectives", &format!("wccl_{name}"))?.coexisting();
        let family = |name: &str| {
            let small = ByPeers::load(|ranks| load(&format!("small_{name}_{ranks}")))?;
            Ok(Family { general: load(name)?, small })
        };
        let sums = HOT_TYPES.iter().map(|data_type| family(&format!("sum_{data_type}")));
        Ok(Self {
            copy: family("copy")?,
            sums: sums.collect::<Result<_>>()?,
            any: family("any")?,
            transfers: load("transfers")?,
            dispatch: Routers::load(device, "dispatch")?,
            combine: Routers::load(device, "combine")?,
        })
    }

    /// Of the hungriest kernel.
    pub fn resident_blocks(&self, threads: u32) -> Result<u32> {
        let families = self.sums.iter().chain([&self.any, &self.copy]);
        let routers = [&self.dispatch, &self.combine]
            .into_iter()
            .flat_map(|it| it.lines.0.iter().chain([&it.bulk, &it.simple_bulk]));
        let members = families.flat_map(|family| family.small.0.iter().chain([&family.general]));
        let mut all = members.chain(routers).chain([&self.transfers]);
        all.try_fold(u32::MAX, |least, kernel| Ok(least.min(kernel.resident_blocks(threads)?)))
    }

    /// Also decides on the quick attempt.
    pub(super) fn for_routed(&self, work: &mut Routed, shape: &Shape, wave: u32) -> &Kernel {
        let routers = if work.counts != 0 { &self.dispatch } else { &self.combine };
        let is_simple = work.is_simple(wave) && shape.has_warp_for_each(work.jobs().into());
        if work.kind & KIND_LINES == 0 {
            return if is_simple { &routers.simple_bulk } else { &routers.bulk };
        }
        work.executor.try_quick(is_simple.into());
        routers.lines.suiting(work.ranks - 1)
    }

    /// Also decides on the quick attempt.
    pub(super) fn for_plan(
        &self,
        call: &Signature,
        work: &mut Work,
        shape: &Shape,
        wave: u32,
    ) -> &Kernel {
        let hot = HOT_TYPES.iter().position(|&hot| hot == call.data_type).unwrap_or(0);
        let sums =
            call.is_hot() && work.has_plain_wires() && !work.visits() && work.has_aligned_rows();
        let sums = sums.then(|| &self.sums[hot]);
        let is_bare = work.task.epilogue.bias == 0 && work.norm.width == 0;
        let copies = is_bare && work.phases.fold.repeat == 0;
        let whole = if copies { Some(&self.copy) } else { sums }.filter(|_| work.is_aligned_to(8));
        if shape.has_warp_for_each(work.tiles)
            && let Some(family) = whole.or(is_bare.then_some(&self.any))
            && work.is_small()
        {
            let attempt =
                work.quick_attempt(wave).filter(|_| shape.grid.threads <= QUICK_SUM_THREADS);
            work.executor.try_quick(attempt.unwrap_or(0));
            return family.small.suiting((work.reads | work.writes).count_ones());
        }
        if !call.operation.reduces() {
            return &self.copy.general;
        }
        let fits =
            work.is_quick_in_place() && shape.has_warp_for_each(work.channels.count().into());
        work.executor.try_quick(fits.into());
        &sums.unwrap_or(&self.any).general
    }
}
