//! What every form of the report prints.

use crate::perf::{measure::Measurement, program::Case};

/// What joining cost.
pub struct Joining {
    pub millis: f64,
    /// GPU memory taken for each rank.
    pub mebibytes: Option<f64>,
    pub links: Option<String>,
}

/// A measurement, with what it is compared to.
#[derive(Clone, Copy)]
pub struct Row {
    pub case: Case,
    pub own: Measurement,
    /// The other library's best.
    pub peer: Option<Measurement>,
    pub copy: Option<Measurement>,
}

impl Row {
    /// How many times longer the other library took.
    pub fn speedup(&self) -> Option<f64> {
        self.peer.filter(|_| self.case.bytes() > 0).map(|peer| peer.micros / self.own.micros)
    }

    pub fn error_percent(&self) -> Option<f64> {
        self.own.error.map(|error| 100.0 * error)
    }

    /// GB/s.
    pub fn algorithm_bandwidth(&self) -> f64 {
        self.case.bytes() as f64 / self.own.micros / 1e3
    }

    pub fn bus_bandwidth(&self) -> f64 {
        self.algorithm_bandwidth() * self.case.series.program.bus_factor(self.case.series.ranks)
    }
}

/// A number with the decimals that its size deserves.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "N/A".into(),
        Some(value @ ..100.0) => format!("{value:.2}"),
        Some(value @ ..10_000.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}
