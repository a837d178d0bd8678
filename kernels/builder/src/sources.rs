//! Finds the modules, and hashes each with the headers it includes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::Result;

/// 128-bit FNV-1a. It tells edits apart; it is no defence against forgery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash(u128);

impl Default for Hash {
    fn default() -> Self {
        Self(0x6c62272e07bb014262b821756295c58d)
    }
}

impl Hash {
    /// This hash, continued over one more item.
    #[must_use]
    pub fn and(self, item: impl AsRef<[u8]>) -> Self {
        const PRIME: u128 = (1 << 88) + 0x13b;
        let bytes = item.as_ref().iter().chain(&[0xff]);
        Self(bytes.fold(self.0, |hash, &byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME)))
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// The `kernels` folder.
#[derive(Clone)]
pub struct Tree {
    root: PathBuf,
}

impl Tree {
    /// The tree at this path.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The folder of the public device headers.
    pub fn include(&self) -> PathBuf {
        self.root.join("include")
    }

    /// The folder of the committed images.
    pub fn bundle(&self) -> PathBuf {
        self.root.join("bundle")
    }

    /// A module for each `src/*.hip`, by name.
    pub fn modules(&self) -> Result<Vec<Module>> {
        let mut sources = BTreeSet::new();
        for entry in fs::read_dir(self.root.join("src"))? {
            sources.insert(entry?.path());
        }
        let is_module = |path: &&PathBuf| path.extension().is_some_and(|e| e == "hip");
        sources.iter().filter(is_module).map(|source| self.module(source)).collect()
    }

    /// The module of any source file that is compiled against this tree's headers.
    pub fn module(&self, source: &Path) -> Result<Module> {
        // No GPU target reads the host's header, so editing it does not make the bundle stale.
        let mut seen = BTreeSet::new();
        seen.extend(self.include().join("wccl/platform/host.h").canonicalize());
        Ok(Module {
            name: source.file_stem().unwrap_or_default().display().to_string(),
            source: source.to_owned(),
            hash: self.hash(Hash::default(), source, &mut seen)?,
            tree: self.clone(),
        })
    }

    /// Continues a hash over a file and all it includes from this project, whatever the `#if`s say.
    pub fn hash(&self, hash: Hash, file: &Path, seen: &mut BTreeSet<PathBuf>) -> Result<Hash> {
        let named = |error| format!("{}: {error}", file.display());
        if !seen.insert(file.canonicalize().map_err(named)?) {
            return Ok(hash);
        }
        let text = fs::read_to_string(file).map_err(named)?;
        let mut hash = hash;
        // By lines, so that a checkout with CRLF has the same hash.
        for line in text.lines() {
            hash = hash.and(line);
            if let Some(name) = included_name(line) {
                let places = [file.with_file_name(name), self.include().join(name)];
                if let Some(header) = places.iter().find(|place| place.is_file()) {
                    hash = self.hash(hash, header, seen)?;
                }
            }
        }
        Ok(hash)
    }
}

fn included_name(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    rest.split(['"', '<', '>']).nth(1)
}

/// One source file, which becomes one image for each target.
pub struct Module {
    /// The stem of the file's name.
    pub name: String,
    /// The file.
    pub source: PathBuf,
    /// Of the file and its headers.
    pub hash: Hash,
    /// Where its headers are.
    pub tree: Tree,
}
