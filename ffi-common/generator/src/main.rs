//! Writes the generated files of the bindings, or fails if they are stale.
//!
//! A wrapper only spells the arguments in an operation's row. The checks are in `runtime/src/call`.

mod c;
mod cpp;
mod go;
mod nccl;
mod python;
mod rust;
mod spelling;
mod uniffi;

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use uniffi::{declarations, functions, interface::Interface};

const USAGE: &str = "usage, at the top of the tree: wccl-bindings write|check [target/debug]";

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mode = arguments.next().filter(|mode| mode == "write" || mode == "check").context(USAGE)?;
    let refresh = |name: &str, fresh: Vec<u8>| match fs::read(name) {
        Ok(committed) if committed == fresh => Ok(()),
        _ if mode == "check" => bail!("{name} is stale: run `make generate`"),
        _ => fs::write(name, fresh).with_context(|| format!("cannot write {name}")),
    };
    let emit = |name: &str, origin: &str, source: String| {
        let marker = if name.ends_with(".py") { "#" } else { "//" };
        let banner =
            format!("{marker} Code generated from {origin} by `make generate`. DO NOT EDIT.");
        refresh(name, formatted(name, &format!("{banner}\n\n{source}"))?)
    };
    let table = "core/src/operations";
    emit("runtime/src/queue/operations.rs", table, rust::file())?;
    emit("ffi-c/src/operations.rs", table, c::file())?;
    emit("ffi-cpp/include/wccl/cpp/operations.inc", table, cpp::file())?;
    emit("ffi-go/wccl/operations.go", table, go::file())?;
    emit("ffi-python/wccl/_operations.py", table, python::file())?;
    refresh("ffi-c/include/wccl.h", c::header()?)?;

    // The libraries are built from the files above, so a first run goes without them.
    let Some(built) = arguments.next() else { return Ok(()) };
    let read = |name| fs::read(format!("{built}/{name}")).context(format!("cannot read {name}"));
    let drop_in = read("libnccl.so")?;
    for vendor in &nccl::VENDORS {
        emit(vendor.path, "ffi-c/nccl", nccl::header(vendor, &drop_in).context("in libnccl.so")?)?;
    }
    let interface = Interface::read(&read("libwccl_go.a")?).context("in libwccl_go.a")?;
    let emit = |end: &str, source| {
        emit(&format!("ffi-go/wccl/internal/ffi/generated{end}"), "ffi-go/src", source)
    };
    emit(".h", functions::header(&interface)?)?;
    emit("_functions.go", functions::wrappers(&interface)?)?;
    emit("_types.go", declarations::all(&interface)?)
}

fn formatted(name: &str, source: &str) -> Result<Vec<u8>> {
    let (program, flags): (_, &[_]) = match name.rsplit('.').next() {
        Some("rs") => ("rustfmt", &["--edition=2024"]),
        Some("go") => ("gofmt", &[]),
        Some("py") => ("ruff", &["format", "--no-cache", "-"]),
        _ => ("clang-format-22", &[]),
    };
    let mut command = Command::new(program);
    command.args(flags).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    child.stdin.take().context("the formatter has no input")?.write_all(source.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{program} refused this:\n{source}");
    Ok(output.stdout)
}
