//! The Go functions that describe a `Call`.

use wccl_core::Operation;

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    let most = Operation::ALL.iter().map(|operation| operation.row().buffers().count()).max();
    format!("package wccl\n\nconst maxBuffers = {}\n\n{}", most.unwrap_or(0), all(function))
}

fn function(operation: Operation) -> String {
    let norms = operation.row().norms;
    let [parameters, regions, setters] = columns(operation, |kind| match kind {
        // A norm's output may be fp8.
        Kind::Written(_) if norms => ["$short Q, ", ", regionOf($short)", ""],
        Kind::Norm => ["$name Norm[M], ", "", ".withNorm($name.lower())"],
        Kind::Routing => ["$name Routing, ", "", ".withRouting($name)"],
        Kind::Read(_) | Kind::Written(_) | Kind::Optional => {
            ["<$short M>, ", ", regionOf($short)", ""]
        }
        Kind::Lists => ["$lists Parts, ", "", ".withParts($lists)"],
        Kind::Reduction => ["$name Reduction, ", "", ".withReduction($name)"],
        Kind::Rank => ["$name int, ", "", ".withRank($name)"],
    });
    // Buffers side by side share their type, as in `in, out M`.
    let parameters = parameters.replace(" M>, <", ", ").replace(['<', '>'], "");
    let doc = comment("//", &format!("{operation:?} {}", operation.wording().go));
    let generic = match operation.row().has_type {
        true if norms => "[M, Q Memory]",
        true => "[M Memory]",
        false => "",
    };
    let code = operation as u8;
    format!(
        "{doc}
        func {operation:?}{generic}({parameters}) Call {{
            return newCall({code}{regions}){setters}
        }}"
    )
}
