//! The methods of `wccl::Queue`.

use wccl_core::{Operation, operations::Role};

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    let imports = "use super::{Buffers, Queue, Reduction};
        use crate::{Call, DataType, Element, Operation, Parts, Request, Result, Role, Slice, SliceMut};";
    format!("{imports}\n\nimpl<'a> Queue<'_, 'a> {{\n{}\n}}", all(method))
}

fn method(operation: Operation) -> String {
    // One slice can stand for the input and the output if the count gives the length of both.
    let is_paired = matches!(operation.extents(1, true), (1, 1));
    let [parameters, values, buffers] = columns(operation, |kind| match kind {
        Kind::Read(Role::Input) if is_paired => {
            ["buffers: impl Into<Buffers<'a, T>>,", "", ".buffers(buffers.into())"]
        }
        Kind::Written(Role::Output) if is_paired => ["", "", ""],
        Kind::Read(_) => ["$name: impl Into<Slice<'a, T>>,", "", BUFFER],
        Kind::Written(_) => ["$name: impl Into<SliceMut<'a, T>>,", "", BUFFER],
        Kind::Lists => ["$lists: Parts,", ".parts_of(Role::$Role, $lists)", ""],
        Kind::Reduction => ["$name: impl Into<Reduction<'a, T>>,", "", ".$name($name.into())"],
        Kind::Rank => ["$name: usize,", ".$name($name)", ""],
    });
    let (generic, data_type) = if operation.row().has_type {
        ("<T: Element>", "T::DATA_TYPE")
    } else {
        ("", "DataType::U8")
    };
    let link = |doc: String, to| doc.replace(&format!("`{to}`"), &format!("[`Self::{to}`]"));
    let doc = comment("    ///", &Operation::ALL.iter().fold(operation.wording().doc.into(), link));
    format!(
        "{doc}
        pub fn {operation}{generic}(self, {parameters}) -> Result<()> {{
            let call = Call::new(Operation::{operation:?}, {data_type}, 0){values};
            // SAFETY: every slice is borrowed for `'a`, and mutably if it is written.
            unsafe {{ Request::new(call){buffers}.submit(self) }}
        }}"
    )
}

const BUFFER: &str = ".buffer(Role::$Role, $name.into())";
