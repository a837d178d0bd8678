//! Ranks as real processes, for tests.
//!
//! Each process is the test's own program, started again to run only that test. There
//! [`Job::new`] runs the rank's part and exits, so it must be the test's first statement:
//!
//! ```no_run
//! # use wccl_job::Job;
//! let job = Job::new(|me| me.say(format_args!("hello from {}", me.rank)));
//! for mut rank in job.start(2, "") {
//!     rank.expect("hello");
//!     rank.finish();
//! }
//! ```

mod network;
mod process;
mod terminal;

use std::{
    env,
    ffi::{OsStr, OsString},
    fmt::Display,
    io,
    net::TcpListener,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
    thread,
};

pub use network::{Host, Network};
use process::MARK;
pub use process::Process;
pub use terminal::on_a_terminal;
use wccl::{Backend, Communicator, Config, Device};

/// `RANK SIZE ADDRESS CASE`, in the environment of a rank.
const PART: &str = "WCCL_TEST_PART";

/// What a process knows of its place in the job.
pub struct Rank {
    pub rank: usize,
    pub size: usize,
    /// Where rank 0 listens.
    pub address: String,
    /// Whatever the test passed on.
    pub case: String,
}

impl Rank {
    pub fn join(&self, device: &Device) -> wccl::Result<Communicator> {
        Communicator::connect(&self.address, self.rank, self.size, device, &Config::default())
    }

    /// A line for [`Process::expect`].
    pub fn say(&self, line: impl Display) {
        println!("\n{MARK}{line}");
    }

    /// The next line from [`Process::tell`], or an empty one once the test has no more.
    pub fn hear(&self) -> String {
        io::stdin().lines().next().and_then(Result::ok).unwrap_or_default()
    }
}

/// Starts the ranks of the running test.
#[derive(Clone)]
pub struct Job {
    test: String,
    variables: Vec<(OsString, OsString)>,
}

impl Job {
    /// In a rank's process, runs `part` and exits.
    pub fn new(part: impl FnOnce(&Rank)) -> Self {
        if let Ok(place) = env::var(PART) {
            let words: Vec<&str> = place.splitn(4, ' ').collect();
            let [rank, size] = [0, 1].map(|index| words[index].parse().expect("a number"));
            part(&Rank { rank, size, address: words[2].into(), case: words[3].into() });
            std::process::exit(0);
        }
        let test = thread::current().name().expect("a test's thread").to_owned();
        Self { test, variables: Vec::new() }
    }

    /// The same job with more variables in its ranks' environment.
    #[must_use]
    pub fn with<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        &self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let mut job = self.clone();
        job.variables
            .extend(variables.into_iter().map(|(k, v)| (k.as_ref().into(), v.as_ref().into())));
        job
    }

    /// The same job with its ranks on this machine's GPU.
    #[must_use]
    pub fn on_real_gpu(&self) -> Self {
        self.with([("WCCL_BACKEND", real_gpu().backend().name())])
    }

    /// What [`Self::with`] last set a variable to.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().rfind(|variable| variable.0 == name)?.1.to_str()
    }

    /// Every rank, meeting on loopback.
    pub fn start(&self, size: usize, case: &str) -> Vec<Process> {
        let address = free_address();
        (0..size).map(|rank| self.start_rank(None, rank, size, &address, case)).collect()
    }

    /// A rank on each of `hosts`, meeting at the first.
    pub fn start_on(&self, hosts: &[&Host], case: &str) -> Vec<Process> {
        let address = format!("{}:{}", hosts[0].address(), free_port());
        let start = |(rank, &host)| self.start_rank(Some(host), rank, hosts.len(), &address, case);
        hosts.iter().enumerate().map(start).collect()
    }

    pub fn start_rank(
        &self,
        host: Option<&Host>,
        rank: usize,
        size: usize,
        address: &str,
        case: &str,
    ) -> Process {
        let program = env::current_exe().expect("the test's path");
        let mut command =
            host.map_or_else(|| Command::new(&program), |host| host.command(&program));
        command.args([&self.test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(PART, format!("{rank} {size} {address} {case}"));
        command.envs(self.variables.iter().map(|(name, value)| (name, value)));
        Process::start(format!("rank {rank} of case {case:?}"), command)
    }
}

/// In a rank's process, the device that `WCCL_BACKEND` names, or else the CPU.
pub fn device() -> Device {
    let backend = Config::default().resolved().expect("valid settings").backend;
    Device::current(backend.or(Some(Backend::Cpu))).expect("the test's device")
}

/// For a test that must not pass without a GPU.
pub fn real_gpu() -> Device {
    let device = Device::current(None).expect("a working GPU");
    assert!(!device.is_cpu(), "this test needs a GPU");
    device
}

/// A port below those that the system hands out, so that it stays free until a rank takes it.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next =
        || std::process::id().wrapping_mul(211).wrapping_add(TAKEN.fetch_add(1, Ordering::Relaxed));
    let ports = (0..1000).map(|_| (10_000 + next() % 10_000) as u16);
    ports
        .into_iter()
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free port")
}

/// A `host:port` on loopback.
pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
}
