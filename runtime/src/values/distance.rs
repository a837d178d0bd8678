//! How far apart two devices of a host are, under the names of `NCCL_P2P_LEVEL`.

use std::fmt;

use super::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Distance {
    Same,
    /// NVLink or xGMI.
    Fabric,
    Switch,
    Switches,
    HostBridge,
    /// From one NUMA node to another.
    System,
}

impl Distance {
    pub const ALL: [Self; 6] =
        [Self::Same, Self::Fabric, Self::Switch, Self::Switches, Self::HostBridge, Self::System];

    /// The first is the usual one. NCCL tells more paths apart, and RCCL has its own word.
    fn names(self) -> &'static [&'static str] {
        match self {
            Self::Same => &["LOC"],
            Self::Fabric => &["NVL", "XGMI", "NVB", "C2C"],
            Self::Switch => &["PIX"],
            Self::Switches => &["PXB", "P2C", "PXN"],
            Self::HostBridge => &["PHB"],
            Self::System => &["SYS"],
        }
    }

    pub fn parse(value: &str) -> text::Parsed<Self> {
        let named = Self::ALL.into_iter().find(|level| level.names().contains(&value));
        named.ok_or_else(|| "one of LOC, NVL, PIX, PXB, PHB, SYS, or 0 to 4".into())
    }

    /// NCCL's numbers are older than NVLink, and have none for it.
    pub fn numbered(number: u32) -> Self {
        Self::ALL[if number == 0 { 0 } else { number.min(4) as usize + 1 }]
    }
}

impl fmt::Display for Distance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names()[0])
    }
}
