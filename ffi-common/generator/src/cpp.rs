//! The members of `wccl::Queue`.

use wccl_core::Operation;

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    all(member) + "\n"
}

fn member(operation: Operation) -> String {
    let [parameters, spans, parts, reduction, rank] = columns(operation, |kind| match kind {
        Kind::Read(_) => ["const $Short& $name, ", "detail::readable($name), ", "", "", ""],
        Kind::Written(_) => ["$Short&& $name, ", "detail::writable($name), ", "", "", ""],
        Kind::Optional => ["$Short&& $name, ", "detail::optional($name), ", "", "", ""],
        Kind::Norm => [
            "const Norm<detail::ElementOf<const In>>& $name, ",
            "detail::readable($name.weight), detail::writable($name.scales), ",
            "",
            "",
            "{}, {$name.epsilon, $name.weight_offset, detail::type_of<Out>()}",
        ],
        Kind::Routing => ["const Routing& $name, ", "", "", "", ""],
        Kind::Lists => ["const Parts& $lists, ", "", "lend($lists), ", "", ""],
        Kind::Reduction => ["ReductionOf<Out> $name, ", "", "", "detail::Access::inner($name)", ""],
        Kind::Rank => ["size_t $name, ", "", "", "", "$name"],
    });
    let [classes, types] = columns(operation, |kind| match kind {
        Kind::Read(_) => ["class $Short, ", "const $Short, "],
        // A norm's output may be fp8.
        Kind::Written(_) if operation.row().norms => ["class $Short, ", ""],
        Kind::Written(_) => ["class $Short, ", "$Short, "],
        Kind::Optional => ["class $Short, ", "detail::Given<$Short, const In>, "],
        _ => ["", ""],
    });
    let (template, data_type) = match operation.row().has_type {
        true => (format!("template <{classes}>"), format!("detail::type_of<{types}>()")),
        false => (String::new(), "DataType::U8".into()),
    };
    let [reduction, rank] =
        [&reduction, &rank].map(|text| if text.is_empty() { "{}" } else { text });
    let (doc, code) = (comment("///", &operation.wording().doc.replace('`', "")), operation as u8);
    let body = match operation.row().routes {
        true => format!("route({code}, {data_type}, {spans}, routing)"),
        false => {
            format!("submit({code}, {data_type}, {{{spans}}}, {{{parts}}}, {reduction}, {rank})")
        }
    };
    format!(
        "{doc}
        {template} void {operation}({parameters}) const {{
            {body};
        }}"
    )
}
