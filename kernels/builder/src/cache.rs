//! Runs compilers, and keeps what they make under names that hold the hash of their input.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, thread};

/// Errors here end up in front of a developer, as text.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A folder of build products that several processes may share.
pub struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// Opens `WCCL_KERNEL_CACHE`, or else a folder in Cargo's target directory.
    pub fn open(target_directory: &Path) -> Result<Self> {
        let chosen = env::var_os("WCCL_KERNEL_CACHE").map(PathBuf::from);
        let folder = chosen.unwrap_or_else(|| target_directory.join("kernel-cache"));
        fs::create_dir_all(&folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        Ok(Self { folder: folder.canonicalize()? })
    }

    /// The path of an entry. If it is missing, `make` writes it while other processes wait.
    pub fn entry(&self, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let path = self.folder.join(name);
        if !path.exists() {
            let lock = File::create(self.folder.join(format!("{name}.lock")))?;
            lock.lock()?;
            if !path.exists() {
                let partial = self.folder.join(format!("partial-{name}"));
                make(&partial)?;
                fs::rename(&partial, &path)?;
            }
        }
        Ok(path)
    }
}

/// A command for a program on `PATH`.
pub fn tool(name: &str) -> Result<Command> {
    let path = env::var_os("PATH").unwrap_or_default();
    match env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file()) {
        Some(program) => Ok(Command::new(program)),
        None => Err(format!(
            "compiling kernels needs {name}, which is not on PATH: build through `make`, which \
             installs it"
        )
        .into()),
    }
}

/// Runs a command. On failure the error holds the command and all that it printed.
pub fn run(command: &mut Command) -> Result<()> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if output.status.success() {
        return Ok(());
    }
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    Err(format!("{command:?} failed:\n{out}{err}").into())
}

/// Maps `jobs` on every core, keeping their order. No job starts after one has failed.
pub fn in_parallel<J: Sync, T: Send>(
    jobs: &[J],
    work: impl Fn(&J) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut results: Vec<Option<Result<T>>> = jobs.iter().map(|_| None).collect();
    let waiting = Mutex::new(jobs.iter().zip(&mut results));
    let take = || waiting.lock().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((job, result)) = take() {
                    if result.insert(work(job)).is_err() {
                        while take().is_some() {}
                    }
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}
