//! Where settings come from: the environment first, then the configuration files.

use std::{collections::BTreeMap, env, fs::File, io::Read, ops::RangeInclusive, path::PathBuf};

use super::{file, text};
use crate::{Error, Result};

const FILE_LIMIT: u64 = 1 << 20;

/// One variable's text, with the place to name if it is wrong.
#[derive(Clone)]
pub(super) struct Entry {
    origin: String,
    /// `None` for a line of a file that has no `=`.
    value: Option<String>,
}

impl Entry {
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> text::Parsed<T>) -> Result<T> {
        let value = self.value.as_deref().ok_or_else(|| {
            Error::invalid(format_args!("{} has no value: expected NAME=value", self.origin))
        })?;
        parse(text::clean(value)).map_err(|expected| text::refusal(&self.origin, value, &expected))
    }
}

/// The `WCCL_`, `NCCL_` and `RCCL_` variables, in layers of falling priority.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    layers: Vec<BTreeMap<String, Entry>>,
}

impl Sources {
    /// Reads this process's environment and the files that NCCL and RCCL would.
    pub fn load() -> Result<Self> {
        let mut sources = Self::default();
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        sources.add_variables(env::vars_os().map(|(name, value)| (lossy(name), lossy(value))));
        let home = env::var_os("HOME").map(PathBuf::from);
        let user_files = match sources.text("NCCL_CONF_FILE")? {
            Some(path) => vec![PathBuf::from(path)],
            None => {
                home.iter().flat_map(|h| [h.join(".nccl.conf"), h.join(".rccl.conf")]).collect()
            }
        };
        for path in user_files.into_iter().chain(["/etc/nccl.conf".into(), "/etc/rccl.conf".into()])
        {
            let mut bytes = Vec::new();
            // Like NCCL, go on without a file that cannot be read.
            if File::open(&path).and_then(|f| f.take(FILE_LIMIT).read_to_end(&mut bytes)).is_ok() {
                sources.add_file(&path.to_string_lossy(), &bytes);
            }
        }
        Ok(sources)
    }

    pub(super) fn add_variables(&mut self, variables: impl Iterator<Item = (String, String)>) {
        let mut entries: Vec<_> = variables.collect();
        // Upper case sorts first, so it wins over another spelling of the same name.
        entries.sort();
        self.add_layer(entries.into_iter().map(|(origin, value)| {
            (origin.to_ascii_uppercase(), Entry { origin, value: Some(value) })
        }));
    }

    pub(super) fn add_file(&mut self, path: &str, bytes: &[u8]) {
        self.add_layer(file::parse(bytes).into_iter().map(
            |file::Assignment { line, name, value }| {
                let origin = format!("{name} ({path}, line {line})");
                (name, Entry { origin, value })
            },
        ));
    }

    /// The first assignment of a name counts, as in NCCL. An empty one is no assignment.
    fn add_layer(&mut self, entries: impl Iterator<Item = (String, Entry)>) {
        let mut layer = BTreeMap::new();
        for (name, entry) in entries {
            let ours = ["WCCL_", "NCCL_", "RCCL_"].iter().any(|prefix| name.starts_with(prefix));
            if ours && entry.value.as_deref().is_none_or(|v| !text::clean(v).is_empty()) {
                layer.entry(name).or_insert(entry);
            }
        }
        self.layers.push(layer);
    }

    /// The first of `names` in the first layer that has any of them.
    pub(super) fn find<'n>(&self, names: &[&'n str]) -> Option<(&'n str, &Entry)> {
        self.layers.iter().find_map(|layer| names.iter().find_map(|&n| Some((n, layer.get(n)?))))
    }

    pub(super) fn parse<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> text::Parsed<T>,
    ) -> Result<Option<T>> {
        self.find(&[name]).map(|(_, entry)| entry.parse(parse)).transpose()
    }

    /// A variable's text, without surrounding space and quotes.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        self.parse(name, |value| Ok(value.to_owned()))
    }

    /// A switch that is off unless set.
    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.parse(name, text::flag)?.unwrap_or(false))
    }

    /// A number within `range`. NCCL's `-1` means unset.
    pub fn integer(&self, name: &str, range: RangeInclusive<i64>) -> Result<Option<u32>> {
        let number = |v: &str| if v == "-1" { Ok(None) } else { text::integer(v, range).map(Some) };
        Ok(self.parse(name, number)?.flatten())
    }
}
