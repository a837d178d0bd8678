//! What a user can set, in code or as text.

mod cancel;
mod file;
mod filter;
mod foreign;
mod settings;
mod sources;
#[cfg(test)]
mod tests;

use std::{fmt, ops::RangeInclusive, time::Duration};

pub use cancel::Cancel;
pub(crate) use cancel::Watch;
pub use settings::nccl_comm_blocking;
pub(crate) use settings::{Family, Settings};

use crate::{
    Algorithm, Backend, Channel, Compression, Error, LogLevel, Result, Transport, values::text,
};

/// The settings of one communicator. A field left unset comes from the environment, or else is
/// chosen by wccl.
///
/// ```
/// let mut config = wccl::Config::default();
/// config.backend = Some(wccl::Backend::Cpu);
/// config.set("timeout", "2 min")?;
/// # Ok::<(), wccl::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// What runs the calls (`WCCL_BACKEND`).
    pub backend: Option<Backend>,
    /// A GPU's index, for the program's own use: wccl takes the [`Device`](crate::Device) that it
    /// is given.
    pub device: Option<usize>,
    /// The link to use to every peer (`WCCL_TRANSPORT`).
    pub transport: Option<Transport>,
    /// The algorithm for reductions (`WCCL_ALGO`).
    pub algorithm: Option<Algorithm>,
    /// How long sums cross slow links (`WCCL_COMPRESS`). Unset means off. All ranks must agree.
    pub compress: Option<Compression>,
    /// Whether a warp or a block owns a channel (`WCCL_CHANNEL`).
    pub channel: Option<Channel>,
    /// Blocks per launch, 1 to 1,024 (`WCCL_BLOCKS`).
    pub blocks: Option<u32>,
    /// Threads per block, 32 to 512 in whole wavefronts (`WCCL_THREADS`).
    pub threads: Option<u32>,
    /// The unroll factor: 1, 2 or 4 (`WCCL_UNROLL`).
    pub unroll: Option<u32>,
    /// Whether long calls in a graph register their buffers for as long as it lives
    /// (`WCCL_GRAPH_REGISTER`). Unset means yes, for up to 512 MiB of allocations.
    pub graph_register: Option<bool>,
    /// How many threads and sockets share a long message over TCP, 1 to 8 (`WCCL_PROXY_THREADS`).
    pub proxy_threads: Option<u32>,
    /// How long a call, or joining, may wait for a live peer (`WCCL_TIMEOUT`).
    pub timeout: Option<Duration>,
    /// How much the whole process logs from now on (`WCCL_LOG`).
    pub log: Option<LogLevel>,
    /// Traces the kernels into this file, for Perfetto (`WCCL_TRACE_FILE`).
    pub trace_file: Option<String>,
    /// What ranks that join by address prove to each other (`WCCL_SECRET`).
    pub secret: Option<String>,
    /// The TCP ports that ranks listen on, besides rank 0's (`WCCL_PORTS`).
    pub ports: Option<RangeInclusive<u16>>,
    /// Lets another thread give up joining, splitting, shrinking or growing.
    pub cancel: Option<Cancel>,
    /// `NCCL_HOSTID` for this rank alone, so that `wccl perf` can make hosts of threads.
    #[doc(hidden)]
    pub host_label: Option<String>,
}

/// The names that [`Config::set`] takes.
const NAMES: &str = "backend, device, transport, algo, compress, channel, blocks, threads, \
                     unroll, graph_register, proxy_threads, timeout, log, trace_file, secret or \
                     ports";

impl Config {
    /// Sets a field from text, as the environment does. `name` is the field's or the variable's, in
    /// any letter case. An empty value or `auto` unsets the field.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = name.trim();
        let lower = name.to_ascii_lowercase();
        let field = lower.strip_prefix("wccl_").unwrap_or(&lower);
        match self.parse(field, value) {
            Some(outcome) => outcome.map_err(|expected| text::refusal(name, value, &expected)),
            None => Err(Error::invalid(format_args!("unknown setting `{name}`: expected {NAMES}"))),
        }
    }

    /// `None` if there is no such field. The error says what was expected.
    fn parse(&mut self, field: &str, value: &str) -> Option<text::Parsed<()>> {
        fn store<T>(
            field: &mut Option<T>,
            value: &str,
            parse: impl Fn(&str) -> text::Parsed<T>,
        ) -> text::Parsed<()> {
            let unset = value.is_empty() || value.eq_ignore_ascii_case("auto");
            *field = if unset { None } else { Some(parse(value)?) };
            Ok(())
        }
        let value = text::clean(value);
        Some(match field {
            "backend" => store(&mut self.backend, value, Backend::parse),
            "device" => store(&mut self.device, value, |v| text::integer(v, 0..=1023)),
            "transport" => store(&mut self.transport, value, Transport::parse),
            "algo" | "algorithm" => store(&mut self.algorithm, value, Algorithm::parse),
            "compress" => store(&mut self.compress, value, Compression::parse),
            "channel" => store(&mut self.channel, value, Channel::parse),
            "blocks" => store(&mut self.blocks, value, |v| text::integer(v, 1..=1024)),
            "threads" => store(&mut self.threads, value, text::threads),
            "unroll" => store(&mut self.unroll, value, text::unroll),
            "graph_register" => store(&mut self.graph_register, value, text::flag),
            "proxy_threads" => store(&mut self.proxy_threads, value, |v| text::integer(v, 1..=8)),
            "timeout" => store(&mut self.timeout, value, text::duration),
            "log" => store(&mut self.log, value, LogLevel::parse),
            "trace_file" => store(&mut self.trace_file, value, |v| Ok(v.to_owned())),
            "ports" => store(&mut self.ports, value, text::ports),
            "secret" => {
                self.secret = (!value.is_empty()).then(|| value.to_owned());
                Ok(())
            }
            _ => return None,
        })
    }

    /// Holds fields that were assigned in code to the ranges that text is held to.
    fn check(&self) -> Result<()> {
        let numbers = [
            ("blocks", self.blocks),
            ("threads", self.threads),
            ("unroll", self.unroll),
            ("proxy_threads", self.proxy_threads),
        ];
        for (name, number) in numbers {
            if let Some(number) = number {
                Self::default().set(name, &number.to_string())?;
            }
        }
        if let Some(ports) = &self.ports {
            Self::default().set("ports", &format!("{}-{}", ports.start(), ports.end()))?;
        }
        match self.timeout {
            Some(timeout) => Self::default().set("timeout", &timeout.as_secs_f64().to_string()),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("backend", &self.backend)
            .field("device", &self.device)
            .field("transport", &self.transport)
            .field("algorithm", &self.algorithm)
            .field("compress", &self.compress)
            .field("channel", &self.channel)
            .field("blocks", &self.blocks)
            .field("threads", &self.threads)
            .field("unroll", &self.unroll)
            .field("graph_register", &self.graph_register)
            .field("proxy_threads", &self.proxy_threads)
            .field("timeout", &self.timeout)
            .field("log", &self.log)
            .field("trace_file", &self.trace_file)
            .field("secret", &self.secret.as_ref().map(|_| "hidden"))
            .field("ports", &self.ports)
            .finish_non_exhaustive()
    }
}
