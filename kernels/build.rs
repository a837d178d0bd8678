//! Lists the images to embed: the committed bundle, or a local build of an edited module.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, process};

use wccl_kernel_builder::{Cache, Module, Pack, Result, Target, Tree};

fn main() {
    if let Err(error) = list_images() {
        eprintln!("{error}");
        process::exit(1);
    }
}

fn list_images() -> Result<()> {
    for folder in ["src", "include", "bundle"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    println!("cargo::rerun-if-env-changed=WCCL_KERNEL_TARGETS");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let modules = Tree::new(env::var("CARGO_MANIFEST_DIR")?).modules()?;

    let (fresh, edited): (Vec<&Module>, Vec<&Module>) = modules.iter().partition(|m| m.is_fresh());
    let mut packs: Vec<_> = fresh.iter().flat_map(|module| module.bundled()).collect();
    if !edited.is_empty() {
        // OUT_DIR is target/PROFILE/build/PACKAGE/out, and every profile can share one cache.
        let cache = Cache::open(out.ancestors().nth(4).unwrap_or(&out))?;
        packs.extend(wccl_kernel_builder::build(&cache, &edited, &Target::selected()?)?);
    }

    let names: Vec<&str> = modules.iter().map(|module| module.name.as_str()).collect();
    let mut code = format!("static MODULES: &[&str] = &{names:?};\n");
    let mut images = String::new();
    for (number, Pack { module, targets, path }) in packs.iter().enumerate() {
        writeln!(
            code,
            "static PACK_{number}: Pack = Pack {{ images: {}, stream: include_bytes!({path:?}) }};",
            targets.len()
        )?;
        for (place, Target { name, format, .. }) in targets.iter().enumerate() {
            writeln!(
                images,
                "Image {{ module: {module:?}, target: {name:?}, format: Format::{format:?}, \
                 pack: &PACK_{number}, place: {place} }},"
            )?;
        }
    }
    writeln!(code, "static IMAGES: &[Image] = &[\n{images}];")?;
    Ok(fs::write(out.join("images.rs"), code)?)
}
