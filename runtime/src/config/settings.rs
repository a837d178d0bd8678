//! A [`Config`] with its gaps filled from the environment and the configuration files.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use super::{Config, Sources, text};
use crate::{Error, Result, log};

const DEFAULT_JOIN_TIMEOUT: Duration = Duration::from_secs(600);

/// Each field of [`Config`] that the environment can set, with its variables by priority.
const VARIABLES: &[(&str, &[&str])] = &[
    ("backend", &["WCCL_BACKEND"]),
    ("transport", &["WCCL_TRANSPORT"]),
    ("algo", &["WCCL_ALGO"]),
    ("channel", &["WCCL_CHANNEL", "RCCL_WARP_SPEED_ENABLE"]),
    ("blocks", &["WCCL_BLOCKS", "RCCL_WARP_SPEED_CU_COUNT", "NCCL_MAX_CTAS"]),
    ("threads", &["WCCL_THREADS", "RCCL_THREADS_PER_BLOCK"]),
    ("unroll", &["WCCL_UNROLL", "RCCL_UNROLL_FACTOR"]),
    ("graph_register", &["WCCL_GRAPH_REGISTER", "NCCL_GRAPH_REGISTER"]),
    ("timeout", &["WCCL_TIMEOUT"]),
    ("log", &["WCCL_LOG", "NCCL_DEBUG"]),
    ("trace_file", &["WCCL_TRACE_FILE"]),
    ("secret", &["WCCL_SECRET"]),
];

/// `NCCL_SOCKET_FAMILY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    V4,
    V6,
}

/// A list in NCCL's form: prefixes; exact names after `=`; the ones to avoid after `^`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NameFilter {
    exclude: bool,
    exact: bool,
    /// Each name with the port that follows its `:`, as in `mlx5_0:1`.
    names: Vec<(String, Option<u32>)>,
}

impl NameFilter {
    fn parse(value: &str) -> text::Parsed<Self> {
        let (exclude, value) = value.strip_prefix('^').map_or((false, value), |v| (true, v.trim()));
        let (exact, value) = value.strip_prefix('=').map_or((false, value), |v| (true, v));
        let names = value.split([',', ';']).map(str::trim).filter(|name| !name.is_empty());
        let names = names.map(|entry| {
            let mut parts = entry.split(':').map(str::trim);
            (parts.next().unwrap_or(entry).to_owned(), parts.next().and_then(|p| p.parse().ok()))
        });
        let names: Vec<_> = names.collect();
        if names.is_empty() {
            return Err("names such as eth,ib or =eth0 or ^docker".into());
        }
        Ok(Self { exclude, exact, names })
    }

    pub fn excludes(&self) -> bool {
        self.exclude
    }

    /// Whether the list lets this interface, or this port of a card, be used.
    pub fn allows(&self, name: &str, port: Option<u32>) -> bool {
        let name = name.to_ascii_lowercase();
        let listed = self.names.iter().any(|(wanted, wanted_port)| {
            let wanted = wanted.to_ascii_lowercase();
            let named = if self.exact { name == wanted } else { name.starts_with(&wanted) };
            named && wanted_port.zip(port).is_none_or(|(a, b)| a == b)
        });
        listed != self.exclude
    }
}

/// Everything that is set for one communicator. The fields of [`Config`] are reached through it.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    config: Config,
    /// `NCCL_SOCKET_IFNAME`.
    pub interfaces: Option<NameFilter>,
    pub family: Option<Family>,
    /// `NCCL_COMM_ID`: where rank 0 listens.
    pub rendezvous: Option<String>,
    /// `NCCL_HOSTID`: ranks share a host only if this is equal.
    pub host_id: Option<String>,
    pub p2p_disabled: bool,
    pub shm_disabled: bool,
    pub ib_disabled: bool,
    /// `NCCL_IB_HCA`.
    pub ib_cards: Option<NameFilter>,
    pub ib_gid_index: Option<u32>,
    /// For variables that only one link reads.
    pub sources: Sources,
}

impl Deref for Settings {
    type Target = Config;

