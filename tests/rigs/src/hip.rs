//! Which of AMD's HIP runtimes a rig runs.

use std::env;
use std::path::PathBuf;

use wccl_kernel_builder::Result;

use crate::tools;

const FOLDER: &str = "WCCL_RIG_HIP";

pub(crate) struct Hip {
    pub folder: PathBuf,
    version: u32,
}

impl Hip {
    /// The one in the folder that `WCCL_RIG_HIP` names, or else the one that `make deps` installs.
    pub fn chosen() -> Result<Self> {
        let (folder, advice) = match env::var_os(FOLDER).filter(|folder| !folder.is_empty()) {
            Some(folder) => (std::path::absolute(folder)?, "check WCCL_RIG_HIP"),
            None => (tools().join("hip/lib"), "run `make deps`"),
        };
        let candidates = [7, 6].map(|version| Self { folder: folder.clone(), version });
        let missing = format!("{} has no libamdhip64.so.7 or .6: {advice}", folder.display());
        Ok(candidates.into_iter().find(|hip| hip.library().exists()).ok_or(missing)?)
    }

    pub fn library(&self) -> PathBuf {
        self.folder.join(format!("libamdhip64.so.{}", self.version))
    }

    /// A runtime that is unpacked from a newer system has that system's loader beside it.
    pub fn loader(&self) -> Option<PathBuf> {
        Some(self.folder.join("ld-linux-x86-64.so.2")).filter(|loader| loader.exists())
    }
}

/// The major version of the HIP runtime that rigs run.
///
/// # Panics
/// If there is none.
pub fn hip_version() -> u32 {
    Hip::chosen().unwrap_or_else(|error| panic!("{error}")).version
}
