//! What the user sees: progress, each failure with its rerun line, and the totals.

use super::files;
use super::options::{Options, Setup};
use super::results::Results;
use crate::matrix::Case;
use crate::suite::verdict::{Outcome, Verdict};
use std::fs::File;
use std::io::{Write, stdout};
use std::time::{Duration, Instant};
use wccl::progress;
use wccl_nccl_loader::Library;

type Format = fn(&Results) -> String;

pub struct Report {
    results: Results,
    total: usize,
    /// Under a launcher only rank 0 reports.
    speaks: bool,
    files: Vec<(File, Format)>,
}

impl Report {
    /// Creates the files now, so that a bad path costs no run.
    pub fn new(options: &Options, setup: &Setup, total: usize) -> Result<Self, String> {
        let speaks = setup.launcher.as_ref().is_none_or(|launcher| launcher.rank == 0);
        let mut files = Vec::new();
        for (path, format) in
            [(&options.json, files::json as Format), (&options.junit, files::junit)]
        {
            if let Some(path) = path.as_ref().filter(|_| speaks) {
                let failure = |error| format!("cannot write {}: {error}", path.display());
                files.push((File::create(path).map_err(failure)?, format));
            }
        }
        let results = Results {
            library: setup.library.map_or_else(|| "wccl's Rust API".into(), describe),
            reference: setup.reference.map(describe),
            backend: setup.scope.backend,
            seed: options.seed,
            started: Instant::now(),
            cases: Vec::new(),
            command: command(options, setup),
        };
        let report = Self { results, total, speaks, files };
        let Results { library, reference, backend, .. } = &report.results;
        let against = reference.as_ref().map_or_else(String::new, |it| format!(" against {it}"));
        report.print(&format!("{library}{against}, on {backend}: {total} cases"));
        Ok(report)
    }

    pub fn record(&mut self, case: Case, outcome: Outcome) {
        if matches!(outcome.verdict, Verdict::Failed | Verdict::Broke) {
            let rerun = self.results.rerun(&case);
            self.print(&format!("FAIL {case}: {}\n  rerun: {rerun}", outcome.message));
        }
        self.results.cases.push((case, outcome));
    }

    /// Says what the run waits for now.
    pub fn starting(&self, task: std::fmt::Arguments<'_>) {
        if self.speaks {
            progress::show(self.results.cases.len(), self.total, task);
        }
    }

    /// Shows progress in logs, which have no bar.
    pub fn communicator_done(
        &self,
        Case { ranks, setting, .. }: &Case,
        cases: usize,
        took: Duration,
    ) {
        self.print(&format!("  ranks={ranks}/{setting}: {cases} cases, {took:.1?}"));
    }

    /// Writes the totals and the files, and says whether every case passed.
    pub fn finish(mut self) -> Result<bool, String> {
        let passed =
            self.results.cases.iter().all(|(_, outcome)| outcome.verdict < Verdict::Failed);
        self.print(&format!(
            "{}\n{}",
            self.results.summary(),
            if passed { "PASSED" } else { "FAILED" }
        ));
        for (file, format) in &mut self.files {
            let written = file.write_all(format(&self.results).as_bytes());
            written.map_err(|error| format!("cannot write a report: {error}"))?;
        }
        Ok(passed)
    }

    fn print(&self, text: &str) {
        if self.speaks {
            progress::erase();
            // The exit status and the files still tell the result if the reader has gone.
            let _ = writeln!(stdout(), "{text}");
        }
    }
}

fn describe(library: &Library) -> String {
    let name = if library.is_wccl() { "wccl as NCCL" } else { "version" };
    format!("{} ({name} {})", library.path().display(), library.version())
}

fn command(options: &Options, setup: &Setup) -> String {
    let settings = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| name.starts_with("WCCL_") && name != "WCCL_SECRET");
    let mut words =
        Vec::from_iter(settings.map(|(name, value)| format!("{name}={}", quote(&value))));
    words.extend(setup.launcher.as_ref().map(|launcher| format!("mpirun -np {}", launcher.size)));
    words.push(quote(&std::env::current_exe().unwrap_or_default().to_string_lossy()));
    for (flag, path) in [("--library", &options.library), ("--reference", &options.reference)] {
        words
            .extend(path.as_ref().map(|path| format!("{flag} {}", quote(&path.to_string_lossy()))));
    }
    for (flag, set) in [("--rust-api", options.rust_api), ("--processes", options.processes)] {
        words.extend(set.then(|| flag.into()));
    }
    words.push(format!("--full --seed {} --timeout {}", options.seed, options.timeout));
    words.join(" ")
}

fn quote(word: &str) -> String {
    match word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-=:,".contains(letter)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
