//! The C declarations of an interface's functions, and the Go functions that call them.

use super::{
    interface::Interface,
    names::{comment, exported, local},
    types::GoType,
};
use anyhow::{Context, Result};
use std::fmt::Write;
use uniffi_meta::{FnParamMetadata, Type, UNIFFI_CONTRACT_VERSION};

/// A free function or a method.
struct Function<'a> {
    receiver: Option<&'a str>,
    name: &'a str,
    docstring: &'a Option<String>,
    inputs: &'a [FnParamMetadata],
    output: &'a Option<Type>,
    error: &'a Option<Type>,
    symbol: String,
    checksum_symbol: String,
    checksum: Option<u16>,
}

fn functions(interface: &Interface) -> impl Iterator<Item = Function<'_>> {
    macro_rules! function {
        ($item:expr, $receiver:expr) => {
            Function {
                receiver: $receiver,
                name: &$item.name,
                docstring: &$item.docstring,
                inputs: &$item.inputs,
                output: &$item.return_type,
                error: &$item.throws,
                symbol: $item.ffi_symbol_name(),
                checksum_symbol: $item.checksum_symbol_name(),
                checksum: $item.checksum,
            }
        };
    }
    let free = interface.functions.iter().map(|item| function!(item, None));
    free.chain(interface.methods.iter().map(|item| function!(item, Some(&item.self_name))))
}

pub fn header(interface: &Interface) -> Result<String> {
    let prefix = format!("ffi_{}", interface.crate_name);
    let mut c = format!(
        "// clang-format off
#pragma once
#include <stdint.h>

typedef struct {{ uint64_t capacity, len; uint8_t* data; }} RustBuffer;
typedef struct {{ int8_t code; RustBuffer error; }} RustCallStatus;

uint32_t {prefix}_uniffi_contract_version(void);
RustBuffer {prefix}_rustbuffer_alloc(uint64_t, RustCallStatus*);
void {prefix}_rustbuffer_free(RustBuffer, RustCallStatus*);
"
    );
    for object in &interface.objects {
        writeln!(c, "uint64_t {}(uint64_t, RustCallStatus*);", object.clone_ffi_symbol_name())?;
        writeln!(c, "void {}(uint64_t, RustCallStatus*);", object.free_ffi_symbol_name())?;
    }
    for function in functions(interface) {
        let output = function.output.as_ref().map(GoType::of).transpose()?;
        write!(c, "{} {}(", output.as_ref().map_or("void", GoType::c_name), function.symbol)?;
        if function.receiver.is_some() {
            c += "uint64_t, ";
        }
        for input in function.inputs {
            write!(c, "{}, ", GoType::of(&input.ty)?.c_name())?;
        }
        writeln!(c, "RustCallStatus*);\nuint16_t {}(void);", function.checksum_symbol)?;
    }
    Ok(c)
}

pub fn wrappers(interface: &Interface) -> Result<String> {
    let mut go = "package ffi\n\n// #include \"generated.h\"\nimport \"C\"\n".to_owned();
    let mut matches = format!(
        "C.ffi_{}_uniffi_contract_version() == {UNIFFI_CONTRACT_VERSION}",
        interface.crate_name
    );
    for function in functions(interface) {
        wrapper(&mut go, &function)?;
        let checksum = function.checksum.context("a function has no checksum")?;
        write!(matches, " &&\nC.{}() == {checksum}", function.checksum_symbol)?;
    }
    writeln!(go, "\nfunc libraryMatches() bool {{\nreturn {matches}\n}}")?;
    Ok(go)
}

fn wrapper(go: &mut String, function: &Function) -> Result<()> {
    let receiver = function.receiver.map_or(String::new(), |name| format!("(o *{name}) "));
    let mut arguments = function.receiver.map_or(String::new(), |_| "o.clone(), ".into());
    let mut parameters = String::new();
    for input in function.inputs {
        let (name, ty) = (local(&input.name), GoType::of(&input.ty)?);
        write!(parameters, "{name} {}, ", ty.name)?;
        write!(arguments, "{}, ", ty.lower(&name))?;
    }
    let call = format!("C.{}({arguments}&status)", function.symbol);
    let output = function.output.as_ref().map(GoType::of).transpose()?;
    let error = function.error.as_ref().map(GoType::of).transpose()?;
    let (results, body) = match (output, error) {
        (None, None) => (String::new(), format!("{call}\nmust(&status)")),
        (None, Some(error)) => {
            ("error".into(), format!("{call}\nreturn check({}, &status)", error.read))
        }
        (Some(output), None) => {
            let body = format!("result := {call}\nmust(&status)\nreturn {}", output.lift("result"));
            (output.name, body)
        }
        (Some(output), Some(error)) => (
            format!("(value {}, err error)", output.name),
            format!(
                "result := {call}\nif err = check({}, &status); err == nil {{\nvalue = {}\n}}\nreturn",
                error.read,
                output.lift("result")
            ),
        ),
    };
    let (comment, name) = (comment(function.docstring), exported(function.name));
    Ok(writeln!(
        go,
        "\n{comment}func {receiver}{name}({parameters}) {results} {{\nvar status C.RustCallStatus\n{body}\n}}"
    )?)
}
