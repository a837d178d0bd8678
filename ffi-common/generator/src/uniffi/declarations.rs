//! The Go types of an interface, each with the functions that serialize it.

use super::{
    interface::Interface,
    names::{comment, exported},
    types::GoType,
};
use anyhow::{Result, bail, ensure};
use std::fmt::Write;
use uniffi_meta::{EnumMetadata, EnumShape, FieldMetadata, ObjectMetadata};

pub fn all(interface: &Interface) -> Result<String> {
    let mut go =
        "package ffi\n\n// #include \"generated.h\"\nimport \"C\"\nimport \"runtime\"\n".to_owned();
    for item in &interface.enums {
        match (item.shape, &item.variants[..]) {
            (EnumShape::Enum, _) => plain_enum(&mut go, item)?,
            (EnumShape::Error { flat: false }, [only]) => {
                structure(&mut go, &item.name, &item.docstring, &only.fields, Role::Error)?
            }
            _ => bail!("the error {} must have one variant, with fields", item.name),
        }
    }
    for item in &interface.records {
        structure(&mut go, &item.name, &item.docstring, &item.fields, Role::Record)?;
    }
    for item in &interface.objects {
        object(&mut go, item)?;
    }
    Ok(go)
}

fn plain_enum(go: &mut String, item: &EnumMetadata) -> Result<()> {
    let name = &item.name;
    writeln!(go, "\n{}type {name} int32\n\nconst (", comment(&item.docstring))?;
    // uniffi numbers variants from 1, so Go's zero value is none of them.
    for (number, variant) in (1..).zip(&item.variants) {
        ensure!(variant.fields.is_empty(), "{name}::{} must have no fields", variant.name);
        writeln!(go, "{}{name}{} {name} = {number}", comment(&variant.docstring), variant.name)?;
    }
    let count = item.variants.len();
    Ok(writeln!(
        go,
        ")

        // Valid tells whether the value is one of the constants.
        func (v {name}) Valid() bool {{ return 1 <= v && v <= {count} }}

        func write{name}(w *writer, v {name}) {{ writeInteger(w, v) }}

        func read{name}(r *reader) {name} {{ return readInteger[{name}](r) }}"
    )?)
}

#[derive(PartialEq)]
enum Role {
    Record,
    /// The one variant of an error enum. It only travels from Rust, after its variant number.
    Error,
}

fn structure(
    go: &mut String,
    name: &str,
    docstring: &Option<String>,
    fields: &[FieldMetadata],
    role: Role,
) -> Result<()> {
    let (mut members, mut writes, mut reads) = (String::new(), String::new(), String::new());
    for field in fields {
        let (member, ty) = (exported(&field.name), GoType::of(&field.ty)?);
        writeln!(members, "{}{member} {}", comment(&field.docstring), ty.name)?;
        writeln!(writes, "{}(w, v.{member})", ty.write)?;
        writeln!(reads, "v.{member} = {}(r)", ty.read)?;
    }
    writeln!(go, "\n{}type {name} struct {{\n{members}}}\n", comment(docstring))?;
    if role == Role::Record {
        writeln!(go, "func write{name}(w *writer, v {name}) {{\n{writes}}}\n")?;
    } else {
        reads.insert_str(0, "readInteger[int32](r)\n");
    }
    Ok(writeln!(go, "func read{name}(r *reader) (v {name}) {{\n{reads}return v\n}}")?)
}

/// Only the garbage collector frees a handle, so no goroutine can use a freed one.
fn object(go: &mut String, item: &ObjectMetadata) -> Result<()> {
    let (name, comment) = (&item.name, comment(&item.docstring));
    let (clone, free) = (item.clone_ffi_symbol_name(), item.free_ffi_symbol_name());
    Ok(writeln!(
        go,
        "
        {comment}type {name} struct{{ object }}

        func adopt{name}(handle C.uint64_t) *{name} {{
            o := &{name}{{object{{handle: handle}}}}
            runtime.AddCleanup(o, func(handle C.uint64_t) {{ C.{free}(handle, new(C.RustCallStatus)) }}, handle)
            return o
        }}

        func (o *{name}) clone() C.uint64_t {{
            defer runtime.KeepAlive(o)
            return C.{clone}(o.handle, new(C.RustCallStatus))
        }}

        func write{name}(w *writer, o *{name}) {{ writeInteger(w, o.clone()) }}

        func read{name}(r *reader) *{name} {{ return adopt{name}(readInteger[C.uint64_t](r)) }}"
    )?)
}
