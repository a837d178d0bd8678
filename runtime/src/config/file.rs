//! The `NAME=value` files that NCCL and RCCL read.

use super::text;

/// One assignment in a file.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Assignment {
    pub line: usize,
    /// In upper case.
    pub name: String,
    /// `None` if the line has no `=`.
    pub value: Option<String>,
}

/// Every line that starts with a name. The caller picks the names that matter.
pub(super) fn parse(bytes: &[u8]) -> Vec<Assignment> {
    let text = decode(bytes).replace("\r\n", "\n");
    let lines = text.split(['\n', '\r']).zip(1..);
    lines.filter_map(|(text, line)| assignment(text, line)).collect()
}

/// Windows editors and PowerShell's `>` write UTF-16.
fn decode(bytes: &[u8]) -> String {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes).into_owned(),
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16_lossy(&units)
}

fn assignment(text: &str, line: usize) -> Option<Assignment> {
    let text = text::clean(text.trim_end_matches(['\0', '\u{1a}']));
    let text = match text.split_once(char::is_whitespace) {
        Some((first, rest)) if first.eq_ignore_ascii_case("export") => rest.trim_start(),
        _ => text,
    };
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    let name = text[..text.len() - rest.len()].to_ascii_uppercase();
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
