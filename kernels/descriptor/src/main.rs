//! Prints `kernels/src/descriptor.h`.

use std::error::Error;

use cbindgen::{Builder, Config, Language};

struct Layout {
    name: &'static str,
    size: usize,
    alignment: usize,
    offsets: &'static [(&'static str, usize)],
}

macro_rules! layout {
    ($name:ident: $($field:ident)*) => {
        Layout {
            name: stringify!($name),
            size: size_of::<wccl_core::descriptor::$name>(),
            alignment: align_of::<wccl_core::descriptor::$name>(),
            offsets: &[$(
                (stringify!($field), std::mem::offset_of!(wccl_core::descriptor::$name, $field))
            ),*],
        }
    };
}

const LAYOUTS: &[Layout] = include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

const PREAMBLE: &str = "\
// Generated from core/src/descriptor by cbindgen. Edit that, and run `make generate`.
// clang-format off
#pragma once

#include <wccl/platform.h>

namespace wccl {
";

fn declarations() -> Result<String, Box<dyn Error>> {
    let mut config = Config { language: Language::Cxx, no_includes: true, ..Config::default() };
    config.layout.aligned_n = Some("alignas".into());
    config.export.include = LAYOUTS.iter().map(|layout| layout.name.into()).collect();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../core/src/descriptor/mod.rs");
    let mut bytes = Vec::new();
    Builder::new().with_config(config).with_src(source).generate()?.write(&mut bytes);

    // Kernels are compiled without the C library's headers.
    let mut text = String::from_utf8(bytes)?.replace("uintptr_t", "u64");
    for bits in [8, 16, 32, 64] {
        text = text.replace(&format!("uint{bits}_t"), &format!("u{bits}"));
        text = text.replace(&format!("int{bits}_t"), &format!("i{bits}"));
    }
    Ok(text)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("{PREAMBLE}\nusing StepFlags = u16;");
    for (name, flag) in wccl_core::descriptor::StepFlags::all().iter_names() {
        println!("constexpr static const StepFlags STEP_{name} = {};", flag.bits());
    }
    println!("\n{}", declarations()?.trim());
    for Layout { name, size, alignment, offsets } in LAYOUTS {
        println!("\nstatic_assert(sizeof({name}) == {size} && alignof({name}) == {alignment});");
        for (field, offset) in *offsets {
            println!("static_assert(__builtin_offsetof({name}, {field}) == {offset});");
        }
    }
    println!("\n}} // namespace wccl");
    Ok(())
}
