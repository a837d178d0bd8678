//! The operations of `libwccl`, and the header that cbindgen makes of all its exports.

use cbindgen::{Builder, Config};
use wccl_core::{Operation, operations::Argument};

use crate::spelling::{Kind, all, columns, comment};

pub fn header() -> anyhow::Result<Vec<u8>> {
    let config = Config::from_file("ffi-c/cbindgen.toml").map_err(anyhow::Error::msg)?;
    let mut header = Vec::new();
    Builder::new().with_config(config).with_src("ffi-c/src/lib.rs").generate()?.write(&mut header);
    Ok(header)
}

pub fn file() -> String {
    let imports = "use std::ffi::{c_int, c_void};\n
        use wccl::{Operation, Role};
        use wccl_boundary::argument::parts;\n
        use crate::{codes::*, collectives::submit, communicator::*, norm::*, result::*, routing::*,
            stream::wccl_stream};";
    format!("{imports}\n\n{}", all(export))
}

fn export(operation: Operation) -> String {
    let [buffers, others, setters] = columns(operation, |kind| match kind {
        Kind::Read(_) => ["$name: *const c_void,", "", ".$name($name)"],
        Kind::Written(_) | Kind::Optional => ["$name: *mut c_void,", "", ".$name($name)"],
        Kind::Lists => [
            "$name_counts: *const usize, $name_offsets: *const usize,",
            "",
            r#".parts_of(Role::$Role,
                parts(["$name_counts", "$name_offsets"], $name_counts, $name_offsets, comm.size())?)"#,
        ],
        Kind::Reduction => ["", "op: wccl_op,", ""],
        Kind::Norm => ["", "$name: *const wccl_norm,", ".with_norm($name, width)?"],
        Kind::Routing => ["", "$name: *const wccl_routing,", ".with_routing($name, width)?"],
        Kind::Rank => ["", "$name: c_int,", ".$name($name as usize)"],
    });
    let (row, doc) = (operation.row(), comment("///", operation.wording().c));
    let (counted, count) = match row.has_count {
        true if row.norms | row.routes => {
            ("rows: usize, width: usize,", "rows.saturating_mul(width)")
        }
        true => ("count: usize,", "count"),
        false => ("", "0"),
    };
    let (typed, data_type) =
        if row.has_type { ("data_type: wccl_type,", "data_type") } else { ("", "WCCL_U8") };
    let op = if row.arguments.contains(&Argument::Reduction) { "op" } else { "WCCL_SUM" };
    let comm = if row.listed().count() > 0 { "comm" } else { "_" };
    let call = format!("call{setters}");
    let call = call.strip_suffix('?').map_or_else(|| format!("Ok({call})"), String::from);
    format!(
        r#"{doc}
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn wccl_{operation}(
            comm: *const wccl_comm, {buffers} {counted} {typed} {others} stream: wccl_stream
        ) -> wccl_result {{
            let head = (Operation::{operation:?}, {count}, {data_type}, {op});
            // SAFETY: the caller's pointers.
            unsafe {{ submit(comm, head, stream, |call, {comm}| {call}) }}
        }}"#
    )
}
