//! The architecture table. A new GPU is one row here; other code asks for capabilities.

use bitflags::bitflags;

use crate::primitives::LaneMap::{self, Mfma, Mma, RepeatedWmma, SplitWmma};

/// Who makes a GPU, and so which runtime drives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// Driven through HIP.
    Amd,
    /// Driven through CUDA.
    Nvidia,
}

/// The fp8 encoding that a GPU converts in hardware, and that frameworks on it therefore use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fp8Format {
    /// No conversion instructions.
    None,
    /// The Open Compute formats.
    Ocp,
    /// No negative zero and a single NaN.
    Fnuz,
}

bitflags! {
    /// What sets a GPU apart.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Capabilities: u32 {
        /// A peer's writes over PCIe need a flush of the host data path, so `auto` takes `shm`.
        const NEEDS_HDP_FLUSH = 1;
        /// There is a pool of uncached device memory.
        const UNCACHED_MEMORY = 1 << 1;
        /// Host memory is the GPU's own.
        const APU = 1 << 2;
        /// A kernel may start before the one ahead of it in the stream has ended.
        const DEPENDENT_LAUNCH = 1 << 3;
        /// A kernel's system fences cover ordinary memory, which on AMD takes instructions that
        /// write back and invalidate L2. Without that, peers must not even read coarse memory.
        const FENCES_COARSE_MEMORY = 1 << 4;
    }
}

/// Launch shapes to start from. They are local choices: ranks need not agree on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridDefaults {
    /// Threads in a block.
    pub threads: u32,
    /// The most blocks that one call uses.
    pub blocks: u32,
    /// 16-byte loads that a lane has in flight for each source.
    pub unroll: u32,
}

/// One GPU, or one family that runs the same code.
#[derive(Debug, PartialEq, Eq)]
pub struct Architecture {
    /// The compiler's name for the target.
    pub name: &'static str,
    /// Who makes it.
    pub vendor: Vendor,
    /// Lanes in a wavefront.
    pub wave: u32,
    /// How a matrix product lies in them.
    pub lane_map: LaneMap,
    /// The native fp8 encoding.
    pub fp8: Fp8Format,
    /// What sets it apart.
    pub capabilities: Capabilities,
    /// Launch shapes.
    pub tuning: GridDefaults,
    /// The target to try when the runtime refuses this one's code: a generic one, or PTX.
    pub fallback: Option<&'static str>,
    /// For a generic target, the chips without a row that it serves.
    pub serves: &'static [&'static str],
}

const HDP: Capabilities = Capabilities::NEEDS_HDP_FLUSH;
const UNCACHED: Capabilities = Capabilities::UNCACHED_MEMORY;
const HDP_UNCACHED: Capabilities = HDP.union(UNCACHED);
const FENCES: Capabilities = Capabilities::FENCES_COARSE_MEMORY;
const DEPENDENT: Capabilities = FENCES.union(Capabilities::DEPENDENT_LAUNCH);

const CDNA: GridDefaults = GridDefaults { threads: 256, blocks: 56, unroll: 2 };
const RDNA: GridDefaults = GridDefaults { threads: 256, blocks: 16, unroll: 4 };
const CUDA: GridDefaults = GridDefaults { threads: 256, blocks: 64, unroll: 4 };

const fn cdna(name: &'static str, fp8: Fp8Format, capabilities: Capabilities) -> Architecture {
    let vendor = Vendor::Amd;
    Architecture {
        name,
        vendor,
        wave: 64,
        lane_map: Mfma,
        fp8,
        capabilities,
        tuning: CDNA,
        fallback: None,
        serves: &[],
    }
}

const fn rdna(
    name: &'static str,
    lane_map: LaneMap,
    fp8: Fp8Format,
    capabilities: Capabilities,
    generic: &'static str,
) -> Architecture {
    Architecture {
        wave: 32,
        lane_map,
        tuning: RDNA,
        fallback: Some(generic),
        ..cdna(name, fp8, capabilities)
    }
}

const fn generic(
    name: &'static str,
    lane_map: LaneMap,
    fp8: Fp8Format,
    capabilities: Capabilities,
    serves: &'static [&'static str],
) -> Architecture {
    Architecture { fallback: None, serves, ..rdna(name, lane_map, fp8, capabilities, name) }
}

const fn cuda(
    name: &'static str,
    fp8: Fp8Format,
    capabilities: Capabilities,
    ptx: &'static str,
) -> Architecture {
    Architecture { vendor: Vendor::Nvidia, tuning: CUDA, ..rdna(name, Mma, fp8, capabilities, ptx) }
}

