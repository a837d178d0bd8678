//! The cost model: how a link's measured figures move the thresholds of its kind.
//!
//! A step costs its latency, and a byte the inverse of the bandwidth. Every threshold weighs a step
//! against bytes, so each follows their product: the bytes that one step is *worth*.

use core::fmt;

use crate::{packing::LEAST_BYTES, placement::Reach, tuning::Tuning};

/// With less, memory is so much faster than the link that a FIFO's copies are lost in the wait.
const FAST_MEGABYTES: u32 = 100_000;
/// What one channel carries at the least, on a link of any latency that we know.
const CHANNEL_MEGABYTES: u64 = 512;
const LEAST_CHANNELS: u32 = 64;

/// What a rank has measured of its links of one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Figures {
    /// From a store or a send until the peer can see it.
    pub nanoseconds: u32,
    /// What the rank can send to all those peers together.
    pub megabytes_per_second: u32,
}

impl Figures {
    /// Noise only ever makes a link seem slower.
    #[must_use]
    pub fn best(self, other: Self) -> Self {
        Self {
            nanoseconds: self.nanoseconds.min(other.nanoseconds),
            megabytes_per_second: self.megabytes_per_second.max(other.megabytes_per_second),
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let micros = f64::from(self.nanoseconds) / 1e3;
        write!(f, "{micros:.1} µs and {} MB/s", self.megabytes_per_second)
    }
}

/// What a link crosses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    /// NVLink, xGMI, or one GPU's memory.
    Fabric,
    Pcie,
    Rdma,
    /// Between CPU ranks.
    Memory,
    Tcp,
}

impl Carrier {
    /// The least size of a sum that gains by packing, if ranks pack and unpack a byte in under half
    /// of the time that it takes to cross. That changes bits, so it goes by what such links usually
    /// carry, and not by a measurement.
    pub fn packs_from(self, has_cpu_ranks: bool) -> Option<u64> {
        /// Packing makes a call so much longer, whatever its size.
        const MICROSECONDS: u64 = 20;
        let packed_megabytes = if has_cpu_ranks { 3000 } else { FAST_MEGABYTES };
        let megabytes = match self {
            Self::Fabric => 300_000,
            Self::Pcie => 25_000,
            Self::Rdma => 12_000,
            Self::Memory => 10_000,
            Self::Tcp => 1000,
        };
        let least = class(MICROSECONDS * u64::from(megabytes)).max(LEAST_BYTES);
        (2 * megabytes <= packed_megabytes).then_some(least)
    }
}

/// The nearest power of two, so that most joins on one machine choose alike.
fn class(value: u64) -> u64 {
    1 << (value.max(1) * 181 / 128).ilog2()
}

