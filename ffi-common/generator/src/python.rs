//! The methods of `wccl.Queue`.

use wccl_core::{
    Operation,
    operations::{InPlace, Length, Role},
};

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    let head = r#""""The operations."""

from ._arrays import Array, Stream
from ._calls import Caller, Op, Parts, Routing


class Queue(Caller):
    """Where calls go: a communicator, or one in a group.

    Every rank makes the same collectives in the same order. On the CPU a call is complete on
    return. On a GPU it is queued on `stream`, or else on the arrays' framework's current stream.
    """
"#;
    format!("{head}\n{}\n", all(method))
}

fn method(operation: Operation) -> String {
    let row = operation.row();
    let is_at_root = |role| matches!(row.length(role), Length::OneAtRoot | Length::PerRankAtRoot);
    let may_be_in_place =
        row.in_place == InPlace::Whole && row.length(Role::Output) != Length::Absent;
    let [positional, named, arrays, values, lists] = columns(operation, |kind| match kind {
        Kind::Written(Role::Output) if may_be_in_place => {
            ["$name: Array | None = None, ", "", "input if $name is None else $name, ", "", ""]
        }
        Kind::Read(role) | Kind::Written(role) if is_at_root(role) => {
            ["$name: Array | None, ", "", "$name, ", "", ""]
        }
        Kind::Read(_) | Kind::Written(_) => ["$name: Array, ", "", "$name, ", "", ""],
        Kind::Optional => ["$name: Array | None, ", "", "$name, ", "", ""],
        Kind::Lists => ["$lists: Parts, ", "", "", "", "$lists, "],
        Kind::Reduction => ["", r#"op: Op = "sum", "#, "", "op=op, ", ""],
        Kind::Norm => [
            "",
            "weight: Array, epsilon: float = 1e-6, weight_offset: float = 0.0, \
             scales: Array | None = None, ",
            "weight, scales, ",
            "norm=(epsilon, weight_offset), ",
            "",
        ],
        Kind::Routing => ["$name: Routing, ", "", "*$name._arrays(), ", "routing=$name, ", ""],
        Kind::Rank if row.has_peer => ["$name: int, ", "", "", "rank=$name, ", ""],
        Kind::Rank => ["", "$name: int, ", "", "rank=$name, ", ""],
    });
    let joined = |parts: &[&str]| {
        Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty())).join(", ")
    };
    let tuple = |items: &str| {
        format!("({items}{})", if items.contains(',') || items.is_empty() { "" } else { "," })
    };
    let written = row.buffers().map(|role| if role.is_written() { "True" } else { "False" });
    let written = tuple(&Vec::from_iter(written).join(", "));
    let parts = if lists.is_empty() { lists } else { format!("parts=[{lists}]") };
    let parameters = joined(&["self", &positional, "*", &named, "stream: Stream = None"]);
    let code = (operation as u8).to_string();
    let arguments = joined(&[&code, &tuple(&arrays), &written, "stream", &values, &parts]);

    let in_place = if may_be_in_place { "With no output it is in place." } else { "" };
    let doc = comment("       ", &format!(r#""""{} {in_place}"#, operation.wording().doc.trim()));
    let end = if doc.contains('\n') { "\n        " } else { "" };
    format!(
        "    def {operation}({parameters}) -> None:\n{doc}{end}\"\"\"\n        self._call({arguments})"
    )
}
