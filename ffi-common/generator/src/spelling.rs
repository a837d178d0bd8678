//! Spells a row. A language gives a few fragments of text for each [`Kind`] of argument.

use wccl_core::{
    Operation,
    operations::{Argument, Length, Role},
};

#[derive(Clone, Copy)]
pub enum Kind {
    Read(Role),
    Written(Role),
    /// It is written, and may be left out.
    Optional,
    /// The counts and offsets of the buffer before.
    Lists,
    Reduction,
    Norm,
    Routing,
    Rank,
}

/// Joins the arguments' fragments, column by column. In those of the input `$name` is `input`,
/// `$Role` is `Input`, `$Short` is `In`, `$short` is `in` and `$lists` is `sent`.
pub fn columns<const N: usize>(
    operation: Operation,
    fragments: impl Fn(Kind) -> [&'static str; N],
) -> [String; N] {
    let mut columns = [const { String::new() }; N];
    for &argument in operation.row().arguments {
        let (kind, role) = match argument {
            Argument::Buffer(role, Length::OneIfGiven) => (Kind::Optional, format!("{role:?}")),
            Argument::Buffer(role, _) if role.is_written() => {
                (Kind::Written(role), format!("{role:?}"))
            }
            Argument::Buffer(role, _) => (Kind::Read(role), format!("{role:?}")),
            Argument::Reduction => (Kind::Reduction, format!("{argument:?}")),
            Argument::Norm => (Kind::Norm, format!("{argument:?}")),
            Argument::Routing => (Kind::Routing, format!("{argument:?}")),
            Argument::Root | Argument::Peer => (Kind::Rank, format!("{argument:?}")),
        };
        let short = role.trim_end_matches("put");
        let lists = if matches!(kind, Kind::Written(_)) { "received" } else { "sent" };
        let is_listed = matches!(argument, Argument::Buffer(_, Length::Listed));
        for kind in [kind].into_iter().chain(is_listed.then_some(Kind::Lists)) {
            for (column, fragment) in columns.iter_mut().zip(fragments(kind)) {
                let text = fragment.replace("$name", &role.to_lowercase()).replace("$Role", &role);
                let text = text.replace("$short", &short.to_lowercase()).replace("$Short", short);
                *column += &text.replace("$lists", lists);
            }
        }
    }
    columns.map(|column| column.trim_end_matches(", ").into())
}

/// What `wrapper` gives for each operation, with empty lines between.
pub fn all(wrapper: fn(Operation) -> String) -> String {
    Operation::ALL.iter().map(|&operation| wrapper(operation)).collect::<Vec<_>>().join("\n\n")
}

/// Lines of up to 100 columns that start with `marker`.
pub fn comment(marker: &str, text: &str) -> String {
    let mut lines = vec![marker.to_owned()];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 100 => *line += &format!(" {word}"),
            _ => lines.push(format!("{marker} {word}")),
        }
    }
    lines.join("\n")
}