impl Tuning {
    /// This row of its kind of link, for links with these figures. The FIFOs keep their shape.
    #[must_use]
    pub fn measured(self, reach: Reach, link: Figures) -> Self {
        // What the executor, and over a network the proxy, adds to each step.
        let (step_nanoseconds, least, most) = match reach {
            Reach::Network => (10_000, 16 << 10, 256 << 10),
            Reach::CpuNetwork => (4000, 16 << 10, 256 << 10),
            // Over PCIe, the slowest of these, the fence of a bulk step alone is worth the least.
            _ => (1000, 64 << 10, 1 << 20),
        };
        let nanoseconds = u64::from(link.nanoseconds) + step_nanoseconds;
        let bandwidth = class(link.megabytes_per_second.into());
        let worth = class(nanoseconds.saturating_mul(link.megabytes_per_second.into()) / 1000)
            .clamp(least, most);
        let scaled =
            |bytes: u64| bytes.checked_mul(worth).map_or(bytes, |it| it / self.one_shot_bytes);
        let crossing = Self {
            one_shot_bytes: worth,
            // Beyond that the root's link holds all up, where ranks do not share one memory.
            rooted_one_shot_bytes: scaled(self.rooted_one_shot_bytes).min(4 * worth),
            ..self
        };
        if reach.is_network() {
            // The proxy takes the flags off lines, so they cost the link nothing.
            return crossing;
        }
        // Work in place reads across the link, which PCIe does far worse than it writes.
        let is_fast = link.megabytes_per_second >= FAST_MEGABYTES;
        let in_place =
            |bytes: u64| if is_fast && bytes < u64::MAX { scaled(bytes) } else { u64::MAX };
        Self {
            pair_one_shot_bytes: in_place(self.pair_one_shot_bytes),
            in_place_bytes: in_place(self.in_place_bytes),
            hot_in_place_bytes: in_place(self.hot_in_place_bytes),
            pull_bytes: in_place(self.pull_bytes),
            lines_bytes: self.lines_bytes.min(worth / 2),
            simple_lines_bytes: scaled(self.simple_lines_bytes).min(self.simple_lines_bytes),
            // The ranks share no cache for small tiles to stay in.
            flight_bytes: u64::MAX,
            bulk_channels: ((bandwidth / CHANNEL_MEGABYTES) as u32).max(LEAST_CHANNELS),
            ..crossing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        DataType,
        Operation::AllReduce,
        Operator,
        descriptor::{Form, KIND_LINES, Link, Work},
        placement::Placement,
        plan::Collective,
        signature::Signature,
        tuning::Agreement,
    };

    const fn link(nanoseconds: u32, megabytes_per_second: u32) -> Figures {
        Figures { nanoseconds, megabytes_per_second }
    }

    // Published figures. xGMI is an MI300X's seven links, and Thunderbolt is USB4 with sockets.
    const NVLINK: Figures = link(1000, 370_000);
    const XGMI: Figures = link(1000, 315_000);
    const PCIE_4: Figures = link(1000, 24_000);
    const ROCE_100G: Figures = link(5200, 11_500);
    const THUNDERBOLT: Figures = link(35_000, 1100);

    fn plan(reach: Reach, figures: Figures, ranks: u32, bytes: u64) -> Work {
        let mut agreed = Agreement::new(Placement::uniform(ranks, reach), 1024, None);
        agreed.tuning = agreed.tuning.measured(reach, figures);
        let (operation, data_type, operator) = (AllReduce, DataType::Bf16, Operator::Sum);
        let count = bytes / 2;
        let signature = Signature { sequence: 0, operation, data_type, operator, root: 0, count };
        let mut work = Work::default();
        agreed.plan(0, &Collective::new(signature, 0, 0), |_| Link::default(), &mut work);
        work
    }

    /// The longest all-reduce, in KiB, whose plan `holds`.
    fn last(reach: Reach, figures: Figures, ranks: u32, holds: impl Fn(&Work) -> bool) -> u64 {
        (1..=8192).rev().find(|kib| holds(&plan(reach, figures, ranks, kib << 10))).unwrap()
    }

    #[track_caller]
    fn assert_near(ours: u64, theirs: u64) {
        assert!(ours <= 4 * theirs && theirs <= 4 * ours, "{ours} beside {theirs}");
    }

    /// vLLM turns to two-shot at 512 and 256 KiB on NVLink, and AMD's AITER at 160 and 80 on xGMI.
    #[test]
    fn one_shot_ends_near_where_the_engines_end_it() {
        for (figures, ranks, theirs) in
            [(NVLINK, 4, 512), (NVLINK, 8, 256), (XGMI, 4, 160), (XGMI, 8, 80)]
        {
            assert_near(last(Reach::Device, figures, ranks, |it| it.form == Form::Swap), theirs);
        }
    }

    /// By NCCL's tuning tables, two ranks' LL is 7.4 µs sooner than Simple on NVLink, at 141 GB/s,
    /// and 11.2 µs sooner on PCIe, at half the bandwidth. So it wins up to these sizes.
    #[test]
    fn lines_end_near_where_nccl_ends_ll() {
        for (figures, theirs) in [(NVLINK, 1650), (PCIE_4, 260)] {
            assert_near(
                last(Reach::Device, figures, 2, |it| it.task.kind & KIND_LINES != 0),
                theirs,
            );
        }
    }

    /// NCCL takes about 24 blocks of 20 warps on NVLink and 4 on PCIe, and RCCL 56 of 4 on xGMI.
    #[test]
    fn a_long_call_takes_about_as_many_warps_as_in_nccl_and_rccl() {
        for (figures, theirs) in [(NVLINK, 480), (XGMI, 224), (PCIE_4, 80)] {
            assert_near(plan(Reach::Device, figures, 8, 1 << 30).channels.count().into(), theirs);
        }
    }

    /// NCCL counts 14 µs for a step over a network, beside the link's own latency.
    #[test]
    fn a_step_over_a_network_is_worth_about_what_it_is_to_nccl() {
        for figures in [ROCE_100G, THUNDERBOLT] {
            let theirs = (14_000 + figures.nanoseconds) * figures.megabytes_per_second / 1000;
            let ours = 3 * last(Reach::Network, figures, 4, |it| it.form == Form::Swap);
            assert_near(ours, u64::from(theirs) >> 10);
        }
    }

    #[test]
    fn nothing_reads_across_pcie() {
        for ranks in [2, 4, 8] {
            assert_eq!(plan(Reach::Device, PCIE_4, ranks, 64 << 20).in_place.repeat, 0);
            assert_eq!(plan(Reach::Device, NVLINK, ranks, 64 << 20).in_place.repeat, 1);
        }
    }
}
