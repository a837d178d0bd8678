//! The `NAME=value` files that NCCL and RCCL read.

use super::text;

/// One assignment in a file.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Assignment {
    pub line: usize,
    pub name: String,
    /// `None` if the line has no `=`.
    pub value: Option<String>,
}

/// The lines that start with a name, of which the caller picks those that matter. Then the numbers
/// of the lines that are no assignment, comment or blank, and that the caller would not notice.
pub(super) fn parse(text: &str) -> (Vec<Assignment>, Vec<usize>) {
    let (mut assignments, mut strays) = (Vec::new(), Vec::new());
    for (text, line) in text.replace("\r\n", "\n").split(['\n', '\r']).zip(1..) {
        let text = text::clean(text.trim_end_matches(['\0', '\u{1a}']));
        match assignment(text, line) {
            Some(found) if found.value.is_some() || is_setting(&found.name) => {
                assignments.push(found);
            }
            _ if text.is_empty() || text.starts_with('#') => {}
            _ => strays.push(line),
        }
    }
    (assignments, strays)
}

pub(super) fn is_setting(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["WCCL_", "NCCL_", "RCCL_"].iter().any(|prefix| name.starts_with(prefix))
}

fn assignment(text: &str, line: usize) -> Option<Assignment> {
    let text = match text.split_once(char::is_whitespace) {
        Some((first, rest)) if first.eq_ignore_ascii_case("export") => rest.trim_start(),
        _ => text,
    };
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let name = text[..text.len() - rest.len()].to_owned();
    let value = rest.trim_start().strip_prefix('=').map(|v| without_comment(v).to_owned());
    (!name.is_empty()).then_some(Assignment { line, name, value })
}

/// A comment starts at a `#` that follows a space and is outside quotes.
fn without_comment(value: &str) -> &str {
    let mut quote = None;
    let mut after_space = false;
    for (at, c) in value.char_indices() {
        match (quote, c) {
            (None, '#') if after_space => return &value[..at],
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        after_space = c.is_whitespace();
    }
    value
}