/// Every GPU that wccl has kernels for. NVIDIA's rows are in ascending order.
pub static ARCHITECTURES: &[Architecture] = &[
    cdna("gfx906", Fp8Format::None, HDP_UNCACHED),
    cdna("gfx908", Fp8Format::None, HDP_UNCACHED),
    cdna("gfx90a", Fp8Format::None, UNCACHED.union(FENCES)),
    cdna("gfx942", Fp8Format::Fnuz, UNCACHED.union(FENCES)),
    cdna("gfx950", Fp8Format::Ocp, UNCACHED.union(FENCES)),
    rdna("gfx1030", Mma, Fp8Format::None, HDP_UNCACHED, "gfx10-3-generic"),
    rdna("gfx1100", RepeatedWmma, Fp8Format::None, HDP_UNCACHED, "gfx11-generic"),
    rdna("gfx1101", RepeatedWmma, Fp8Format::None, HDP_UNCACHED, "gfx11-generic"),
    rdna("gfx1102", RepeatedWmma, Fp8Format::None, HDP_UNCACHED, "gfx11-generic"),
    rdna(
        "gfx1151",
        RepeatedWmma,
        Fp8Format::None,
        HDP_UNCACHED.union(Capabilities::APU),
        "gfx11-generic",
    ),
    rdna("gfx1200", SplitWmma, Fp8Format::Ocp, HDP.union(FENCES), "gfx12-generic"),
    rdna("gfx1201", SplitWmma, Fp8Format::Ocp, HDP.union(FENCES), "gfx12-generic"),
    generic(
        "gfx10-3-generic",
        Mma,
        Fp8Format::None,
        HDP_UNCACHED,
        &["gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
    ),
    generic(
        "gfx11-generic",
        RepeatedWmma,
        Fp8Format::None,
        HDP_UNCACHED,
        &["gfx1103", "gfx1150", "gfx1152", "gfx1153"],
    ),
    generic("gfx12-generic", SplitWmma, Fp8Format::Ocp, HDP.union(FENCES), &[]),
    cuda("sm_75", Fp8Format::None, FENCES, "compute_75"),
    cuda("sm_80", Fp8Format::None, FENCES, "compute_75"),
    cuda("sm_90", Fp8Format::Ocp, DEPENDENT, "compute_90"),
    cuda("sm_100", Fp8Format::Ocp, DEPENDENT, "compute_90"),
    cuda("sm_120", Fp8Format::Ocp, DEPENDENT, "compute_90"),
];

impl Architecture {
    /// The row for HIP's `gcnArchName`, such as `gfx942:sramecc+:xnack-`, or else its generic one.
    pub fn amd(name: &str) -> Option<&'static Self> {
        let chip = name.split(':').next()?;
        Self::of(Vendor::Amd).find(|row| row.name == chip || row.serves.contains(&chip))
    }

    /// The newest row that is not newer than this compute capability.
    pub fn nvidia(major: u32, minor: u32) -> Option<&'static Self> {
        let capability = major.saturating_mul(10).saturating_add(minor);
        let runs =
            |row: &&Self| row.name["sm_".len()..].parse().is_ok_and(|n: u32| n <= capability);
        Self::of(Vendor::Nvidia).filter(runs).last()
    }

    /// The rows of one vendor.
    pub fn of(vendor: Vendor) -> impl Iterator<Item = &'static Self> {
        ARCHITECTURES.iter().filter(move |row| row.vendor == vendor)
    }

    /// The targets whose code this GPU runs, best first.
    pub fn targets(&self) -> impl Iterator<Item = &'static str> + use<> {
        core::iter::once(self.name).chain(self.fallback)
    }

    /// Whether the GPU has all of these capabilities.
    pub const fn has(&self, capabilities: Capabilities) -> bool {
        self.capabilities.contains(capabilities)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amd_names_find_their_row_or_generic_target() {
        let name = |chip| Architecture::amd(chip).map(|row| row.name);
        assert_eq!(name("gfx942:sramecc+:xnack-"), Some("gfx942"));
        assert_eq!(name("gfx1150"), Some("gfx11-generic"));
        assert_eq!(name("gfx1031"), Some("gfx10-3-generic"));
        for unknown in ["gfx900", "gfx1010", "gfx1250", "gfx11", "sm_90", ""] {
            assert_eq!(name(unknown), None, "{unknown}");
        }
    }

    #[test]
    fn nvidia_gpus_take_the_newest_row_they_can_run() {
        let name = |major, minor| Architecture::nvidia(major, minor).map(|row| row.name);
        assert_eq!(name(7, 0), None);
        assert_eq!(name(8, 9), Some("sm_80"));
        assert_eq!(name(9, 0), Some("sm_90"));
        assert_eq!(name(14, 0), Some("sm_120"));
    }

    #[test]
    fn rows_are_consistent() {
        for row in ARCHITECTURES {
            assert_eq!(row.tuning.threads % row.wave, 0, "{}", row.name);
            assert_eq!(row.lane_map.lanes(), row.wave as usize, "{}", row.name);
            if let (Vendor::Amd, Some(generic)) = (row.vendor, row.fallback) {
                assert_eq!(Architecture::amd(generic).map(|g| g.wave), Some(row.wave));
            }
        }
    }
}
