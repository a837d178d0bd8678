//! A [`Config`] with its gaps filled from the environment and the configuration files.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    ops::{Deref, DerefMut},
    sync::Mutex,
    time::Duration,
};

use super::{
    Config,
    filter::NameFilter,
    foreign::{self, Reading, amount, flag, index},
    sources::{OURS, Sources},
    text,
};
use crate::{Error, LogLevel, Result, log, sync::lock, values::Distance};

const DEFAULT_JOIN_TIMEOUT: Duration = Duration::from_secs(600);

/// Each field of [`Config`] that the environment can set, with its variables by priority.
const VARIABLES: &[(&str, &[&str])] = &[
    ("backend", &["WCCL_BACKEND"]),
    ("transport", &["WCCL_TRANSPORT"]),
    ("algo", &["WCCL_ALGO"]),
    ("compress", &["WCCL_COMPRESS"]),
    ("channel", &["WCCL_CHANNEL", "RCCL_WARP_SPEED_ENABLE"]),
    ("blocks", &["WCCL_BLOCKS", "RCCL_WARP_SPEED_CU_COUNT", "NCCL_MAX_CTAS"]),
    ("threads", &["WCCL_THREADS", "RCCL_THREADS_PER_BLOCK"]),
    ("unroll", &["WCCL_UNROLL", "RCCL_UNROLL_FACTOR"]),
    ("graph_register", &["WCCL_GRAPH_REGISTER", "NCCL_GRAPH_REGISTER"]),
    ("proxy_threads", &["WCCL_PROXY_THREADS"]),
    ("timeout", &["WCCL_TIMEOUT"]),
    ("log", &["WCCL_LOG", "NCCL_DEBUG"]),
    ("trace_file", &["WCCL_TRACE_FILE"]),
    ("secret", &["WCCL_SECRET"]),
    ("ports", &["WCCL_PORTS"]),
];

/// What follows `WCCL_` in the variables of the build and the tests.
const NOT_SETTINGS: &[&str] =
    &["FUZZ_", "KERNEL_", "RIG_", "SOAK_", "TEST_", "TOOLS", "WRITE_COUNTS"];

/// `NCCL_SOCKET_FAMILY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    V4,
    V6,
}

/// The `NCCL_IB_` variables that tune a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RdmaTuning {
    pub traffic_class: Option<u32>,
    pub service_level: Option<u32>,
    pub partition_key: Option<u32>,
    pub timeout: Option<u32>,
    pub retries: Option<u32>,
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
    /// `NCCL_P2P_LEVEL`: how far apart GPUs may be for peer access.
    pub p2p_level: Option<Distance>,
    pub shm_disabled: bool,
    pub ib_disabled: bool,
    /// `NCCL_IB_HCA`.
    pub ib_cards: Option<NameFilter>,
    pub ib_gid_index: Option<u32>,
    pub ib_tuning: RdmaTuning,
    /// `NCCL_COMM_BLOCKING`.
    pub(super) blocking: Option<bool>,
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

impl Config {
    /// This config with its unset fields filled from the environment and the configuration files.
    pub fn resolved(&self) -> Result<Self> {
        Ok(Self::clone(&*Settings::resolve(self)?))
    }
}

impl Settings {
    /// Reads the environment and the files anew, and applies the log settings to the process.
    pub fn resolve(config: &Config) -> Result<Self> {
        let mut sources = Sources::load();
        let settings = Self::from_sources(config, &mut sources)?;
        log::configure(settings.log, sources.bytes("NCCL_DEBUG_FILE"));
        warn_once(sources.warnings);
        Ok(settings)
    }

