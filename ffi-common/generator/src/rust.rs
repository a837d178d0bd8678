//! The methods of `wccl::Queue`.

use wccl_core::{Operation, operations::Role};

use crate::spelling::{Kind, all, columns, comment};

pub fn file() -> String {
    let imports = "use super::{Buffers, Norm, Queue, Reduction, Routing};
        use crate::{Call, DataType, Element, Operation, Parts, Request, Result, Role, Slice, SliceMut};";
    format!("{imports}\n\nimpl<'a> Queue<'_, 'a> {{\n{}\n}}", all(method))
}

fn method(operation: Operation) -> String {
    // One slice can stand for the input and the output if the count gives the length of both.
    let is_paired = matches!(operation.extents(1, true), (1, 1));
    let norms = operation.row().norms;
    let [parameters, values, buffers] = columns(operation, |kind| match kind {
        Kind::Read(Role::Input) if norms => {
            ["buffers: impl Into<Buffers<'a, T, U>>,", "", ".buffers(buffers.into())"]
        }
        Kind::Read(Role::Input) if is_paired => {
            ["buffers: impl Into<Buffers<'a, T>>,", "", ".buffers(buffers.into())"]
        }
        Kind::Written(Role::Output) if is_paired => ["", "", ""],
        Kind::Read(_) => ["$name: impl Into<Slice<'a, T>>,", "", BUFFER],
        Kind::Written(_) => ["$name: impl Into<SliceMut<'a, T>>,", "", BUFFER],
        Kind::Optional => ["$name: Option<SliceMut<'a, T>>,", "", ".optional(Role::$Role, $name)"],
        Kind::Norm => ["$name: Norm<'a, T>,", "", ".$name($name, U::DATA_TYPE)"],
        Kind::Routing => ["$name: Routing<'a>,", "", ".$name($name)"],
        Kind::Lists => ["$lists: Parts,", ".parts_of(Role::$Role, $lists)", ""],
        Kind::Reduction => ["$name: impl Into<Reduction<'a, T>>,", "", ".$name($name.into())"],
        Kind::Rank => ["$name: usize,", ".$name($name)", ""],
    });
    let (generic, data_type) = match operation.row().has_type {
        true if norms => ("<T: Element, U: Element>", "T::DATA_TYPE"),
        true => ("<T: Element>", "T::DATA_TYPE"),
        false => ("", "DataType::U8"),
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
