//! Compiles the kernel modules, for the committed bundle and for local builds of edited sources.
#![forbid(unsafe_code)]

mod cache;
mod sources;
mod target;

use std::path::PathBuf;

pub use cache::{Cache, in_parallel, run, tool};
pub use sources::{Hash, Module, Tree};
pub use target::{COMMON_FLAGS, Format, Target};

/// Errors here end up in front of a developer, as text.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The compressed file of one module for one target.
pub struct Image {
    /// The module's name.
    pub module: String,
    /// What it was compiled for.
    pub target: Target,
    /// Where the file is.
    pub path: PathBuf,
}

/// Compiles and compresses each module for each target, unless the cache has it already.
pub fn build(cache: &Cache, modules: &[&Module], targets: &[Target]) -> Result<Vec<Image>> {
    let jobs: Vec<_> = targets.iter().flat_map(|t| modules.iter().map(move |m| (*m, *t))).collect();
    in_parallel(&jobs, |&(module, target)| {
        let plain = target.compile(cache, module)?;
        let name = format!("{}.zst", plain.file_name().unwrap_or_default().display());
        let path = cache.entry(&name, |output| {
            run(tool("zstd")?
                .args(["-19", "--quiet", "--no-check"])
                .arg(&plain)
                .arg("-fo")
                .arg(output))
        })?;
        Ok(Image { module: module.name.clone(), target, path })
    })
}