    pub(super) fn from_sources(given: &Config, sources: &mut Sources) -> Result<Self> {
        given.check()?;
        let mut config = given.clone();
        for &(field, names) in VARIABLES.iter().filter(|(field, _)| !is_set(given, field)) {
            fill(&mut config, field, names, sources)?;
        }
        note_unknown_names(sources);
        let filter = |value: &str| Reading::of(NameFilter::parse(value));
        // Escaped, so that labels which differ stay different.
        let label = |bytes: &OsStr| bytes.to_str().map_or_else(|| format!("{bytes:?}"), Into::into);
        Ok(Self {
            config,
            interfaces: sources.read("NCCL_SOCKET_IFNAME", filter),
            family: sources.read("NCCL_SOCKET_FAMILY", |v| Reading::of(family(v))),
            rendezvous: sources.read("NCCL_COMM_ID", foreign::address),
            host_id: given.host_label.clone().or(sources.bytes("NCCL_HOSTID").map(label)),
            p2p_disabled: sources.read("NCCL_P2P_DISABLE", flag).unwrap_or(false),
            p2p_level: sources.read("NCCL_P2P_LEVEL", foreign::level),
            shm_disabled: sources.read("NCCL_SHM_DISABLE", flag).unwrap_or(false),
            ib_disabled: sources.read("NCCL_IB_DISABLE", flag).unwrap_or(false),
            ib_cards: sources.read("NCCL_IB_HCA", filter),
            ib_gid_index: sources.read("NCCL_IB_GID_INDEX", |v| index(v, 0..=255)),
            ib_tuning: RdmaTuning {
                traffic_class: sources.read("NCCL_IB_TC", |v| index(v, 0..=255)),
                service_level: sources.read("NCCL_IB_SL", |v| index(v, 0..=15)),
                partition_key: sources.read("NCCL_IB_PKEY", |v| index(v, 0..=0xFFFF)),
                timeout: sources.read("NCCL_IB_TIMEOUT", |v| amount(v, 0..=31)),
                retries: sources.read("NCCL_IB_RETRY_CNT", |v| amount(v, 0..=7)),
            },
            blocking: sources.read("NCCL_COMM_BLOCKING", |v| index(v, 0..=1)).map(|n| n == 1),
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

/// Sets `field` from the first of `names` that has a value, in the first layer with any of them.
fn fill(config: &mut Config, field: &str, names: &[&str], sources: &mut Sources) -> Result<()> {
    let Sources { layers, warnings } = sources;
    let layer = layers.iter().find(|layer| names.iter().any(|&name| layer.contains_key(name)));
    for (name, entry) in names.iter().filter_map(|&name| Some((name, layer?.get(name)?))) {
        if name.starts_with(OURS) {
            return entry.parse(|value| config.parse(field, value).unwrap_or(Ok(())));
        } else if let Some(value) = entry.read(warnings, |value| foreign::translate(name, value)) {
            return config.set(field, &value);
        }
    }
    Ok(())
}

fn note_unknown_names(Sources { layers, warnings }: &mut Sources) {
    let known = || VARIABLES.iter().map(|(_, names)| names[0]);
    for (name, entry) in layers.iter().flatten() {
        let Some(rest) = name.strip_prefix(OURS) else { continue };
        if !known().any(|it| it == name) && !NOT_SETTINGS.iter().any(|it| rest.starts_with(it)) {
            let (origin, known) = (&entry.origin, Vec::from_iter(known()).join(", "));
            warnings.push(format!("{origin} is no setting: ignored, expected one of {known}"));
        }
    }
}

/// Settings are read for each communicator, and a job may make hundreds.
fn warn_once(warnings: Vec<String>) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    for warning in warnings {
        if log::enabled(LogLevel::Warn) && lock(&GIVEN).insert(warning.clone()) {
            log::warn!("{warning}");
        }
    }
}

/// For the drop-in: what `NCCL_COMM_BLOCKING` says, which overrides the program.
pub fn nccl_comm_blocking() -> Result<Option<bool>> {
    Ok(Settings::resolve(&Config::default())?.blocking)
}

fn family(value: &str) -> text::Parsed<Family> {
    match value {
        "AF_INET" => Ok(Family::V4),
        "AF_INET6" => Ok(Family::V6),
        _ => Err("AF_INET or AF_INET6".into()),
    }
}
