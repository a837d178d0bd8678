//! The lists that choose network interfaces and RDMA cards.

use super::text;

/// A list in NCCL's form: prefixes; exact names after `=`; the ones to avoid after `^`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NameFilter {
    exclude: bool,
    exact: bool,
    /// Each name with the port that follows its `:`, as in `mlx5_0:1`.
    names: Vec<(String, Option<u32>)>,
}

impl NameFilter {
    pub(super) fn parse(value: &str) -> text::Parsed<Self> {
        let (exclude, value) = value.strip_prefix('^').map_or((false, value), |v| (true, v));
        let (exact, value) = value.strip_prefix('=').map_or((false, value), |v| (true, v));
        // A list to avoid is read to the letter, so that it takes away nothing that NCCL would use.
        let tidy =
            |text: &str| if exclude { text.into() } else { text.trim().to_ascii_lowercase() };
        let names = value.split(|c| c == ',' || c == ';' && !exclude).map(|entry| {
            let mut parts = entry.split(':');
            (tidy(parts.next().unwrap_or(entry)), parts.next().and_then(|p| p.trim().parse().ok()))
        });
        let names = names.filter(|(name, _): &(String, _)| !name.is_empty());
        let names: Vec<_> = names.collect();
        if names.is_empty() {
            return Err("names such as eth,ib or =eth0 or ^docker".into());
        }
        Ok(Self { exclude, exact, names })
    }

    pub fn excludes(&self) -> bool {
        self.exclude
    }

    /// Whether the list lets this interface, or this port of a card, be used.
    pub fn allows(&self, name: &str, port: Option<u32>) -> bool {
        let name = if self.exclude { name.into() } else { name.to_ascii_lowercase() };
        let listed = self.names.iter().any(|(wanted, wanted_port)| {
            let named = if self.exact { name == *wanted } else { name.starts_with(wanted) };
            named && wanted_port.zip(port).is_none_or(|(a, b)| a == b)
        });
        listed != self.exclude
    }
}