    fn deref(&self) -> &Config {
        &self.config
    }
}

impl DerefMut for Settings {
    fn deref_mut(&mut self) -> &mut Config {
        &mut self.config
    }
}

impl Settings {
    /// Reads the environment and the files anew, and applies the log settings to the process.
    pub fn resolve(config: &Config) -> Result<Self> {
        let settings = Self::from_sources(config, Sources::load()?)?;
        log::configure(settings.log, settings.sources.text("NCCL_DEBUG_FILE")?.as_deref());
        Ok(settings)
    }

    pub(super) fn from_sources(given: &Config, sources: Sources) -> Result<Self> {
        given.check()?;
        let mut config = given.clone();
        for &(field, names) in VARIABLES {
            if let Some((name, entry)) = sources.find(names).filter(|_| !is_set(given, field)) {
                entry.parse(|v| config.parse(field, &translate(name, v)?).unwrap_or(Ok(())))?;
            }
        }
        Ok(Self {
            config,
            interfaces: sources.parse("NCCL_SOCKET_IFNAME", NameFilter::parse)?,
            family: sources.parse("NCCL_SOCKET_FAMILY", family)?,
            rendezvous: sources.text("NCCL_COMM_ID")?,
            host_id: sources.text("NCCL_HOSTID")?,
            p2p_disabled: sources.flag("NCCL_P2P_DISABLE")?,
            shm_disabled: sources.flag("NCCL_SHM_DISABLE")?,
            ib_disabled: sources.flag("NCCL_IB_DISABLE")?,
            ib_cards: sources.parse("NCCL_IB_HCA", NameFilter::parse)?,
            ib_gid_index: sources.integer("NCCL_IB_GID_INDEX", 0..=255)?,
            sources,
        })
    }

    /// How long joining may take.
    pub fn join_timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_JOIN_TIMEOUT)
    }

    /// The threads per block, if set, once the device's wave width is known.
    pub fn threads_for(&self, wave: u32) -> Result<Option<u32>> {
        match self.threads {
            Some(threads) if !threads.is_multiple_of(wave) => Err(Error::invalid(format_args!(
                "threads (WCCL_THREADS) is {threads}: expected {wave} to 512, in whole wavefronts \
                 of {wave} on this GPU"
            ))),
            threads => Ok(threads),
        }
    }
}

fn is_set(config: &Config, field: &str) -> bool {
    let mut unset = config.clone();
    unset.parse(field, "");
    unset != *config
}

/// Rewrites the value of an NCCL or RCCL variable as that of ours.
fn translate(name: &str, value: &str) -> text::Parsed<String> {
    let ours = match (name, text::signed(value)) {
        _ if name.starts_with("WCCL_") => value,
        ("NCCL_GRAPH_REGISTER", _) => value,
        ("RCCL_WARP_SPEED_ENABLE", _) => {
            if text::flag(value)? {
                "warp"
            } else {
                "block"
            }
        }
        ("NCCL_DEBUG", _) => match text::word(value).as_str() {
            "none" | "off" | "0" | "error" => "error",
            "version" | "warn" | "warning" | "abort" => "warn",
            "info" => "info",
            "trace" | "debug" => "debug",
            _ => return Err("one of NONE, VERSION, WARN, INFO, TRACE".into()),
        },
        // RCCL's value is an index into its unroll factors.
        ("RCCL_UNROLL_FACTOR", index) => match index {
            Some(-1) => "auto",
            Some(0) => "1",
            Some(1) => "2",
            Some(2) => "4",
            _ => return Err("0, 1 or 2, for an unroll factor of 1, 2 or 4".into()),
        },
        (_, Some(..=0)) => "auto",
        _ => value,
    };
    Ok(ours.to_owned())
}

fn family(value: &str) -> text::Parsed<Family> {
    match text::word(value).as_str() {
        "afinet" | "ipv4" => Ok(Family::V4),
        "afinet6" | "ipv6" => Ok(Family::V6),
        _ => Err("AF_INET or AF_INET6".into()),
    }
}
