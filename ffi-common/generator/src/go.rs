//! The Go functions that describe a `Call`.

use wccl_core::Operation;

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    let most = Operation::ALL.iter().map(|operation| operation.row().buffers().count()).max();
    format!("package wccl\n\nconst maxBuffers = {}\n\n{}", most.unwrap_or(0), all(function))
}

fn function(operation: Operation) -> String {
    let [parameters, regions, setters] = columns(operation, |kind| match kind {
        Kind::Read(_) | Kind::Written(_) => ["<$short M>, ", ", regionOf($short)", ""],
        Kind::Lists => ["$lists Parts, ", "", ".withParts($lists)"],
        Kind::Reduction => ["$name Reduction, ", "", ".withReduction($name)"],
        Kind::Rank => ["$name int, ", "", ".withRank($name)"],
    });
    // Buffers side by side share their type, as in `in, out M`.
    let parameters = parameters.replace(" M>, <", ", ").replace(['<', '>'], "");
    let doc = comment("//", &format!("{operation:?} {}", operation.wording().go));
    let (generic, code) =
        (if operation.row().has_type { "[M Memory]" } else { "" }, operation as u8);
    format!(
        "{doc}
        func {operation:?}{generic}({parameters}) Call {{
            return newCall({code}{regions}){setters}
        }}"
    )
}
