//! Where settings come from: the environment first, then the configuration files.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::Read,
    path::PathBuf,
};

use super::{file, foreign::Reading, text};
use crate::{Error, Result};

const FILE_LIMIT: u64 = 1 << 20;
const NO_VALUE: &str = "has no value: expected NAME=value";
pub(super) const OURS: &str = "WCCL_";

/// One variable's value, with the place to name if it is wrong.
#[derive(Clone)]
pub(super) struct Entry {
    pub origin: String,
    /// `None` for a line of a file that has no `=`.
    value: Option<OsString>,
}

impl Entry {
    /// For our own variables, which are strict.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> text::Parsed<T>) -> Result<T> {
        let refuse = |why| Error::invalid(format_args!("{} {why}", self.origin));
        let value = self.value.as_ref().ok_or_else(|| refuse(NO_VALUE))?.to_string_lossy();
        if value.contains(char::REPLACEMENT_CHARACTER) {
            return Err(refuse("is not UTF-8"));
        }
        parse(text::clean(&value)).map_err(|wanted| text::refusal(&self.origin, &value, &wanted))
    }

    /// For NCCL's and RCCL's, which at worst add to `warnings`.
    pub fn read<T>(
        &self,
        warnings: &mut Vec<String>,
        read: impl FnOnce(&str) -> Reading<T>,
    ) -> Option<T> {
        let text = self.value.as_ref()?.to_string_lossy();
        let (origin, text) = (&self.origin, text::clean(&text));
        let Reading { value, remark } = read(text);
        warnings.extend(remark.map(|remark| format!("{origin} is {text:?}: {remark}")));
        value
    }
}

/// The `WCCL_`, `NCCL_` and `RCCL_` variables, in layers of falling priority.
#[derive(Default)]
pub(super) struct Sources {
    pub layers: Vec<BTreeMap<String, Entry>>,
    /// What was passed over or adjusted.
    pub warnings: Vec<String>,
}

impl Sources {
    /// Reads this process's environment and the files that NCCL and RCCL would.
    pub fn load() -> Self {
        let mut sources = Self::default();
        sources.add_variables(env::vars_os());
        let home = env::var_os("HOME").map(PathBuf::from);
        let user_files = match sources.bytes("NCCL_CONF_FILE") {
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
        sources
    }

    pub fn add_variables(&mut self, variables: impl Iterator<Item = (OsString, OsString)>) {
        let mut entries: Vec<_> = variables.collect();
        // Upper case sorts first, so it wins over another spelling of the same name.
        entries.sort();
        self.add_layer(entries.into_iter().map(|(name, value)| {
            let origin = name.to_string_lossy().into_owned();
            (origin.clone(), Entry { origin, value: Some(value) })
        }));
    }

    pub fn add_file(&mut self, path: &str, bytes: &[u8]) {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let (assignments, strays) = file::parse(&text);
        let stray =
            |line| format!("{path}, line {line} is ignored: expected NAME=value, in a UTF-8 file");
        self.warnings.extend(strays.first().map(stray));
        self.add_layer(assignments.into_iter().map(|file::Assignment { line, name, value }| {
            let origin = format!("{name} ({path}, line {line})");
            (name, Entry { origin, value: value.map(OsString::from) })
        }));
    }

    /// The first assignment of a name counts, as in NCCL. An empty one is no assignment.
    fn add_layer(&mut self, entries: impl Iterator<Item = (String, Entry)>) {
        let mut layer = BTreeMap::new();
        for (typed, entry) in entries.filter(|(name, _)| file::is_setting(name)) {
            let name = typed.to_ascii_uppercase();
            match &entry.value {
                _ if name != typed && !name.starts_with(OURS) => {
                    self.warnings.push(format!("{} is ignored: expected {name}", entry.origin));
                }
                None if !name.starts_with(OURS) => {
                    self.warnings.push(format!("{} {NO_VALUE}", entry.origin));
                }
                Some(value) if text::clean(&value.to_string_lossy()).is_empty() => {}
                _ => _ = layer.entry(name).or_insert(entry),
            }
        }
        self.layers.push(layer);
    }

    /// A variable of NCCL's, from the first layer that has it.
    pub fn read<T>(&mut self, name: &str, read: impl FnOnce(&str) -> Reading<T>) -> Option<T> {
        self.layers.iter().find_map(|layer| layer.get(name))?.read(&mut self.warnings, read)
    }

    /// Likewise, for a path or a label, which need not be text.
    pub fn bytes(&self, name: &str) -> Option<&OsStr> {
        let value = self.layers.iter().find_map(|layer| layer.get(name))?.value.as_deref()?;
        Some(value.to_str().map_or(value, |text| text::clean(text).as_ref()))
    }
}
