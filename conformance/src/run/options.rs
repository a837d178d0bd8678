//! The command line, and what it means on this machine.

use crate::matrix::{RANKS, Scope, Subject};
use crate::suite::text;
use clap::Parser;
use std::path::PathBuf;
use wccl::{Backend, Config, Launcher};
use wccl_nccl_loader::Library;

/// Checks a library with the NCCL ABI against a scalar oracle, and against NCCL or RCCL.
///
/// It uses the GPUs if there are any; WCCL_BACKEND chooses. Under mpirun, srun or torchrun each
/// process is one rank. The exit status is 0 if all cases pass, 1 if one fails, 2 if none can run.
#[derive(Parser, Debug)]
#[command(name = "wccl-conformance", version)]
pub struct Options {
    /// The library under test [default: wccl's drop-in beside this program]
    #[arg(long, value_name = "PATH")]
    pub library: Option<PathBuf>,
    /// Test wccl's Rust API instead, which adds barrier, scans and the FNUZ types
    #[arg(long, conflicts_with_all = ["library", "reference"])]
    pub rust_api: bool,
    /// Also give each case to this NCCL or RCCL
    #[arg(long, value_name = "PATH")]
    pub reference: Option<PathBuf>,
    /// Run the whole matrix, not the quick set
    #[arg(long)]
    pub full: bool,
    /// Keep cases whose names have these words, as in 'all_reduce/f16,bf16/!ring'
    #[arg(long, value_name = "WORDS")]
    pub filter: Option<String>,
    /// Keep about one case in this many
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    pub sample: u64,
    /// Keep cases of at most this many elements
    #[arg(long, value_name = "N")]
    pub max_count: Option<usize>,
    /// Sizes of communicator
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_values_t = RANKS, value_parser = rank_count)]
    pub ranks: Vec<usize>,
    /// Make each rank a process, not a thread
    #[arg(long)]
    pub processes: bool,
    /// Changes the data, the roots and the sample
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// The time limit of a case
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    pub timeout: u32,
    /// Write a JSON report
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Print the names of the cases and run nothing
    #[arg(long)]
    pub list: bool,
    /// Be the process of this rank, or of all ranks.
    #[arg(long, hide = true)]
    pub worker: Option<Option<usize>>,
}

fn rank_count(word: &str) -> Result<usize, String> {
    let count = word.trim().parse().ok().filter(|count| (1..=256).contains(count));
    count.ok_or_else(|| "expected a number from 1 to 256".into())
}

/// The libraries and the device kind. The supervisor and its workers each work out the same.
pub struct Setup {
    pub scope: Scope,
    pub library: Option<&'static Library>,
    pub reference: Option<&'static Library>,
    pub launcher: Option<Launcher>,
    pub config: Config,
}

impl Options {
    pub fn setup(&self) -> Result<Setup, String> {
        let keep = |library| &*Box::leak(Box::new(library));
        let library = match &self.library {
            _ if self.rust_api => None,
            Some(path) => Some(keep(Library::open(path)?)),
            None => Some(keep(Library::open(&drop_in()?)?)),
        };
        let reference =
            self.reference.as_deref().map(Library::open_reference).transpose()?.map(keep);
        if library.zip(reference).is_some_and(|(ours, theirs)| ours.path() == theirs.path()) {
            return Err("--library and --reference are the same file".into());
        }
        let config = Config::default().resolved().map_err(text)?;
        let launcher = Launcher::detect().map_err(text)?;
        let scope = Scope {
            subject: match library {
                None => Subject::RustApi,
                Some(library) if library.is_wccl() => Subject::DropIn,
                Some(_) => Subject::Foreign,
            },
            backend: config.backend.map_or_else(Backend::detect, Ok).map_err(text)?,
            ranks: launcher.as_ref().map_or_else(|| self.ranks.clone(), |it| vec![it.size]),
            launched: launcher.is_some(),
            full: self.full,
        };
        Ok(Setup { scope, library, reference, launcher, config })
    }
}

/// In an installed tree, or in cargo's output.
fn drop_in() -> Result<PathBuf, String> {
    let program = std::env::current_exe().map_err(text)?;
    let places = ["../lib/libnccl.so.2", "libnccl.so"].map(|name| program.with_file_name(name));
    let missing = format!("there is no {}; name a library with --library", places[0].display());
    places.into_iter().find(|path| path.exists()).ok_or(missing)
}
